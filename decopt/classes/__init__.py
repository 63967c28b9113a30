"""The kinds of model class, one folder each."""
