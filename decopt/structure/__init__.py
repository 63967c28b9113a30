"""Structural measures of a finite class."""
