"""Regret bounds with real constants."""
