"""Checks of a claim from its raw class, with no program and no solver."""
