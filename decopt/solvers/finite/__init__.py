"""The engine for matrix games."""
