"""The staged change of measure."""
