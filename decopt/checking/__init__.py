"""Checks of a claim from the numbers that its file holds, with no class, program or solver."""
