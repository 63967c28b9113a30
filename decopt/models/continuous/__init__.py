"""Classes with infinitely many members."""
