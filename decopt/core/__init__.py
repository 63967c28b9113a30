"""What every subject shares: errors, names, input checks, references, brackets and results."""
