"""Programs of experimental design."""
