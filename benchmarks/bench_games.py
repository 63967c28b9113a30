"""The finite-class engine: uniform random tables, squared error, through the public API."""

import compileall
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import decopt
from benchmarks import peers
from benchmarks.measure import duration, peak_bytes, row, seconds, speed_row, speed_table, table
from decopt.core.arrays import Floats
from decopt.online import E2D

GAMMA = 10.0
ROUNDS = 2000


def main() -> None:
    """Print every table."""
    cold()
    dense()
    warm()
    large()
    start_up()


def cold() -> None:
    """Solve from nothing, with the mean model as the reference."""
    speed_table(f"One solve of a finite class, at gamma {GAMMA:g}")
    for shape, peer in [
        ((1000, 20), "cvxpy + Clarabel"),
        ((10_000, 50), "highspy"),
        ((1000, 200), "highspy"),
        ((50, 10_000), "highspy"),
    ]:
        means = _table(shape)
        reference = means.mean(axis=0)
        solve = partial(decopt.dec, decopt.FiniteClass(means), GAMMA, reference=reference)
        payoff = peers.squared_payoff(means, reference, GAMMA)
        routes = [partial(_cold_highs, settings, payoff) for settings in peers.HIGHS_SETTINGS]
        route = _fastest(routes) if peer == "highspy" else partial(peers.clarabel, payoff)
        np.testing.assert_allclose(route(), solve().value, atol=1e-6)
        building = duration(seconds(partial(decopt.FiniteClass, means), budget=0.2))
        work = f"`dec`, {_size(shape)} (class built in {building})"
        speed_row(work, seconds(solve), peer, seconds(route, warm_up=False))


def dense() -> None:
    """Solve square tables at a gamma so small that half the decisions are played."""
    speed_table("One solve of a square table, at gamma 0.1")
    solves = []
    for size in (1000, 2000):
        means = _table((size, size))
        reference = means.mean(axis=0)
        solves.append(partial(decopt.dec, decopt.FiniteClass(means), 0.1, reference=reference))
    small, large = (seconds(solve, budget=2) for solve in solves)
    means = _table((1000, 1000))
    peer = partial(peers.highs_interior, peers.squared_payoff(means, means.mean(axis=0), 0.1))
    np.testing.assert_allclose(peer(), solves[0]().value, atol=1e-6)
    speed_row("1,000 x 1,000", small, "HiGHS's interior point", seconds(peer, warm_up=False))
    row("2,000 x 2,000", duration(large), "", "", f"{large / small:.1f} times the row above")


def warm() -> None:
    """Solve the games that E2D meets in a run, each from the one before."""
    speed_table(f"One step of `StepSolver` along an E2D run of {ROUNDS:,} rounds")
    for shape in [(100, 10), (1000, 20), (10_000, 50)]:
        means = _table(shape)
        gamma, mixtures = _e2d_run(means)
        references = [mixture.weights @ means for mixture in mixtures]
        models = decopt.FiniteClass(means)
        ours = seconds(partial(_steps, models, gamma, references), budget=2) / ROUNDS
        # The peer is slow on large tables, so there it solves evenly spaced pairs of rounds.
        rounds = range(1, ROUNDS, max(1, means.size // 10_000))
        trial = partial(_warm_highs, means, gamma, references)
        settings = min(peers.HIGHS_SETTINGS, key=lambda each: trial(rounds[3::20], each))
        speed_row(_size(shape), ours, "warm highspy", trial(rounds, settings))
    table(
        "The same step at 10,000 x 50, in units of one `table @ p`",
        "Reference",
        "Time",
        "Units",
    )
    unit = seconds(partial(np.dot, means, np.full(50, 0.02)))
    mixed = seconds(partial(_steps, models, gamma, mixtures)) / ROUNDS
    for name, step in (("the mixture's means", ours), ("`Mixture(weights)`", mixed)):
        row(name, duration(step), f"{step / unit:.1f}")


def large() -> None:
    """Measure what has no peer against the package's own units."""
    table("Large tables and the worst member", "Work", "Time", "Measured")
    means = _table((1_000_000, 50))
    unit = seconds(partial(np.dot, means, np.full(50, 0.02)))
    reference = means.mean(axis=0)
    solve = partial(decopt.dec, decopt.FiniteClass(means), GAMMA, reference=reference)

    def whole() -> None:
        decopt.dec(decopt.FiniteClass(means), GAMMA, reference=reference)

    for work, call in [
        ("`dec`, 1,000,000 x 50", solve),
        ("the same, with building", whole),
    ]:
        taken = seconds(call)
        units = f"{taken / unit:.1f} x `table @ p`"
        row(work, duration(taken), units)
    copies = peak_bytes(whole) / means.nbytes
    row("its extra memory", "", f"{copies:.2f} tables")

    models = decopt.FiniteClass(_table((1000, 20)))
    for gamma in (0.01, 1, 10, 100, 1e4, 1e8):
        solves = [partial(decopt.dec, models, gamma, reference=member) for member in range(20)]
        one = np.mean([seconds(solve, budget=0.02) for solve in solves])
        taken = seconds(partial(decopt.dec, models, gamma))
        work = f"worst member of 1,000 x 20, gamma {gamma:g}"
        units = f"{taken / one:.0f} cold solves"
        row(work, duration(taken), units)


def start_up() -> None:
    """Time whole commands, the first with an empty cache of compiled code."""
    table("The command line", "Command", "Time")
    doses = str(Path(__file__).parents[1] / "examples" / "doses.csv")
    solve = ["dec", doses, "--noise", "bernoulli", "--gamma", "10"]
    compileall.compile_dir(Path(decopt.__file__).parent, quiet=1)  # As an installer does.
    with tempfile.TemporaryDirectory() as cache:
        defaults = {**os.environ, "NUMBA_CACHE_DIR": cache, "DECOPT_COMPILE": ""}
        options = {"env": defaults, "capture_output": True}
        for name, arguments in [
            ("`decopt dec`, first run", solve),
            ("`decopt dec`, later", solve),
            ("`decopt --help`", ["--help"]),
        ]:
            line = [sys.executable, "-m", "decopt", *arguments]
            taken = seconds(partial(subprocess.run, line, check=True, **options), warm_up=False)
            row(name, duration(taken))


def _table(shape: tuple[int, int]) -> Floats:
    return np.random.default_rng(0).random(shape)


def _size(shape: tuple[int, int]) -> str:
    return f"{shape[0]:,} x {shape[1]:,}"


def _fastest(routes: Sequence[Callable[[], float]]) -> Callable[[], float]:
    return min(routes, key=lambda route: seconds(route, budget=0, warm_up=False))


def _cold_highs(settings: tuple[bool, int], payoff: Floats) -> float:
    return peers.WarmHighs(*settings).solve(payoff)


def _e2d_run(means: Floats) -> tuple[float, list[decopt.Mixture]]:
    """Run plain E2D against the first model, and keep its gamma and each round's reference."""
    models, rng = decopt.FiniteClass.bernoulli(means), np.random.default_rng(1)
    gamma = 2 * (means.shape[1] * ROUNDS / np.log(len(means))) ** 0.5
    agent, mixtures = E2D(models, gamma=gamma, divergence="squared", rng=2), []
    for _ in range(ROUNDS):
        choice = agent.act()
        mixtures.append(choice.reference)
        agent.update(choice, models.sample(0, choice.decision, rng=rng))
    return choice.gamma, mixtures


def _steps(models: decopt.FiniteClass, gamma: float, references: Sequence[Any]) -> None:
    step_solver = decopt.StepSolver(models)
    for reference in references:
        step_solver.solve(gamma, reference=reference)


def _warm_highs(
    means: Floats, gamma: float, references: list[Floats], rounds: range, settings: tuple[bool, int]
) -> float:
    """Return the mean time of the given rounds, each solved from the basis of the round before."""
    highs, total = peers.WarmHighs(*settings), 0.0
    for now in rounds:
        if rounds.step > 1 or now == 1:
            highs.solve(peers.squared_payoff(means, references[now - 1], gamma))
        payoff = peers.squared_payoff(means, references[now], gamma)
        start = time.perf_counter()
        highs.solve(payoff)
        total += time.perf_counter() - start
    return total / len(rounds)
