"""Closed-form ways to explore: inverse gap weighting and the policy cover."""
