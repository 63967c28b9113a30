"""The worst case against a distribution that the user chose."""

from dataclasses import dataclass, field
from typing import Any

from decopt.arrays import Floats
from decopt.coefficients.offset import dec_program
from decopt.display import Rows, heaviest
from decopt.inputs import as_weights
from decopt.models.protocol import ModelClass, divergence_of
from decopt.names import Names
from decopt.references import Reference, snapshot
from decopt.results import Result, report_open, setting


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Score(Result):
    """What the adversary gets against ``p``, which is an upper bound on the DEC.

    ``prior`` marks the worst model: a member of a finite class, or else a row of ``witness``.
    """

    p: Floats
    prior: Floats
    decisions: Names
    gamma: float
    divergence: str
    reference: Any
    models: Any = field(metadata={"json": False})
    witness: Floats | None = None

    def _title(self) -> str:
        return f"Worst case against p at gamma {self.gamma:g}: {self.value:.6g}"

    def _details(self) -> Rows:
        worst = int(self.prior.argmax())
        if self.witness is not None:
            model = f"one that is best at {self.decisions[int(self.witness[worst].argmax())]}"
        else:
            model = str(getattr(self.models, "model_names", range(len(self.prior)))[worst])
        return [
            *setting(self.models, self.reference, self.divergence),
            ("play", heaviest(self.decisions, self.p)),
            ("worst model", model),
        ]


def score(
    models: ModelClass, gamma: float, p: Any, *, reference: Reference, divergence: str | None = None
) -> Score:
    """Compute ``max_M E_p[gap_M(a) - gamma D(M(a), reference(a))]`` for a given ``p``.

    ``p`` has one probability for each decision. The other arguments are those of :func:`dec`.

    >>> from decopt import FiniteClass
    >>> needles = FiniteClass([[0.6, 0.5], [0.5, 0.6]])
    >>> round(score(needles, 4.0, [1.0, 0.0], reference=[0.5, 0.5]).value, 9)
    0.1
    """
    divergence = divergence_of(models, divergence)
    program = dec_program(models, gamma, reference=reference, divergence=divergence)
    solution = program.worst_case(as_weights(p, "p", "decision", models.decision_names))
    result = Score(
        value=solution.upper,
        lower=solution.lower,
        upper=solution.upper,
        converged=solution.closed,
        searched=solution.searched,
        notes=solution.notes,
        p=solution.p,
        prior=solution.prior,
        decisions=solution.decisions or models.decision_names,
        gamma=float(gamma),
        divergence=divergence,
        reference=snapshot(reference),
        models=models,
        witness=solution.witness,
    )
    if not result.converged:
        report_open(result, solution.tolerance, "The error's result has both ends.")
    return result
