"""The program of one step of exploration by optimisation."""
