"""Policy covers beside one linear program a triple, the DEC over every policy, and an episode."""

import math
import time
import warnings
from functools import partial

import numpy as np
from scipy.optimize import linprog

import decopt
from benchmarks import measure
from decopt.families.mdps import tree

GAMMA = 1e4
SAMPLED_TRIPLES = 12
BASE = (10, 30, 4)


def random_tables(rng: np.random.Generator, shape: tuple[int, int, int]) -> list[np.ndarray]:
    """Draw dense transitions, rewards and a first state."""
    states = np.ones(shape[1])
    return [rng.dirichlet(states, shape), rng.random(shape), rng.dirichlet(states)]


def fresh_cover(tables: list[np.ndarray], rule: str = "paper") -> None:
    """Go from arrays to a cover, so that checks and planning are timed too."""
    decopt.policy_cover(decopt.TabularMDP(*tables), GAMMA, rule=rule)


def highs_seconds(tables: list[np.ndarray], rule: str) -> tuple[float, float, float]:
    """Return the time to build the constraints, HiGHS's time for all triples, and its error.

    The constraints are built once, and HiGHS gets the fastest of four settings.
    """
    mdp = decopt.TabularMDP(*tables)
    ratios = decopt.policy_cover(mdp, GAMMA, rule=rule).ratios
    program = decopt.occupancy_program(mdp, GAMMA, 0, 0, 0, rule=rule)
    building = measure.seconds(program.constraints, budget=0.2)
    matrix, right = program.constraints()
    sample = np.random.default_rng(0).choice(ratios.size, SAMPLED_TRIPLES, replace=False)
    objectives = -np.eye(matrix.shape[1])[sample]
    runs = []
    for method in ("highs-ds", "highs-ipm"):
        for presolve in (True, False):
            solve = partial(linprog, A_eq=matrix, b_eq=right, method=method)
            start = time.perf_counter()
            values = [-solve(row, options={"presolve": presolve}).fun for row in objectives]
            taken = (time.perf_counter() - start) * ratios.size / len(sample)
            runs.append((taken, np.abs(np.divide(values, program.offset) - ratios.flat[sample])))
    taken, errors = min(runs, key=lambda run: run[0])
    return building, taken, float(errors.max())


def against_highs() -> None:
    """Time the whole cover, and a sample of its linear programs."""
    tables, notes = random_tables(np.random.default_rng(0), BASE), []
    measure.speed_table(f"Policy cover at H, S, A = {BASE}, gamma {GAMMA:g}")
    for rule in ("paper", "tutorial"):
        building, theirs, error = highs_seconds(tables, rule)
        ours = measure.seconds(partial(fresh_cover, tables, rule))
        peer = f"HiGHS, {math.prod(BASE):,} LPs ({SAMPLED_TRIPLES} timed)"
        measure.speed_row(f"rule {rule}", ours, peer, theirs)
        notes.append(f"{rule}: {measure.duration(building)} to build, ratios within {error:.0e}")
    print(f"\nThe LPs' shared constraints are not in HiGHS's time ({'; '.join(notes)}).")


def large_covers() -> None:
    """Show the time and memory of the two large cases."""
    measure.table("Large policy covers", "MDP", "Policies", "Time", "Peak memory")
    tables = random_tables(np.random.default_rng(0), (20, 100, 5))
    for name, build in (
        ("H, S, A = 20, 100, 5", partial(decopt.TabularMDP, *tables)),
        (
            "FrozenLake 8 x 8, H = 50",
            partial(decopt.TabularMDP.from_gymnasium, "FrozenLake8x8-v1", 50),
        ),
    ):
        cover = lambda build=build: decopt.policy_cover(build(), GAMMA)  # noqa: E731
        count, taken = len(cover().p), measure.seconds(cover, warm_up=False)
        peak = measure.peak_bytes(cover)
        measure.row(name, f"{count:,}", measure.duration(taken), f"{peak / 1e6:.0f} MB")


def growth() -> None:
    """Scale each of H, S and A in turn. The work is of order H^2 S^3 A."""
    measure.table(f"Growth from H, S, A = {BASE}", "Scaled", "x 1", "x 2", "x 4", "Exponent")
    for axis, name in enumerate("HSA"):
        times = []
        for factor in (1, 2, 4):
            shape = tuple(size * (factor if at == axis else 1) for at, size in enumerate(BASE))
            tables = random_tables(np.random.default_rng(0), shape)
            times.append(measure.seconds(partial(fresh_cover, tables), budget=0.4))
        measure.row(name, *map(measure.duration, times), f"{math.log2(times[2] / times[1]):.1f}")


def every_policy() -> None:
    """Solve ten nearby MDPs over all policies: listed while they fit, and then generated."""
    columns = ("H, S, A", "Policies", "Route", "Building", "Solving", "Value", "Bracket's width")
    measure.table("Hellinger DEC of 10 MDPs over every policy, gamma 1", *columns)
    tree(1, 1, 1, 10.0).solve()  # Loads the kernels.
    for shape in ((3, 3, 2), (4, 5, 2), (6, 5, 2), (6, 6, 3), (10, 10, 4)):
        rng = np.random.default_rng(0)
        base = random_tables(rng, shape)
        mdps = [
            decopt.TabularMDP(*(0.7 * one + 0.3 * two for one, two in pairs))
            for pairs in (zip(base, random_tables(rng, shape), strict=True) for _ in range(10))
        ]
        start = time.perf_counter()
        models = decopt.MDPClass(mdps)
        route = "generated" if models.policies is None else "listed"
        built = time.perf_counter()
        with warnings.catch_warnings(action="ignore", category=decopt.DecoptWarning):
            result = decopt.dec(models, 1.0, reference=decopt.TabularMDP(*base))
        times = map(measure.duration, (built - start, time.perf_counter() - built))
        count, width = f"{shape[2]}^{shape[0] * shape[1]}", f"{result.upper - result.lower:.1g}"
        measure.row(shape, count, route, *times, f"{result.value:.4g}", width)


def episodes() -> None:
    """Time ``act`` and ``update`` over 300 episodes, without the sampling of the episodes."""
    measure.table("An episode", "MDP", "TabularE2D", "PosteriorSampling", "Ratio")
    decopt.compile()
    lake = decopt.TabularMDP.from_gymnasium("FrozenLake-v1", 30)
    for name, mdp in (("RiverSwim", decopt.families.river_swim()), ("FrozenLake", lake)):
        times = []
        for kind in (decopt.online.TabularE2D, decopt.online.PosteriorSampling):
            agent, rng, taken = kind(mdp, stationary=True, rng=0), np.random.default_rng(1), 0.0
            for _ in range(300):
                start = time.process_time()
                choice = agent.act()
                acted = time.process_time()
                episode = mdp.sample(choice.policy, rng=rng)
                sampled = time.process_time()
                agent.update(choice, episode)
                taken += acted - start + time.process_time() - sampled
            times.append(taken / 300)
        measure.row(name, *map(measure.duration, times), f"{times[0] / times[1]:.1f}")


def main() -> None:
    """Print every table."""
    against_highs()
    large_covers()
    growth()
    every_policy()
    episodes()
