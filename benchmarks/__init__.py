"""Speed against the best peers, and the agents' behaviour. Run ``python -m benchmarks``."""

import os

# Every ratio is on one thread. This has to be set before numpy and numba load.
for _library in ("OMP", "OPENBLAS", "MKL", "NUMBA", "RAYON"):
    os.environ.setdefault(f"{_library}_NUM_THREADS", "1")
