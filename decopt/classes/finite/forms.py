"""The saved forms of a finite class, of its DEC, and of a step under rules."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from decopt.checking import game
from decopt.checking.proving import Claim
from decopt.classes import forms
from decopt.classes.finite.distributions import Contextual, SeparateRewards
from decopt.classes.finite.model_class import FiniteClass
from decopt.classes.finite.table import MemberTable
from decopt.classes.forms import CLASSES
from decopt.core.inputs import check_size
from decopt.core.results import DecResult
from decopt.noise import NAMED, Binomial, Gaussian, Noise, as_noise
from decopt.noise.base import MeansAlone
from decopt.noise.categorical import Lotteries
from decopt.noise.distributions import Distributions
from decopt.noise.tabulated import SavedNoise
from decopt.store.claims import RESULTS, ClaimForm
from decopt.store.fields import Fields
from decopt.store.form import Form, Saved


def _has_own_noise(distributions: Distributions) -> bool:
    """Tell whether a class's noise is a user's, whose formulas no file can hold."""
    return type(distributions.noise) not in (*NAMED.values(), MeansAlone, type(None))


def _write_class(models: MemberTable) -> Saved:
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
    if _has_own_noise(distributions) or (saved := distributions.saved()) is None:
        return {
            "noise": "own",
            "name": distributions.kind,
            "means": distributions.means,
            "tables": dict(noise.tables) if isinstance(noise, SavedNoise) else {},
        }
    return saved


def _read_class(fields: Fields) -> FiniteClass:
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
        # A small file could make this table huge.
        check_size((len(means), len(policies)), "The table of models by policies", forms.MAX_CELLS)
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
        return SavedNoise(fields.value("name", str), fields.part("tables"))
    return as_noise(None if kind == "means" else kind)


def _with(models: FiniteClass, distributions: Distributions) -> FiniteClass:
    return FiniteClass.from_distributions(distributions, models.model_names, models.decision_names)


def _write(result: DecResult) -> Claim:
    models, setting = result.models, forms.write_setting(result)
    references = [setting["reference"]]
    if result.responses is not None:
        references = [{"member": member} for member in range(len(models.model_names))]
    return {
        "class": forms.write_table(models, result.divergence, references),
        **setting,
        **forms.write_policies(models, result.policies),
        "active": None if result.kept is None else result.kept.tolist(),
        "responses": result.responses,
    }


def _read(fields: Fields) -> DecResult:
    models = forms.read_table(fields)
    count, (policies, names) = len(models.model_names), forms.read_policies(fields, models)
    responses = fields.numbers("responses", count, len(names)) if fields.has("responses") else None
    return DecResult(
        **forms.read_setting(fields, len(names), count),
        reference=forms.read_reference(fields.part("reference"), models),
        kept=fields.mask("active", count) if fields.has("active") else None,
        responses=responses,
        policies=policies,
        decisions=names,
        models=models,
        model_names=models.model_names,
    )


def _write_step(result: DecResult) -> Claim:
    available = np.ones(len(result.p), bool) if result.available is None else result.available
    penalties = np.zeros(len(result.prior)) if result.penalties is None else result.penalties
    plain = _write(replace(result, penalties=None, available=None, floor=0.0, responses=None))
    return {**plain, "penalties": penalties, "available": available.tolist(), "floor": result.floor}


def _read_step(fields: Fields) -> DecResult:
    plain = _read(fields)
    penalties = fields.numbers("penalties", len(plain.prior))
    available = fields.mask("available", len(plain.p))
    return replace(
        plain,
        penalties=penalties if penalties.any() else None,
        available=None if available.all() else available,
        floor=fields.number("floor"),
    )


def _takes(with_rules: bool, result: Any) -> bool:
    is_dec = type(result) is DecResult and forms.is_table(result.models)
    return is_dec and forms.has_rules(result) == with_rules


FINITE = Form(
    CLASSES,
    "finite",
    FiniteClass,
    _write_class,
    _read_class,
    whole=lambda models: not _has_own_noise(models.distributions),
)
ClaimForm(
    RESULTS, "dec", DecResult, _write, _read, game.state, game.check, when=partial(_takes, False)
)
ClaimForm(
    RESULTS,
    "step",
    DecResult,
    _write_step,
    _read_step,
    game.state_step,
    game.check_step,
    when=partial(_takes, True),
)
