"""Honest results verify and survive a file; false ones and damaged files are turned away."""

import json
import tempfile
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

import numpy as np

from decopt import (
    InputError,
    Mixture,
    Randomized,
    RegretLowerBound,
    StepSolver,
    dec,
    load,
    regret_lower_bound,
    save,
    verify,
)
from tests.oracles.hard_classes import NOISES, REFERENCES, hard_class, hard_reference
from tests.oracles.saved_classes import random_mdp, saved_classes

SAMPLES = sorted((Path(__file__).parent.parent / "files").glob("version*/*.json"))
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
    active = rng.random(len(models.means)) < 0.7
    active = active if active.any() and rng.random() < 0.25 else None
    solver = StepSolver(models, divergence=divergence)
    try:
        result = solver.solve(gamma, reference=reference, active=active)
    except InputError as error:
        if "KL is infinite" not in str(error):
            raise
        result = StepSolver(models).solve(gamma, reference=reference, active=active)
    assert_honest(result)


def assert_honest(result) -> None:
    """A result survives a file and is proved, and neither end can pass the other."""
    with tempfile.TemporaryDirectory() as folder:
        first, second = Path(folder, "first.json"), Path(folder, "second.json")
        save(result, first)
        loaded = load(first)
        save(loaded, second)
        assert first.read_bytes() == second.read_bytes()
    assert repr(loaded) == repr(result)
    assert verify(loaded), verify(loaded)
    above, below = np.nextafter(result.upper, np.inf), np.nextafter(result.lower, -np.inf)
    assert not verify(moved(loaded, "lower", above))
    assert not verify(moved(loaded, "upper", below))


def moved(result, end: str, to: float):
    """Move one end of a bracket, and the value with it where that is the end."""
    follows = (end == "lower") == isinstance(result, RegretLowerBound)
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


def check_damaged_file(seed: int) -> None:
    """A damaged file gives an InputError, or a result that prints and that verify can judge."""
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
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "damaged.json").write_bytes(data)
        try:
            result = load(Path(folder, "damaged.json"))
        except InputError:
            return
    assert repr(result)
    assert repr(verify(result)).startswith(("Verified", "Rejected"))


def _places(node):
    for key, value in node.items() if isinstance(node, dict) else enumerate(node):
        yield node, key
        if isinstance(value, (dict, list)):
            yield from _places(value)
