"""Checks of a claim from the numbers that its file holds, with no class, program or solver.

Each inequality is tried in floats that round outward, then in long doubles, and, while still
undecided, in mpmath at 160 and 4,400 bits. numpy's ``exp`` and ``log`` are allowed eight epsilons
of error. Lattice recursions use floats, padded by a bound on their rounding.
"""
