"""The interior-point method for polytopes and hulls."""
