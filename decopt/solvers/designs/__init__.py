"""Methods for experimental design."""
