"""Test settings that must hold before numpy and matplotlib load, and the choice of route."""

import os

import pytest

# The tests run in several processes, and BLAS threads on top of those only slow them down.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("MPLBACKEND", "Agg")
# Otherwise the order of the tests would decide which of them meet the compiled kernels.
os.environ.setdefault("DECOPT_COMPILE", "always")


def pytest_addoption(parser):
    """Offer the route that is not compiled."""
    parser.addoption(
        "--interpreted",
        action="store_true",
        help="run every kernel as plain Python, as a user's first small calls do",
    )


def pytest_configure(config):
    """Declare the mark, and take the route that was asked for."""
    config.addinivalue_line("markers", "slow: takes a second or more when interpreted")
    if config.getoption("--interpreted"):
        from decopt.numerics.jit import Kernel

        Kernel.__call__ = Kernel.uncompiled
        Kernel.compile = lambda kernel: kernel.adopt(kernel.uncompiled)


def pytest_runtest_setup(item):
    """Skip the cases that name ECOS where it is missing, except in CI: Python 3.13 has no wheel."""
    if "ecos" in item.name.partition("[")[2] and not os.environ.get("CI"):
        pytest.importorskip("ecos")
