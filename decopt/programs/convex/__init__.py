"""The DEC of a polytope or a convex hull."""
