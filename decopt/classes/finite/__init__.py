"""Finitely many models, as a table."""
