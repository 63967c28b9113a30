"""Tabular MDPs, classes of them, and the policy cover."""
