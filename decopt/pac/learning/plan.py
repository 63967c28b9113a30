"""What a learner asks for."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from decopt.core.arrays import Floats, Ints, Seed
from decopt.core.display import Rows, counted
from decopt.core.inputs import as_decision_rng
from decopt.core.names import Positions
from decopt.core.results import Record
from decopt.pac.designs import design_frame, design_rows
from decopt.pac.problem import ContextualBandit


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Plan(Record):
    """One round of an experiment.

    Attributes
    ----------
    number
        The round, from 1.
    p
        (contexts, actions): the chance with which to play each action, which is its propensity.
    size, remaining
        How many samples the round needs, and how many of those are still to be told.
    problem
        The learner's problem.
    """

    number: int
    p: Floats
    size: int
    remaining: int
    problem: ContextualBandit = field(metadata={"json": False})

    def assign(self, contexts: ArrayLike, *, rng: Seed = None) -> Ints:
        """Draw an action for each arriving context.

        Parameters
        ----------
        contexts
            Names or positions; or, for a problem from a log, a frame of its context columns.
        rng
            A generator, or a seed. A seed gives other draws for each plan as the run goes on,
            and never those of ``numpy.random.default_rng(seed)``, which may be making the rewards.

        Returns
        -------
        numpy.ndarray
            The actions' positions, which ``tell`` never reads as names.

        Examples
        --------
        >>> from decopt.pac import PACLearner
        >>> plan = PACLearner(ContextualBandit([1], [[0, 0]], [[0], [1]]), 0.1, 0.05).ask()
        >>> plan.assign([0, 0, 0], rng=0)
        array([1, 0, 0])
        """
        arrived = self.problem.contexts_of(contexts)
        generator = as_decision_rng(rng)
        if isinstance(rng, (int, np.integer)):
            seed = [int(generator.integers(2**63)), self.number, self.remaining]
            generator = np.random.default_rng(seed)
        draws, actions = generator.random(len(arrived)), np.zeros(len(arrived), dtype=np.int64)
        sums = self.p.cumsum(axis=1)
        for threshold in (sums / sums[:, -1:]).T[:-1]:
            actions += draws >= threshold[arrived]
        return Positions.of(actions)

    def to_frame(self) -> Any:
        """Return ``p`` as a pandas frame, with contexts in rows and actions in columns."""
        return design_frame(self.p, self.problem.context_names, self.problem.action_names)

    def _title(self) -> str:
        return f"Round {self.number}: {counted(self.size, 'sample')}, {self.remaining:,} to go"

    def _rows(self) -> Rows:
        return design_rows(self.p, self.problem)
