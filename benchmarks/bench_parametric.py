"""The proved DEC of logistic classes, against a grid in the same time and against SCIP."""

import time
import warnings
from functools import partial
from importlib.util import find_spec

import numpy as np
from scipy.special import expit

from benchmarks import measure
from decopt import DecoptWarning, FiniteClass, ParametricClass, ParametricResult, dec, score
from decopt.core.arrays import Floats
from decopt.online import E2D

SIDE, PEER_SECONDS, ROUNDS = 2.0, 4.0, 2000


def logistic(size: int, seed: int = 1) -> tuple[ParametricClass, Floats, Floats]:
    """Return a class of 10 decisions, its unit features, and a reference's theta."""
    rng = np.random.default_rng(seed)
    features = rng.normal(size=(10, size))
    features /= np.linalg.norm(features, axis=1, keepdims=True)
    bounds = [(-SIDE, SIDE)] * size
    models = ParametricClass(lambda theta: expit(features @ theta), bounds, noise="bernoulli")
    return models, features, rng.uniform(-1, 1, size)


def mixed(size: int) -> tuple[ParametricClass, Floats, Floats]:
    """Mix in a tenth of another decision's chance, so that each depends on two linear forms."""
    _, features, theta = logistic(size)
    shares = 0.9 * np.eye(10) + 0.1 * np.roll(np.eye(10), 1, axis=0)
    bounds = [(-SIDE, SIDE)] * size
    models = ParametricClass(lambda at: shares @ expit(features @ at), bounds, noise="bernoulli")
    return models, features, theta


def on_grid(features: Floats, theta: Floats, gamma: float, points: int) -> float:
    """Solve an even grid with the reference added, evaluated in one call."""
    size = len(theta)
    axis = np.linspace(-SIDE, SIDE, max(2, round(points ** (1 / size))))
    thetas = np.vstack([theta, np.stack(np.meshgrid(*[axis] * size), axis=-1).reshape(-1, size)])
    return dec(FiniteClass.bernoulli(expit(thetas @ features.T)), gamma, reference=0).value


def by_scip(features: Floats, result: ParametricResult) -> str:
    """Have SCIP prove our upper end against our ``p``, which leaves it nothing to find."""
    import pyscipopt as scip

    start, means = time.perf_counter(), result.reference.means
    for best in np.argsort(result.p):
        model = scip.Model()
        model.hideOutput()
        left = max(PEER_SECONDS - (time.perf_counter() - start), 0.0)
        model.setParams({"limits/time": left, "numerics/feastol": 1e-9})
        theta = [model.addVar(lb=-SIDE, ub=SIDE) for _ in features.T]
        chances, regret, price = [model.addVar(lb=0, ub=1) for _ in features], 0, 0
        for at in {best, *np.flatnonzero(result.p)}:
            chance, mean, weight = chances[at], means[at], float(result.p[at])
            logit = scip.quicksum(x * t for x, t in zip(features[at].tolist(), theta, strict=True))
            model.addCons(chance == (1 + scip.exp(-logit)) ** -1)
            regret += weight * (chances[best] - chance)
            for own, theirs in ((chance, mean), (1 - chance, 1 - mean)):
                root = model.addVar(lb=None)
                model.addCons(root == scip.sqrt(own) - float(np.sqrt(theirs)))
                price += result.gamma * weight * root**2
        value = model.addVar(lb=None)
        model.addCons(value <= regret - price)
        model.setObjective(value, "maximize")
        model.setObjlimit(result.upper)
        model.optimize()
        if model.getStatus() == "optimal":  # It claims more, which its own theta must not bear out.
            found = result.models.members([np.clip([*map(model.getVal, theta)], -SIDE, SIDE)])
            earned = score(found, result.gamma, result.p, reference=means).lower
            np.testing.assert_array_less(earned, result.upper)
        if model.getStatus() != "infeasible":
            return f"over {PEER_SECONDS:g} s" if model.getStatus() == "timelimit" else "inaccurate"
    return measure.duration(time.perf_counter() - start)


def a_round(models: ParametricClass | FiniteClass, truth: Floats) -> float:
    """Time a whole run through ``act`` and ``update``, the agent's building included."""

    def run() -> None:
        agent, rng = E2D(models, rounds=ROUNDS, rng=0), np.random.default_rng(1)
        for draw in rng.random(ROUNDS).tolist():
            choice = agent.act()
            agent.update(choice, int(draw < truth[choice.decision]))

    return measure.seconds(run) / ROUNDS


def main() -> None:
    """Print the tables."""
    columns = "Parameters", "Gamma", "Time", "Width / value", "Grid / value", "SCIP, p given"
    measure.table("Logistic classes of 10 decisions, under Hellinger", *columns)
    for size in (2, 3, 4, 5):
        models, features, theta = logistic(size)
        for gamma in (10.0, 1e3, 1e5):
            solve = partial(dec, models, gamma, reference=models.at(theta))
            result, ours = solve(), measure.seconds(solve, budget=0.3, warm_up=False)
            trial = measure.seconds(partial(on_grid, features, theta, gamma, 50_000), budget=0)
            grid = on_grid(features, theta, gamma, int(50_000 * ours / trial))
            peer = by_scip(features, result) if find_spec("pyscipopt") and size < 5 else ""
            width = f"{result.upper / result.lower - 1:.1e}"
            cells = measure.duration(ours), width, f"{grid / result.lower:.3f}", peer
            measure.row(size, f"{gamma:g}", *cells)

    columns = "Class", "Parameters", "Time", "Upper / lower", "MB"
    measure.table("Up to the time limit, at gamma 1000", *columns)
    for build, size in [(logistic, 7), (logistic, 10), (logistic, 16), (mixed, 6), (mixed, 10)]:
        models, _, theta = build(size)
        results, start = [], time.perf_counter()
        with warnings.catch_warnings(category=DecoptWarning, action="ignore"):
            solve = partial(dec, models, 1e3, reference=models.at(theta))
            peak = measure.peak_bytes(lambda: results.append(solve()))  # noqa: B023
        ratio = f"{results[0].upper / results[0].lower:.4g}"
        spent = measure.duration(time.perf_counter() - start)
        measure.row(build.__name__, size, spent, ratio, f"{peak / 1e6:.0f}")

    measure.table(f"A round of E2D, over {ROUNDS:,}", "Two parameters", "1,000 of them", "Ratio")
    models, _, theta = logistic(2)
    listed = models.members([theta, *np.random.default_rng(0).uniform(-SIDE, SIDE, (999, 2))])
    ours, finite = (a_round(each, models.at(theta).means) for each in (models, listed))
    measure.row(measure.duration(ours), measure.duration(finite), f"{ours / finite:.1f}")


if __name__ == "__main__":
    main()
