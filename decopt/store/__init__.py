"""Stored data: forms, versions and whole writes."""
