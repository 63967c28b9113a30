"""The staged and the Bayes bound as results."""

import numpy as np

from decopt.classes.base import ModelClass
from decopt.classes.finite.model_class import FiniteClass
from decopt.core.arrays import Floats
from decopt.core.deadline import Deadline
from decopt.core.errors import InputError
from decopt.risk import bayes
from decopt.risk.bounds import Proof, RegretLowerBound
from decopt.risk.rivals import Rivals
from decopt.risk.setting import finite_outcomes
from decopt.risk.staged import search


def searched_bound(
    models: ModelClass, table: FiniteClass, rounds: int, method: str
) -> RegretLowerBound:
    """Run one of the two searches with a fixed amount of work, and no clock."""
    chances = _listed_outcomes(table) if method == "bayes" else None
    if chances is None and (decisions := len(table.decision_names)) > search.MAX_DECISIONS:
        raise InputError(
            f'models has {decisions:,} decisions; the limit of method="staged" is '
            f'{search.MAX_DECISIONS:,}. Use method="change-of-measure".'
        )
    rivals, proof = Rivals(table, rounds, Deadline()), None
    if rivals.conflict and chances is not None:
        proof = max(bayes.bayes_bounds(rivals, chances, Deadline()), key=lambda found: found.lower)
    elif rivals.conflict:
        proof = search.staged_bound(rivals, Deadline())
    return as_result(models, rivals, method, proof)


def fitting(table: FiniteClass) -> list[str]:
    """List the searches that take a class."""
    chances = finite_outcomes(table)
    fits = {
        "staged": len(table.decision_names) <= search.MAX_DECISIONS,
        "bayes": chances is not None and bayes.fits(chances),
    }
    return [method for method in fits if fits[method]]


def as_result(
    models: ModelClass, rivals: Rivals, method: str, proof: Proof | None
) -> RegretLowerBound:
    """Wrap a proof. With none, the bound is 0."""
    lower, prior, upper = 0.0, rivals.blind.prior, rivals.blind_regret()
    if proof is not None:
        lower, prior = proof.lower, np.zeros(len(prior))
        prior[proof.certificate.members] = proof.weights
    return RegretLowerBound(
        value=lower,
        lower=lower,
        upper=upper,
        converged=upper <= lower * (1 + 1e-6),
        notes=() if rivals.conflict else ("One decision is best for every model.",),
        rounds=rivals.rounds,
        method=method,
        reference=None,
        p=rivals.blind.p,
        prior=prior,
        certificate=None if proof is None else proof.certificate,
        decisions=rivals.table.decision_names,
        models=models,
    )


def _listed_outcomes(table: FiniteClass) -> Floats:
    if (chances := finite_outcomes(table)) is None:
        raise InputError(
            'method="bayes" needs a list of the outcomes, as Bernoulli or categorical noise has, '
            f'and this class ({table.distributions.kind}) gives none. Use method="staged".'
        )
    if not bayes.fits(chances):
        raise InputError(
            f'models has {chances[0].size:,} decisions x outcomes; the limit of method="bayes" is '
            f'{bayes.MAX_COLUMNS:,}. Use method="staged".'
        )
    return chances
