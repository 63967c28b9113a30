"""A class that is a function of a few parameters."""
