"""Tabular MDPs and classes of them."""
