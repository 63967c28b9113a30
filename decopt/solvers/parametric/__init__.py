"""Arithmetic on boxes of parameters, and the bound on one box."""
