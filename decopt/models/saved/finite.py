"""The saved forms of a finite class, of its convex hull, and of a partial-monitoring game."""

from typing import Any

from decopt.errors import InputError
from decopt.fields import Fields
from decopt.inputs import check_size
from decopt.models.finite.contextual import Contextual
from decopt.models.finite.hull import ConvexHull
from decopt.models.finite.model_class import FiniteClass
from decopt.models.finite.partial_monitoring import PartialMonitoring
from decopt.models.finite.rewards import SeparateRewards
from decopt.models.finite.table import MemberTable
from decopt.models.saved.form import Form, Saved
from decopt.models.saved.own_noise import SavedNoise
from decopt.noise import NAMED, Binomial, Gaussian, Noise, as_noise
from decopt.noise.base import MeansAlone
from decopt.noise.categorical import Lotteries
from decopt.noise.distributions import Distributions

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
