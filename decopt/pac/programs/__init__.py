"""The design programs and their solvers."""
