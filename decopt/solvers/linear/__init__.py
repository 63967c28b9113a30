"""Newton's method for linear classes."""
