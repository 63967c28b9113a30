"""Linear systems with quadratic costs."""
