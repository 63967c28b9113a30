"""Agents played against a true model."""
