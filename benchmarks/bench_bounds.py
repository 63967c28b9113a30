"""The change-of-measure bound beside plain cvxpy, its sharpness on needles, and verify."""

import math
import warnings

import cvxpy as cp
import numpy as np
from scipy.special import rel_entr

import decopt
from benchmarks import measure
from decopt.risk.lower import lower_bound_program

MODELS, DECISIONS, ROUNDS = 1000, 20, 1000


def plain_cvxpy(means, reference, rounds):
    """State the program as a user would, from the means."""
    gaps = means.max(axis=1, keepdims=True) - means
    spans = gaps.max(axis=1)
    costs = rounds * (rel_entr(reference, means) + rel_entr(1 - reference, 1 - means))
    p, rate = cp.Variable(means.shape[1], nonneg=True, name="p"), cp.Variable(nonneg=True)
    seen, unseen = (gaps / spans[:, None]) @ p, cp.Variable(len(means))
    kl = cp.rel_entr(seen, unseen) + cp.rel_entr(1 - seen, 1 - unseen)
    constraints = [kl <= costs @ p, cp.multiply(spans, unseen) <= rate, cp.sum(p) == 1]
    return cp.Problem(cp.Minimize(rounds * rate), constraints)


def beside_cvxpy(spread: float) -> tuple[str, ...]:
    """Time one class. The peer is its fastest solver whose p comes within 0.1% of the bound."""
    means = 0.5 + spread * np.random.default_rng(0).uniform(-1, 1, (MODELS, DECISIONS))
    reference = np.full(DECISIONS, 0.5)
    models = decopt.FiniteClass.bernoulli(means)

    def ours():
        built = decopt.FiniteClass.bernoulli(means)
        return decopt.regret_lower_bound(built, ROUNDS, reference=reference)

    result, our_time = ours(), measure.seconds(ours)
    program = lower_bound_program(models, ROUNDS, reference=reference)
    runs = []
    for solver in sorted({"CLARABEL", "ECOS", "SCS"} & set(cp.installed_solvers())):
        problem = plain_cvxpy(means, reference, ROUNDS)
        options = {"time_limit_secs": 2} if solver == "SCS" else {}

        def theirs(solver=solver, options=options):
            nonlocal problem
            problem = plain_cvxpy(means, reference, ROUNDS)
            problem.solve(solver=solver, **options)

        try:
            total = measure.seconds(theirs, warm_up=False)
        except cp.SolverError:
            continue
        if (p := problem.var_dict["p"].value) is not None:
            p = np.maximum(p, 0) / np.maximum(p, 0).sum()
            excess = program.bracket(p, result.prior, result.multipliers)[1] / result.value - 1
            runs.append((excess > 1e-3, total, solver, problem.solver_stats.solve_time, excess))
    label = f"means within {spread:g} of 1/2"
    width = f"{result.ceiling / result.lower - 1:.1e}"
    if not runs:
        measure.row(label, measure.duration(our_time), "every solver failed", "", "", "")
        return label, f"{result.value:.6g}", width, "", ""
    _, total, solver, solving, excess = min(runs)
    measure.speed_row(label, our_time, f"cvxpy + {solver}", total)
    return label, f"{result.value:.6g}", width, f"{excess:.1e}", measure.duration(solving)


def needles(decisions: int, rounds: int) -> tuple[decopt.FiniteClass, float]:
    """Return the Bernoulli needles at the gap that proves most, and their bound."""
    found = []
    for factor in np.linspace(0.3, 0.6, 13):
        means = 0.5 + factor * math.sqrt(decisions / rounds) * np.eye(decisions)
        models = decopt.FiniteClass.bernoulli(means)
        found.append(
            (models, decopt.regret_lower_bound(models, rounds, method="change-of-measure").value)
        )
    return max(found, key=lambda pair: pair[1])


def main() -> None:
    """Print the tables."""
    size = f"{MODELS:,} x {DECISIONS}, T = {ROUNDS:,}"
    measure.speed_table(f"Lower bound at one outside reference, from the means, {size}")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Solution may be inaccurate")
        details = [beside_cvxpy(spread) for spread in (0.01, 0.03, 0.1)]
    columns = "Class", "Bound", "Relative width", "Excess of the peer's p", "Peer's solver alone"
    measure.table("The same runs, judged by the certificate", *columns)
    for cells in details:
        measure.row(*cells)

    title = "Bernoulli needles at the best gap, A = 20, over sqrt(A T)"
    measure.table(title, "T", "Lower bound", "Upper bound")
    for rounds in (1000, 10_000, 100_000):
        models, least = needles(20, rounds)
        most, unit = decopt.regret_upper_bound(models, rounds).value, math.sqrt(20 * rounds)
        measure.row(f"{rounds:,}", f"{least / unit:.4f}", f"{most / unit:.4f}")

    means = 0.5 + 0.03 * np.random.default_rng(0).uniform(-1, 1, (MODELS, DECISIONS))
    models = decopt.FiniteClass.bernoulli(means)
    bound, value = (
        decopt.regret_lower_bound(models, ROUNDS, method="change-of-measure"),
        decopt.dec(models, 100, reference=0),
    )
    measure.table(f"Searching and verifying, {size}", "Work", "Time")
    for work, call in {
        "Lower bound, searching references": lambda: decopt.regret_lower_bound(
            models, ROUNDS, method="change-of-measure"
        ),
        "Verifying that bound": lambda: decopt.verify(bound),
        "Verifying the DEC at one member": lambda: decopt.verify(value),
    }.items():
        measure.row(work, measure.duration(measure.seconds(call, warm_up=False)))


if __name__ == "__main__":
    main()
