"""Arrays in, arrays out: the compiled kernels and the adapters to HiGHS and cvxpy."""
