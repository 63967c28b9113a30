"""The worst risk of one given design: exactly over tallies, or by simulation."""
