"""Honest results verify and survive a file; false ones and damaged files are turned away."""

import json
import re
import tempfile
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

import numpy as np

from decopt import (
    DecResult,
    InputError,
    LinearClass,
    Mixture,
    PolytopeClass,
    Randomized,
    RegretLowerBound,
    StepSolver,
    dec,
    load,
    pac,
    regret_lower_bound,
    save,
    verify,
)
from tests.campaigns import designs, hull, linear, polytope
from tests.oracles.hard_classes import NOISES, REFERENCES, hard_class, hard_reference
from tests.oracles.saved_classes import random_mdp, saved_classes

SAMPLES = sorted((Path(__file__).parent.parent / "store").glob("version*/*.json"))
JUNK = (
    *(None, True, "", "0.5", "kl", "bernoulli", "gaussian", "categorical", "localized", "dec"),
    *(-1, 0, 2, 0.25, 5e-324, 1e150, 1e308, -1e308, 10**400, float("nan"), float("inf")),
    *([], {}, [[]], [0.5], [[0.5, 0.5]], ["a", "a"], {"member": 0}, {"mixture": [1, 0, 0]}),
    json.loads("[" * 80 + "]" * 80),
)


def check_dec_verifies(seed: int) -> None:
    """For every noise, reference and divergence: the bracket is proved, and no false one is."""
    rng = np.random.default_rng(seed)
    noise, kind = NOISES[seed % 8], REFERENCES[seed % 5]
    models, outside = hard_class(rng, noise)
    reference = hard_reference(rng, kind, models, outside)
    unsettled = ("gaussian" in noise and kind == "mixture") or (
        noise == "gaussian-sigmas" and kind == "outside"
    )
    divergence = "squared" if unsettled else str(rng.choice(models.distributions.divergence_names))
    scale = models.max_gap or 1.0
    gamma = 10 ** rng.uniform(-2, rng.choice([3, 14])) * (rng.random() < 0.95)
    gamma *= 1 / scale if divergence == "squared" else scale
    kept = rng.random(len(models.means)) < 0.7
    kept = kept if kept.any() and rng.random() < 0.25 else None
    solver = StepSolver(models, divergence=divergence)
    try:
        result = solver.solve(gamma, reference=reference, kept=kept)
    except InputError as error:
        if "KL is infinite" not in str(error):
            raise
        result = StepSolver(models).solve(gamma, reference=reference, kept=kept)
    assert_honest(result)


def assert_honest(result) -> None:
    """A result survives a file and is proved, and neither end can pass the other."""
    with tempfile.TemporaryDirectory() as folder:
        first, second = Path(folder, "first.json"), Path(folder, "second.json")
        save(result, first)
        loaded = load(first)
        save(loaded, second)
        assert first.read_bytes() == second.read_bytes()
    # A linear witness is rebuilt from its shifts, so a tie for its best decision may break.
    is_linear = isinstance(result, DecResult) and isinstance(result.models, LinearClass)
    shown = [
        re.sub("  hard models .*", "", repr(one)) if is_linear else repr(one)
        for one in (loaded, result)
    ]
    assert shown[0] == shown[1]
    assert verify(loaded), verify(loaded)
    top = _top(result)
    assert not verify(moved(loaded, "lower", np.nextafter(getattr(result, top), np.inf)))
    for end in {top, "upper"}:
        assert not verify(moved(loaded, end, np.nextafter(result.lower, -np.inf)))


def _top(result) -> str:
    """Name the end that ``lower`` is solved against, which for one reference is the ceiling."""
    has_ceiling = isinstance(result, RegretLowerBound) and result.ceiling is not None
    return "ceiling" if has_ceiling else "upper"


def moved(result, end: str, to: float):
    """Move one end of a bracket, and the value with it where that is the end."""
    follows = end == ("lower" if isinstance(result, RegretLowerBound) else "upper")
    return replace(result, **{end: float(to)}, **({"value": float(to)} if follows else {}))


def check_table_verifies(seed: int) -> None:
    """The same for the other noises, separate rewards and MDPs, and for their lower bounds."""
    rng = np.random.default_rng(seed)
    tables = [*takewhile(lambda item: item[0] != "hull", saved_classes(rng).items())][2:]
    name, models = tables[seed % len(tables)]
    weights = rng.dirichlet(np.ones(len(models.model_names)))
    outside = random_mdp(rng, "fixed" if "fixed" in name else "bernoulli")
    if "mdp" not in name:
        outside = models.distributions.geometric_mean(weights)
        outside = rng.uniform(0.2, 0.8, 3) if outside is None else outside
    for _ in range(20):  # Some classes refuse some references and divergences.
        reference = [None, 0, outside, Mixture(weights), Randomized(weights)][rng.integers(5)]
        try:
            if rng.random() < 0.35:
                method = str(rng.choice(["change-of-measure", "localized"]))
                rounds = int(10 ** rng.uniform(0, 4))
                result = regret_lower_bound(models, rounds, reference=reference, method=method)
            else:
                divergence = str(rng.choice(["squared", "hellinger", "kl"]))
                gamma = 10 ** rng.uniform(-1, 5)
                result = dec(models, gamma, reference=reference, divergence=divergence)
        except InputError:
            continue
        return assert_honest(result)
    raise AssertionError(f"{name} refused everything")


def check_step_verifies(seed: int) -> None:
    rng = np.random.default_rng(seed)
    models, outside = hard_class(rng, NOISES[seed % 8])
    (count, size), scale = models.means.shape, models.max_gap or 1.0
    available = rng.random(size) < 0.7
    available[rng.integers(size)] = True
    rules = {
        "available": available,
        "floor": rng.choice([0, rng.random(), 1]) / available.sum(),
        "penalties": scale * rng.random(count) * 10.0 ** rng.integers(-9, 2),
    }
    reference = hard_reference(rng, ("member", "randomized")[seed % 3 > 0], models, outside)
    solver = StepSolver(models)
    gamma = 10 ** rng.uniform(-2, 5) * scale ** (-1 if solver.divergence == "squared" else 1)
    assert_honest(solver.solve(gamma, reference=reference, **rules))


def check_hull_verifies(seed: int) -> None:
    models, gamma, reference, divergence = hull.hard_hull(seed)
    assert_honest(dec(models, gamma, reference=reference, divergence=divergence))


def check_polytope_verifies(seed: int) -> None:
    models, gamma, reference = polytope.hard_polytope(seed)
    if seed % 7 == 5:  # Its equations conflict by rounding. Here each is two exact opposites.
        rng = np.random.default_rng(seed)
        size, unit = len(reference), np.abs(reference).max() or 1.0
        rows = np.vstack([np.ones(size), rng.normal(size=(rng.integers(size), size))])
        levels = rows @ rng.dirichlet(np.ones(size)) * unit
        matrix = np.vstack([rows, -rows, -np.eye(size)])
        models = PolytopeClass(matrix, [*levels, *-levels, *np.zeros(size)])
    elif seed % 7 == 3 and seed % 2:  # Bounded, but by no row alone.
        rows = np.random.default_rng(seed).normal(size=(len(reference) + 2, len(reference)))
        models, gamma = (
            PolytopeClass(
                [*rows, -rows.sum(axis=0)], np.full(len(rows) + 1, np.abs(reference).max() or 1.0)
            ),
            0.0,
        )
    assert_honest(dec(models, gamma, reference=reference))


def check_linear_verifies(seed: int) -> None:
    case = (linear.bandit_case, linear.monitoring_case, linear.graph_case)[seed % 3]
    models, gamma, reference, *_ = case(seed)
    assert_honest(dec(models, gamma, reference=reference))


def check_design_verifies(seed: int) -> None:
    """Optimal designs, and the two PAC programs with and without features, of any rank."""
    rng = np.random.default_rng(seed)
    problem, scale = designs.hard_bandit(rng)
    size = rng.integers(1, 5)
    mixing = rng.integers(-2, 3, (size, size + 1)) if seed % 5 == 0 else np.eye(size)
    features = rng.normal(size=(*problem.shape, size)) @ mixing * 10.0 ** rng.integers(-6, 7)
    features[..., 0] += not features.any()
    if seed % 3 == 0:
        rows = features.reshape(-1, features.shape[2])
        targets = [None, rows[0], rows[0] - rows[1], rng.normal(size=(3, len(rows))) @ rows]
        return assert_honest(pac.optimal_design(rows, targets[rng.integers(4)]))
    # Features that tell no two policies apart are left out.
    if seed % 2 and np.ptp(features[problem.context_probabilities > 0], axis=1).any():
        tables = problem.context_probabilities, problem.rewards, problem.policies
        problem = pac.ContextualBandit(*tables, features=features)
    if seed % 3 == 1:
        return assert_honest(pac.complexity(problem, designs.some_epsilon(problem, scale, rng)))
    return assert_honest(pac.round_design(problem, **designs.some_round(problem, scale, rng)))


def check_changed_file(seed: int) -> None:
    """Widen a bracket and change one number until that is verified. A new solve must agree."""
    rng = np.random.default_rng(seed)
    samples = [path.read_text() for path in SAMPLES]
    samples = [text for text in samples if _can_be_solved_again(json.loads(text))]
    for _ in range(200):
        document = _changed(json.loads(samples[seed % len(samples)]), rng)
        result = _opened(json.dumps(document).encode())
        if result is not None and verify(result):
            again = _AGAIN[document["claim"]](result)
            tops = [getattr(each, _top(each)) for each in (result, again)]
            assert max(result.lower, again.lower) <= min(tops)
            return
    raise AssertionError("No change was verified, so nothing was compared.")


def _can_be_solved_again(document) -> bool:
    """The formulas of a user's own noise are not in the file."""
    return document["claim"] in _AGAIN and document.get("class", {}).get("noise") != "own"


def _changed(document, rng):
    places = [(owner, key) for owner, key in _places(document) if type(owner[key]) is float]
    owner, key = places[rng.integers(len(places))]
    end = "upper" if document["value"] == document["upper"] else "lower"
    owner[key] *= np.exp(rng.normal() * (share := 10 ** rng.uniform(-3, 0)))
    for name, sign in (("lower", -1), ("ceiling" if "ceiling" in document else "upper", 1)):
        document[name] += sign * abs(document[name]) * share * rng.random() ** 2
    document["value"] = document[end]
    return document


def _opened(data: bytes):
    """Load a file with this content, or return None if it is refused."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "result.json").write_bytes(data)
        try:
            return load(Path(folder, "result.json"))
        except InputError:
            return None


def _dec_again(result):
    reference = result.reference if result.responses is None else None
    rules = {"penalties": result.penalties, "available": result.available, "floor": result.floor}
    solver = StepSolver(result.models, divergence=result.divergence)
    return solver.solve(result.gamma, reference=reference, kept=result.kept, **rules)


_AGAIN = {
    **dict.fromkeys(
        ("dec", "step", "hull-dec", "polytope-dec", "linear-dec", "ball-dec"), _dec_again
    ),
    "change-of-measure": lambda r: regret_lower_bound(r.models, r.rounds, reference=r.reference),
    "optimal-design": lambda r: pac.optimal_design(r.features, r.targets),
    "complexity": lambda r: pac.complexity(r.problem, r.epsilon),
    "round-design": lambda r: pac.round_design(
        r.problem, baseline=r.baseline, samples=r.samples, delta=r.delta
    ),
}


def check_damaged_file(seed: int) -> str:
    """A damaged file is refused, or gives a result that prints and is judged. Say which."""
    rng = np.random.default_rng(seed)
    data = bytearray(SAMPLES[seed % len(SAMPLES)].read_bytes())
    if rng.random() < 0.15:
        data[rng.integers(len(data))] = rng.integers(256)
    else:
        document = json.loads(data)
        places = list(_places(document))
        owner, key = places[rng.integers(len(places))]
        if rng.random() < 0.1:
            del owner[key]
        else:
            owner[key] = JUNK[rng.integers(len(JUNK))]
        data = json.dumps(document).encode()
    if (result := _opened(data)) is None:
        return "Refused"
    assert repr(result)
    verdict = repr(verify(result))[:8]
    assert verdict in ("Verified", "Rejected")
    return verdict


def _places(node):
    for key, value in node.items() if isinstance(node, dict) else enumerate(node):
        yield node, key
        if isinstance(value, (dict, list)):
            yield from _places(value)
