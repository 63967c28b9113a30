"""The time that verify takes, beside the solve whose result it checks."""

from functools import partial

import numpy as np

import decopt
from benchmarks import measure


def jobs():
    """Yield each piece of work's name, and the call that solves it."""
    rng = np.random.default_rng(0)
    means, features = rng.random((1000, 20)), rng.normal(size=(2000, 20))
    coins = decopt.FiniteClass.bernoulli(means)
    tables = {
        "Bernoulli": coins,
        "Gaussian": decopt.FiniteClass.gaussian(means),
        "means alone": decopt.FiniteClass(means),
    }
    for name, models in tables.items():
        for gamma in (1, 100):
            work = f"Worst member, 1,000 x 20, {name}, gamma {gamma}"
            yield work, partial(decopt.dec, models, gamma)
    yield (
        "Lower bound, 1,000 x 20",
        partial(decopt.regret_lower_bound, coins, 1000, method="change-of-measure"),
    )
    yield "Hull, 1,000 x 20", partial(decopt.dec, coins.convex_hull(), 100, reference=0)
    line = decopt.PolytopeClass.lipschitz(np.linspace(0, 1, 50))
    yield "Lipschitz, 50 points", partial(decopt.dec, line, 100, reference=np.full(50, 0.5))
    linear, reference = decopt.LinearClass(features), features.mean(axis=1)
    yield "Linear, 2,000 x 20", partial(decopt.dec, linear, 100, reference=reference)
    policies = rng.integers(4, size=(2000, 50))
    problem = decopt.pac.ContextualBandit(None, rng.random((50, 4)), policies)
    yield "PAC complexity, 2,000 policies", partial(decopt.pac.complexity, problem, 0.01)


def main() -> None:
    """Print the table."""
    measure.table("Verifying", "Result", "Solve", "verify", "Ratio")
    for work, solve in jobs():
        result = solve()
        assert decopt.verify(result)
        solving = measure.seconds(solve, warm_up=False)
        checking = measure.seconds(partial(decopt.verify, result), warm_up=False)
        ratio = f"{checking / solving:.2g}x"
        measure.row(work, measure.duration(solving), measure.duration(checking), ratio)


if __name__ == "__main__":
    main()
