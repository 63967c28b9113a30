"""Kernels run uncompiled until compiling pays, give one answer both ways, and mend their cache."""

import itertools
import math
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path

import numba
import numpy as np
import pytest
from typer.testing import CliRunner

import decopt
from decopt.classes.mdp import planning
from decopt.core import deadline
from decopt.io.cli import app
from decopt.numerics import background, hellinger, jit
from decopt.numerics.games import engine, payoff, simplex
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
UNGUARDED = """
import os, sys, time, numpy
from caller import first
from decopt.numerics import background, jit
print(first(numpy.ones(jit.SMALL)), first.is_compiled, flush=True)
while not (background._workshop.children or first.is_compiled):
    time.sleep(0.01)
if not (twin := os.fork()):
    sys.exit(first(numpy.ones(1)) != 2)
print(os.waitpid(twin, 0)[1])
print(jit.ready(first, within=1e3), first(numpy.ones(1)), "numba.np.linalg" in sys.modules)
try:
    os.wait()
except ChildProcessError:
    print("no child")
"""
CALLEE = "from decopt.numerics.jit import inner\n\n@inner\ndef scale(x):\n    return {} * x\n"


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Import a kernel afresh, as a new process would, after writing its callee."""
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    monkeypatch.delenv("NUMBA_CACHE_LOCATOR_CLASSES", raising=False)
    numba.config.reload_config()
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "caller.py").write_text(CALLER)

    def fresh(factor):
        (tmp_path / "callee.py").write_text(CALLEE.format(factor))
        for name in ("callee", "caller"):
            spec = spec_from_file_location(name, tmp_path / f"{name}.py")
            monkeypatch.setitem(sys.modules, name, module_from_spec(spec))
            spec.loader.exec_module(sys.modules[name])
        return sys.modules["caller"].first

    yield fresh
    monkeypatch.undo()
    numba.config.reload_config()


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


def test_a_kernel_that_only_spares_overhead_is_requested_after_many_calls(monkeypatch):
    asked = []
    monkeypatch.delenv("DECOPT_COMPILE")
    monkeypatch.setattr(background, "request", asked.append)
    size = jit.same_as(abs)(lambda x: max(x, -x))
    assert {size(-2.0) for _ in range(jit._CALLS_BESIDE_NUMBA)} == {2.0}
    assert not asked
    assert size(-3.0) == 3.0
    assert asked == [size]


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


@pytest.fixture
def beside(load, tmp_path, monkeypatch):
    """Give what starts a new run, whose child can import the kernel and shares its cache."""
    monkeypatch.delenv("DECOPT_COMPILE")
    monkeypatch.syspath_prepend(tmp_path)

    def new_run():
        monkeypatch.setattr(background, "_workshop", background._Workshop())
        return load(2)

    yield new_run
    background._workshop.close()


@pytest.fixture
def never_compiled(monkeypatch):
    """Stop every kernel from arriving, however long one waits."""
    monkeypatch.delenv("DECOPT_COMPILE")
    monkeypatch.setattr(background, "request", lambda kernel: background.ARRIVED)
    for kernel in jit.Kernel.typed:
        monkeypatch.setattr(kernel, "is_compiled", False)
        monkeypatch.setattr(kernel, "_run", kernel._choose)


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="forks")
def test_a_script_goes_on_and_forks_while_a_child_compiles(beside, tmp_path):
    beside()
    (tmp_path / "script.py").write_text(UNGUARDED)
    settings = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    printed = subprocess.check_output([sys.executable, tmp_path / "script.py"], env=settings)
    assert printed.decode().splitlines() == ["2.0 False", "0", "True 2.0 False", "no child"]
    assert len(list(tmp_path.rglob("*.nbc"))) == 1


@pytest.mark.slow
def test_short_runs_fill_the_cache_by_the_third(beside, tmp_path):
    cached = []
    for _ in range(3):
        kernel = beside()
        with background._workshop.busy:  # The run ends before anything has begun.
            background._workshop.is_exiting = True
            kernel.request()
        background._workshop.close()
        cached.append(len(list(tmp_path.rglob("*.nbc"))))
        assert not background._workshop.children
    assert cached == [0, 0, 1]


@pytest.mark.skipif(os.name != "posix", reason="sends a signal")
def test_an_interrupted_child_is_asked_again_and_a_missing_one_is_done_without(beside, monkeypatch):
    kernel, interrupted = beside(), "import signal as s; s.signal(2, s.SIG_DFL); s.raise_signal(2)"
    monkeypatch.setattr(background, "_CHILD", interrupted)
    assert not jit.ready(kernel, within=math.inf)
    monkeypatch.setattr(sys, "executable", "")
    assert jit.ready(kernel, within=math.inf)
    assert kernel(np.ones(1)) == 2


def test_a_cache_that_cannot_be_written_is_still_read(load, monkeypatch):
    def refuse(locator):
        raise PermissionError

    load(2).compile()
    monkeypatch.setattr("numba.core.caching._CacheLocator.ensure_cache_path", refuse)
    assert load(2).entry.load()(np.ones(1)) == 2
    uncached = load(3)
    assert uncached.entry.load() is None
    assert uncached(np.ones(1)) == 3


def test_the_command_compiles_every_kernel(monkeypatch):
    compiled = []
    monkeypatch.setattr(jit.Kernel, "compile", lambda kernel: compiled.append(kernel))
    assert CliRunner().invoke(app, ["compile"]).exit_code == 0
    assert {simplex.solve, hellinger.from_means, planning.walk} <= set(compiled)


def test_a_limited_call_that_is_too_large_is_refused(load, never_compiled):
    kernel = load(2)
    with jit.limited(deadline.Deadline(1e3)):
        assert kernel(np.ones(3)) == 2
        with pytest.raises(jit.NotReady):
            kernel(np.ones(10**6))


def test_a_search_that_was_cold_says_so(never_compiled, monkeypatch):
    monkeypatch.setattr("time.monotonic", partial(next, itertools.count(0, 1e-3)))
    monkeypatch.setattr(deadline.Deadline, "cold", True)
    models = decopt.FiniteClass.bernoulli([[0.6, 0.4, 0.5], [0.4, 0.6, 0.5], [0.4, 0.5, 0.7]])
    found = decopt.minimax_regret(models, 1000, time_limit=0.05)
    assert 0 < found.lower < found.upper < math.inf
    assert found.cold
    assert "second run" in str(found)


def test_a_deadline_is_cold_once_much_of_its_time_is_lost(monkeypatch):
    clock = [0.0]
    monkeypatch.setattr("time.monotonic", lambda: clock[0])
    limit = deadline.Deadline(5.0)
    with deadline.uncompiled(), deadline.uncompiled():
        clock[0] += 1.0
    assert (limit.cold, limit.left) == (True, pytest.approx(4.0))
    clock[0] += 5.0
    assert not limit.cold


def large_answers():
    rng = np.random.default_rng(0)
    for shape in [(700, 8), (8, 700), (70, 70)]:
        means = rng.random(shape)
        mixture = decopt.Mixture(rng.dirichlet(np.ones(len(means))))
        yield decopt.dec(decopt.FiniteClass(means), 3, reference=0)
        yield decopt.dec(decopt.FiniteClass.bernoulli(means), 30, reference=1)
        yield decopt.dec(decopt.FiniteClass.bernoulli(means), 0.1, reference=mixture)


def test_highs_and_numpy_stand_in_for_large_games(request):
    compiled = list(large_answers())
    request.getfixturevalue("never_compiled")
    for first, second in zip(compiled, large_answers(), strict=True):
        assert second.converged
        assert max(first.lower, second.lower) <= min(first.upper, second.upper)


def test_numpy_pads_a_scan_as_the_kernel_does(monkeypatch):
    rng = np.random.default_rng(0)
    means, kept = rng.random((3, 9)), np.arange(9) % 4 > 0
    parts = means, means.max(axis=0), rng.random(3), rng.random(3), payoff.NO_TABLE, kept
    game = payoff.Payoff(*parts, 2.0, 1.0, 1e-3, 1e-4, 1e-2, rng.random(9))
    p, prior = np.array([0.3, 0, 0.7]), kept / kept.sum()

    def scans():
        ends = [engine.row_bounds(game, p, side) for side in (1.0, -1.0)]
        return np.concatenate([*ends, engine.bracket(game, p, prior)])

    compiled = scans()
    for kernel in (payoff.row_bounds, payoff.column_bounds):
        monkeypatch.setattr(kernel, "_run", kernel._meanwhile)
    np.testing.assert_allclose(scans(), compiled, rtol=1e-13)


def test_numpy_walks_policies_as_the_kernel_does(monkeypatch):
    rng = np.random.default_rng(0)
    chains = planning.Chains(*map(rng.random, [2, (3, 2), (4, 3, 2, 3, 2), (4, 3, 2, 2)]))
    policies = rng.integers(2, size=(9, 4, 3))
    compiled = chains.totals(policies)
    monkeypatch.setattr(planning.walk, "_run", planning.walk._meanwhile)
    np.testing.assert_array_equal(chains.totals(policies), compiled)


def test_the_exact_route_keeps_to_a_deadline():
    with pytest.raises(engine.OutOfWork):
        engine.ExactSimplex(1e9, deadline.Deadline(0.0)).solve(np.eye(3))
