"""Run the named benchmarks, or all of them: ``python -m benchmarks [NAME ...]``."""

import sys
from importlib import import_module
from pathlib import Path

suites = sorted(path.stem[6:] for path in Path(__file__).parent.glob("bench_*.py"))
if unknown := set(sys.argv[1:]) - set(suites):
    sys.exit(
        f"No benchmark is named {', '.join(sorted(unknown))}. Choose from {', '.join(suites)}."
    )
for name in sys.argv[1:] or suites:
    import_module(f"benchmarks.bench_{name}").main()
