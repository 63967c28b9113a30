"""Enclosures of a user's numpy function over boxes of parameters."""
