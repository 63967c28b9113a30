"""Adapters to HiGHS and cvxpy."""
