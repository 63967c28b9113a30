"""The exact recursion over tallies: the count of each outcome at each decision."""
