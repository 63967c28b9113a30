"""A function of a few parameters on a box."""
