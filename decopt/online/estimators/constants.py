"""What exponential weights may leave out of its estimate. The bounds on E2D's regret count both."""

#: A Randomized reference costs one table for each member in it, so this share is left out.
DROPPED_SHARE = 1e-3
#: A mixture settles on one member when the rest are below this share of their priors, which
#: befalls the truth with at most this probability.
SETTLING_RISK = 1e-12
