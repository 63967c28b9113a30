"""Named classes with known values."""
