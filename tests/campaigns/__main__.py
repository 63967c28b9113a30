"""Run every property check on many seeds: ``python -m tests.campaigns [NAME ...] [--seeds N]``."""

import argparse
import sys
import warnings
from importlib import import_module
from pathlib import Path

from joblib import Parallel, delayed

import decopt

#: Games are the main job, and each is quick.
GAME_FACTOR = 50


def checks():
    for path in sorted(Path(__file__).parent.glob("[a-z]*.py")):
        module = import_module(f"tests.campaigns.{path.stem}")
        for name, check in list(vars(module).items()):
            if name.startswith("check_") and check.__module__ == module.__name__:
                yield f"{path.stem}.{name.removeprefix('check_')}", check


def misses(check, seeds):
    warnings.simplefilter("error", RuntimeWarning)
    warnings.simplefilter("error", decopt.DecoptWarning)
    found = []
    for seed in seeds:
        try:
            check(seed)
        except Exception as error:
            found.append(f"  seed {seed}: {error!r:.200}")
    return found


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="the start of a check's name, such as games")
    parser.add_argument("--seeds", type=int, default=2000)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--jobs", type=int, default=-1)
    options, failed = parser.parse_args(), False
    for name, check in checks():
        if name.startswith(tuple(options.names) or ""):
            count = options.seeds * (GAME_FACTOR if name == "games.game" else 1)
            seeds = range(options.first, options.first + count)
            parts = Parallel(options.jobs)(delayed(misses)(check, seeds[k::16]) for k in range(16))
            found = [line for part in parts for line in part]
            print(f"{name}: {len(found)} misses in {count:,}", *found[:10], sep="\n", flush=True)
            failed |= bool(found)
    sys.exit(failed)
