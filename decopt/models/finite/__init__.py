"""Classes that are a table of members by decisions, and their convex hulls."""
