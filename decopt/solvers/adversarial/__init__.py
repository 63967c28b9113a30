"""The solver of one step of exploration by optimisation."""
