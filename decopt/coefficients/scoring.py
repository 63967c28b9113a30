"""The worst case against a distribution that the user chose."""

from dataclasses import dataclass, field
from typing import Any

from numpy.typing import ArrayLike

from decopt.classes.adapter import declared, divergence_of, reference_of
from decopt.classes.base import ModelClass
from decopt.classes.mdp.cover import PolicyCover
from decopt.classes.mdp.model_class import MDPClass
from decopt.classes.parametric.result import estimated
from decopt.core.arrays import Floats, Ints
from decopt.core.display import Rows, at_most, exactly, heaviest
from decopt.core.errors import InputError
from decopt.core.frames import PLAY, Tabular
from decopt.core.inputs import as_number, as_weights
from decopt.core.names import Names
from decopt.core.references import ReferenceLike, snapshot, spelled
from decopt.core.results import Record, Result, report_open, setting


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Score(Result, Tabular):
    """What the adversary gets against ``p``, which is an upper bound on the DEC.

    Attributes
    ----------
    p, decisions, policies
        The distribution and its names. For MDPs, the (N, H, S) actions that it weighs.
    prior, witness, model_names
        ``prior`` marks the worst model: a named member of a finite class, or a row of ``witness``,
        which holds mean rewards.
    parameters
        For a parametric class, that model's theta, as one row.
    estimate, proved
        For a parametric class, as in :class:`ParametricResult`.
    models, gamma, divergence, reference
        What was scored.
    bound
        A policy cover's proved bound on this value, where its proof applies.
    """

    p: Floats
    prior: Floats
    decisions: Names
    gamma: float
    divergence: str
    reference: ReferenceLike
    models: ModelClass = field(metadata={"json": False})
    witness: Floats | None = None
    policies: Ints | None = None
    bound: float | None = None
    parameters: Floats | None = None
    estimate: float | None = None
    proved: bool = True
    model_names: Names | None = field(default=None, metadata={"json": False})

    _tables = (PLAY,)

    def _title(self) -> str:
        value = f"{self.value:.6g}" if self.proved else estimated(self.estimate or 0.0)
        return f"Worst case against p at gamma {exactly(self.gamma)}: {value}"

    def _details(self) -> Rows:
        worst = int(self.prior.argmax())
        if self.parameters is not None:
            model = spelled(declared(self.models).parameter_names, self.parameters[worst])
        elif self.witness is not None:
            model = f"one that is best at {self.decisions[int(self.witness[worst].argmax())]}"
        else:
            model = str(worst if self.model_names is None else self.model_names[worst])
        return [
            *([] if self.bound is None else [("proved bound", at_most(self.bound))]),
            *setting(self.model_names, self.reference, self.divergence),
            ("play", heaviest(self.decisions, self.p)),
            ("worst model", model),
        ]


def score(
    models: ModelClass,
    gamma: float,
    p: Any,
    *,
    reference: ReferenceLike,
    divergence: str | None = None,
    policies: ArrayLike | None = None,
) -> Score:
    """Compute ``max_M E_p[gap_M(a) - gamma D(M(a), reference(a))]`` for a given ``p``.

    Parameters
    ----------
    models, gamma, reference, divergence
        As in :func:`dec`, but a reference is needed.
    p
        One probability for each decision, or a result or a policy cover that holds them.
    policies
        For a class of MDPs, any (N, H, S) actions for ``p`` to weigh.

    Examples
    --------
    >>> from decopt import FiniteClass
    >>> needles = FiniteClass([[0.6, 0.5], [0.5, 0.6]])
    >>> round(score(needles, 4.0, [1.0, 0.0], reference=[0.5, 0.5]).value, 9)
    0.1
    """
    reference = reference_of(models, reference)
    divergence = divergence_of(models, divergence)
    gamma, source = as_number(gamma, "gamma"), p
    if isinstance(source, Record) and "p" in (held := vars(source)):
        p, policies = held["p"], held.get("policies") if policies is None else policies
    if reference is None:
        raise InputError("reference is None, but a score is against one reference. Give one.")
    known = declared(models)
    program, names = known.program_over(policies, gamma, reference, divergence)
    solution = program.worst_case(as_weights(p, "p", "decision", names))
    bound, reasons = None, tuple[str, ...]()
    is_cover = isinstance(source, PolicyCover) and policies is source.policies
    if is_cover and isinstance(known, MDPClass):
        bound, reasons = source.guarantee(known, gamma, reference, divergence)
    details = solution.details
    parameters = (solution.certificate or {}).get("parameters")
    is_proved = parameters is not None and details["proved"] and solution.closed
    result = Score(
        value=solution.upper,
        lower=solution.lower,
        upper=solution.upper,
        converged=solution.closed,
        searched=solution.searched and not is_proved,
        notes=(*solution.notes, *reasons),
        p=solution.p,
        prior=solution.prior,
        decisions=details.get("decisions") or models.decision_names,
        gamma=gamma,
        divergence=divergence,
        reference=snapshot(reference),
        models=models,
        witness=solution.witness,
        policies=details.get("policies"),
        bound=bound,
        parameters=parameters,
        estimate=details.get("estimate"),
        proved=details.get("proved", True),
        model_names=known.member_names,
    )
    if result.proved and not result.converged:
        report_open(result, solution.tolerance, "The error's result has both ends.")
    return result
