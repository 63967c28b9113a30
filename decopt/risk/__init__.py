"""Bounds on the risk of any design, one method a file or folder."""
