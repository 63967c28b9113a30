"""The saved forms of a finite class, of its convex hull, and of a partial-monitoring game."""

from functools import partial
from typing import Any

import numpy as np

from decopt.classes.convex.hull import ConvexHull
from decopt.classes.convex.partial_monitoring import PartialMonitoring
from decopt.classes.finite.contextual import Contextual
from decopt.classes.finite.model_class import FiniteClass
from decopt.classes.finite.rewards import SeparateRewards
from decopt.classes.finite.table import MemberTable
from decopt.core.arrays import Floats
from decopt.core.errors import InputError
from decopt.core.inputs import MAX_MAGNITUDE, as_distributions, check_size, refuse_where
from decopt.noise import NAMED, Binomial, Gaussian, Noise, as_noise
from decopt.noise.base import MeansAlone
from decopt.noise.categorical import Lotteries
from decopt.noise.distributions import Distributions
from decopt.store.fields import Fields
from decopt.store.form import Form, Saved

# A user's own noise in a file: the values of its formulas at the means that a claim uses.
#
# A table of a divergence has rows ``(first mean, second mean, value)``, and the table of
# probabilities has rows ``(mean, chance of 0, chance of 1, ...)``. Rows are sorted, and distinct.

#: The most rows in a table.
MAX_ROWS = 3 * 10**6
#: The range of each divergence. An infinite KL is saved as the second end.
_MOST = {"hellinger": 2.0, "kl": MAX_MAGNITUDE}


def divergence_rows(noise: Noise, name: str, first: Floats, second: Floats) -> Floats:
    """Tabulate ``"hellinger"`` or ``"kl"`` over two arrays of means that broadcast."""
    check_size(np.broadcast_shapes(first.shape, second.shape), "The noise's table", MAX_ROWS)
    if (formula := noise.hellinger if name == "hellinger" else noise.kl) is None:
        raise noise.refusal(name)
    pairs = np.unique(first + 1j * second)
    with np.errstate(all="ignore"):
        values = np.ravel(formula(pairs.real[None], pairs.imag[None]))
    return np.column_stack([pairs.real, pairs.imag, np.clip(values, 0.0, _MOST[name])])


def probability_rows(noise: Noise, means: Floats) -> Floats:
    """Tabulate the chance of each outcome at some means."""
    if noise.probabilities is None:
        raise noise.refusal("probabilities")
    distinct = np.unique(means)
    return np.column_stack([distinct, noise.probabilities(distinct[None])[0]])


class SavedNoise(Noise):
    """The noise of a loaded class, which knows those values and no others."""

    def __init__(self, name: str, tables: Fields) -> None:
        self.kind, self.tables = name, dict[str, Floats]()
        for divergence in filter(tables.has, _MOST):
            rows = self.tables[divergence] = tables.numbers(divergence, None, 3)
            values, most = rows[:, 2], _MOST[divergence]
            refuse_where((values < 0) | (values > most), values, divergence, "it is out of range.")
            values = np.where(values < MAX_MAGNITUDE, values, np.inf)
            keys = _sorted(rows[:, 0] + 1j * rows[:, 1], divergence)
            setattr(self, divergence, partial(self._look_up, keys, values))
        if tables.has("probabilities"):
            rows = self.tables["probabilities"] = tables.numbers("probabilities", None, None)
            as_distributions(rows[:, 1:], "probabilities", ("means", "outcomes"))
            keys = _sorted(rows[:, 0], "probabilities")
            self.probabilities = partial(self._look_up, keys, rows[:, 1:])

    def __repr__(self) -> str:
        return f"{self.kind}, as saved"

    def _look_up(self, keys: Any, values: Floats, first: Floats, second: Any = 0.0) -> Floats:
        wanted = first + 1j * second
        places = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
        if (keys[places] != wanted).any():
            raise InputError(
                f"The file holds the noise {self.kind} only at the means that its claim uses. "
                "Build the class again with that noise."
            )
        found: Floats = values[places]
        return found


def _sorted(keys: Any, name: str) -> Any:
    if not np.array_equal(keys, np.unique(keys)):
        raise InputError(f"The rows of {name} are not sorted, or not distinct; give them so.")
    return keys


#: The most models x policies in a contextual class, whose table a small file could make huge.
MAX_CELLS = 10**7
_SYMBOLS = (str, int, float, bool, type(None))


def has_own_noise(distributions: Distributions) -> bool:
    """Tell whether a class's noise is a user's, whose formulas no file can hold."""
    return type(distributions.noise) not in (*NAMED.values(), MeansAlone, type(None))


def _write(models: MemberTable) -> Saved:
    names = {"model_names": list(models.model_names), "decision_names": list(models.decision_names)}
    return {**_tables(models.distributions), **names}


def _tables(distributions: Distributions) -> Saved:
    if isinstance(distributions, SeparateRewards):
        return {**_tables(distributions.shown), "mean_rewards": distributions.means}
    if isinstance(distributions, Contextual):
        cells, chances = _tables(distributions.by_cell), distributions.context_probabilities
        for name in cells.keys() & {"means", "sigma"}:
            cells[name] = cells[name].reshape(-1, len(chances), distributions.actions)
        return {**cells, "context_probabilities": chances, "policies": distributions.policies}
    noise = distributions.noise
    if has_own_noise(distributions) or (saved := distributions.saved()) is None:
        return {
            "noise": "own",
            "name": distributions.kind,
            "means": distributions.means,
            "tables": dict(noise.tables) if isinstance(noise, SavedNoise) else {},
        }
    return saved


def _read(fields: Fields) -> FiniteClass:
    kind = fields.choice("noise", ["means", *NAMED, "own"])
    names: Saved = {axis: fields.list_of(axis, str) for axis in ("model_names", "decision_names")}
    # The constructors divide probabilities by their sum, so the file's own are put back after.
    distributions: Distributions
    if kind == "categorical":
        probabilities = fields.numbers("probabilities", None, None, None)
        rewards = fields.numbers("rewards", *probabilities.shape[1:])
        models = FiniteClass.categorical(probabilities, rewards, **names)
        distributions = Lotteries(probabilities, rewards)
    elif fields.has("policies"):
        means = fields.numbers("means", None, None, None)
        chances = fields.numbers("context_probabilities", None)
        policies = fields.numbers("policies", None, None)
        check_size((len(means), len(policies)), "The table of models by policies", MAX_CELLS)
        noise = _noise(kind, fields, means.shape)
        models = FiniteClass.contextual(means, chances, policies, noise=noise, **names)
        built: Any = models.distributions
        return _with(models, Contextual(built.by_cell, chances, built.policies))
    else:
        means = fields.numbers("means", None, None)
        models = FiniteClass(means, noise=_noise(kind, fields, means.shape), **names)
        distributions = models.distributions
    if fields.has("mean_rewards"):
        rewards = fields.numbers("mean_rewards", *models.means.shape)
        distributions = SeparateRewards(distributions, rewards)
    return _with(models, distributions)


def _noise(kind: str, fields: Fields, shape: tuple[int, ...]) -> Noise:
    if kind == "gaussian":
        return Gaussian(fields.numbers("sigma", None, *shape[1:]))
    if kind == "binomial":
        return Binomial(fields.count("trials"))
    if kind == "own":
        return SavedNoise(fields.typed("name", str), fields.part("tables"))
    return as_noise(None if kind == "means" else kind)


def _with(models: FiniteClass, distributions: Distributions) -> FiniteClass:
    return FiniteClass.from_distributions(distributions, models.model_names, models.decision_names)


def _write_game(game: PartialMonitoring) -> Saved:
    feedback = [
        [own[at] for at in row] for own, row in zip(game.symbols, game.signals, strict=True)
    ]
    if any(type(symbol) not in _SYMBOLS for row in feedback for symbol in row):
        raise InputError("To save a game, give it symbols that are strings, numbers or None.")
    names = {"decision_names": list(game.decision_names), "outcome_names": list(game.outcome_names)}
    return {"losses": game.losses, "feedback": feedback, **names}


def _read_game(fields: Fields) -> PartialMonitoring:
    names = {axis: fields.list_of(axis, str) for axis in ("decision_names", "outcome_names")}
    losses = fields.numbers("losses", None, None)
    return PartialMonitoring(losses, fields.list_of("feedback", list), **names)


GAME = Form("partial-monitoring", PartialMonitoring, _write_game, _read_game)
FINITE = Form("finite", FiniteClass, _write, _read)
HULL = Form(
    "hull",
    ConvexHull,
    lambda hull: {"members": _write(hull.members)},
    lambda fields: ConvexHull(_read(fields.part("members"))),
)
