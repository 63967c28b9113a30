"""Offset, localized, constrained and information-ratio values."""
