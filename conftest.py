"""Test settings that must hold before numpy and matplotlib load."""

import os

# The tests run in several processes, and BLAS threads on top of those only slow them down.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("MPLBACKEND", "Agg")
