"""The DEC of a linear class."""
