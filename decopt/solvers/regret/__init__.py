"""Kernels for the bounds on minimax regret."""
