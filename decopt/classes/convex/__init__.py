"""Polytopes, convex hulls and partial-monitoring games."""
