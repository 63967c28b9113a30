"""The distribution of what a decision shows."""
