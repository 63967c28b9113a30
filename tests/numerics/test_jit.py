"""Kernels run uncompiled until compiling pays, give one answer both ways, and mend their cache."""

import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path

import numpy as np
import pytest

import decopt
from decopt.core import deadline
from decopt.numerics import jit
from decopt.numerics.games import simplex
from tests.campaigns import games as campaign

README = """
import sys, decopt
means = [[0.48, 0.42, 0.33], [0.38, 0.52, 0.43], [0.33, 0.41, 0.54], [0.48, 0.52, 0.54]]
models = decopt.FiniteClass.bernoulli(means)
print(decopt.dec(models, gamma=10).value.hex())
agent = decopt.online.E2D(models, rounds=1000, rng=0)
for patient in range(5):
    agent.update(agent.act(), 1)
print(sorted({"numba", "scipy", "pandas", "cvxpy"} & set(sys.modules)))
"""
CALLER = """
from callee import scale
from decopt.numerics.jit import kernel, reads

@kernel(reads(1))
def first(values):
    return scale(values[0])
"""
CALLEE = "from decopt.numerics.jit import inner\n\n@inner\ndef scale(x):\n    return {} * x\n"


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Import a kernel afresh, as a new process would, after writing its callee."""
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "caller.py").write_text(CALLER)

    def fresh(factor):
        (tmp_path / "callee.py").write_text(CALLEE.format(factor))
        for name in ("callee", "caller"):
            spec = spec_from_file_location(name, tmp_path / f"{name}.py")
            monkeypatch.setitem(sys.modules, name, module_from_spec(spec))
            spec.loader.exec_module(sys.modules[name])
        return sys.modules["caller"].first

    return fresh


def both_ways(work):
    compiled = work()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(jit.Kernel, "__call__", jit.Kernel.uncompiled)
        return compiled, work()


def test_the_first_example_loads_no_compiler(tmp_path):
    settings = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path), "DECOPT_COMPILE": ""}
    line = [sys.executable, "-W", "error::RuntimeWarning", "-c", README]
    printed = subprocess.check_output(line, env=settings, cwd=Path(__file__).parents[2], text=True)
    value, loaded = printed.splitlines()
    assert float.fromhex(value) == pytest.approx(0.015623241025, rel=1e-9)
    assert loaded == "[]"


def test_games_give_the_same_bits_both_ways():
    def solve():
        for seed in range(120):
            most = (60, 50) if seed % 30 == 0 else (13, 9)
            means, reference, gamma, noise, divergence = campaign.hard_game(seed, most)
            solver = decopt.StepSolver(campaign.build(means, noise), divergence=divergence)
            everyone = decopt.Mixture(np.full(len(means), 1 / len(means)))
            for each in [reference] if noise == "gaussian" else [reference, everyone]:
                result = solver.solve(gamma, reference=each)
                assert type(result.lower) is type(result.upper) is float
                yield result.lower, result.upper, result.p.tolist(), result.prior.tolist()

    compiled, uncompiled = both_ways(lambda: list(solve()))
    assert compiled == uncompiled


def test_uncompiled_arithmetic_neither_warns_nor_raises_in_any_thread():
    @jit.kernel(jit.FLOAT, jit.FLOAT)
    def ratio(top, bottom):
        return top / bottom

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(ratio.uncompiled, [1.0, 1e300], [0.0, 1e-300])) == [np.inf] * 2


def test_a_kernel_pickles_by_name():
    assert pickle.loads(pickle.dumps(simplex.solve)) is simplex.solve


def test_the_cache_follows_an_edit_to_a_callee_in_another_file(load):
    assert [load(factor)(np.ones(jit.SMALL + 1)) for factor in (2, 3, 2)] == [2, 3, 2]


@pytest.mark.parametrize("pattern", ["*.nbc", "*.nbi"])
@pytest.mark.parametrize("share", [0, 0.5])
def test_a_truncated_cache_file_is_written_again(load, tmp_path, pattern, share):
    load(2)(np.ones(jit.SMALL + 1))
    (file,) = tmp_path.rglob(pattern)
    size = file.stat().st_size
    os.truncate(file, int(share * size))
    assert load(2)(np.ones(jit.SMALL + 1)) == 2
    assert file.stat().st_size > 0.9 * size


def test_a_cache_that_names_a_type_that_is_gone_is_written_again(load, tmp_path):
    load(2)(np.ones(jit.SMALL + 1))
    (index,) = tmp_path.rglob("*.nbi")
    assert b"Array" in index.read_bytes()
    index.write_bytes(index.read_bytes().replace(b"Array", b"Arrax"))
    assert load(2)(np.ones(jit.SMALL + 1)) == 2


def test_a_pause_uses_up_no_deadline(monkeypatch):
    clock = [0.0]
    monkeypatch.setattr("time.monotonic", lambda: clock[0])
    limit = deadline.Deadline(5.0)
    with deadline.paused():
        clock[0] += 8.0
    clock[0] += 1.0
    assert limit.left == pytest.approx(4.0)
