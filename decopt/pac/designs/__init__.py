"""The designs that a user asks for, and their results."""
