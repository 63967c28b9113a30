"""Kernels, back ends and arithmetic that several subjects share."""
