"""MDPs that depend on a few parameters."""
