"""Policy-cover inverse gap weighting (PC-IGW): the DEC's strategy for tabular MDPs."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from decopt.arrays import Floats, Ints, Mask, Seed, frozen
from decopt.display import Rows, at_least, at_most, counted, exactly
from decopt.errors import AccuracyError, InputError
from decopt.inputs import as_choice, as_count, as_decision_rng
from decopt.models.mdp.model_class import MDPClass
from decopt.models.mdp.tabular import TabularMDP, size_of
from decopt.models.mdp.trajectories import same_law
from decopt.names import position
from decopt.programs.mdp.occupancy import OccupancyProgram
from decopt.references import Reference, Weighted
from decopt.results import Record
from decopt.solvers.mdp import planning
from decopt.strategies.cover_routes import Candidates, by_planning, by_programs, merge
from decopt.strategies.cover_rule import constants, fits, guarantee
from decopt.strategies.inverse_gap import weigh_gaps

#: The most actions in a cover before merging, H S A policies of H S each: 1 GB.
MAX_ACTIONS = 10**9

_AGREEMENT = 1e-7


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class PolicyCover(Record):
    """A few policies that between them reach everything, each weighted inversely to its gap.

    Attributes
    ----------
    policies : (N, H, S)
        Distinct policies, the optimal one first. Each plays optimally where it never comes.
    p, gaps : (N,)
        Each policy's probability, and its shortfall under ``mdp``.
    index, ratios : (H, S, A)
        Each triple's policy, and its ``occupancy / (offset + eta * gap)``. An unreachable triple
        has policy 0 and ratio 0.
    regret
        The expected shortfall under ``mdp``.
    bound
        What ``p`` is proved to score at most, in Hellinger or KL, against any class in which all
        episodes' totals lie in one interval of length ``span``. It is ``None`` where there is no
        proof, and ``notes`` then says why.
    mdp, gamma, rule, span, offset, eta, notes
        What was asked, the rule's two constants, and what else a reader should know.
    """

    policies: Ints = field(metadata={"json": False})
    p: Floats
    gaps: Floats
    index: Ints
    ratios: Floats
    regret: float
    bound: float | None
    gamma: float
    rule: str
    offset: float
    eta: float
    span: float
    notes: tuple[str, ...]
    mdp: TabularMDP = field(metadata={"json": False})

    @cached_property
    def occupancy(self) -> Floats:
        """The (H, S, A) chance of each triple, under a policy drawn from ``p``."""
        mdp = self.mdp
        return frozen(planning.occupancy(mdp.initial, mdp.transitions, self.policies, self.p))

    @property
    def unreachable(self) -> Mask:
        """The (H, S, A) triples that no policy reaches."""
        return np.broadcast_to(~self.mdp.reachable[..., None], self.mdp.shape)

    @property
    def coverage(self) -> float:
        """The least ``occupancy / ratios`` over triples. The paper's rule keeps it at 1 or more.

        Any policy's occupancy is at most ``(offset + eta * gap) / coverage`` times the cover's.
        """
        reached = self.ratios > 0
        return float((self.occupancy[reached] / self.ratios[reached]).min())

    def sample(self, *, rng: Seed = None) -> Ints:
        """Draw one (H, S) policy from ``p``. ``mdp.sample(policy)`` runs it.

        Parameters
        ----------
        rng
            A seed or a generator.

        Returns
        -------
        numpy.ndarray
        """
        drawn = as_decision_rng(rng).choice(len(self.p), p=self.p)
        policy: Ints = self.policies[drawn].astype(np.int64)
        return policy

    def guarantee(
        self, models: MDPClass, gamma: float, reference: Reference, divergence: str
    ) -> tuple[float | None, tuple[str, ...]]:
        """Return ``bound`` if its proof covers this setting, and else the reason that it does not.

        :meta private:
        """
        if self.bound is None:
            return None, self.notes
        ends = [mdp.total_range for mdp in (*models.mdps, self.mdp)]
        if divergence == "squared":
            reason = "is for Hellinger or KL"
        elif gamma < self.gamma:
            reason = f"is for a gamma of at least {exactly(self.gamma)}"
        elif isinstance(reference, Weighted) or not same_law(models.model(reference), self.mdp):
            reason = "needs the cover's own MDP as the reference"
        elif not fits(width := float(np.ptp(ends)), self.span):
            span = exactly(self.span)
            reason = f"needs totals within {span}; for this class give it span={width:.15g}"
        else:
            return self.bound, ()
        return None, (f"The cover's bound {reason}.",)

    def _title(self) -> str:
        policies = counted(len(self.p), "policy", "policies")
        return f"Policy cover at gamma {exactly(self.gamma)}: {policies}"

    def _rows(self) -> Rows:
        coverage = at_least(self.coverage, 3)
        missed, bound = int(self.unreachable.sum()), "withheld"
        if self.bound is not None:
            span = exactly(self.span)
            bound = f"DEC <= {at_most(self.bound)}, for totals within {span} of each other"
        return [
            ("MDP", f"{size_of(self.mdp)}; optimal value {self.mdp.optimal_value:.6g}"),
            ("rule", f"{self.rule}: occupancy / ({self.offset:g} + {self.eta:.6g} gap)"),
            ("regret", f"{self.regret:.6g} an episode; the optimal policy has p = {self.p[0]:.3g}"),
            ("coverage", f"each triple is visited at least {coverage} times its ratio"),
            ("unreachable", f"{missed:,} of {counted(self.ratios.size, 'triple')}"),
            ("bound", bound),
            *(("note", note) for note in self.notes),
        ]


def policy_cover(
    mdp: TabularMDP, gamma: float, *, rule: str = "paper", solver: str = "auto", span: float = 1.0
) -> PolicyCover:
    """Compute PC-IGW: for each (step, state, action) a policy, and weights on them all.

    With occupancy ``d`` and shortfall ``gap`` both under ``mdp``::

        policy[h, s, a] = argmax d_h(s, a) / (offset + eta * gap)
        p(policy) = 1 / (lambda + eta * gap(policy))

    Parameters
    ----------
    mdp
        The reference, such as the current estimate.
    gamma
        The price of information, above 0.
    rule
        ``"paper"`` has ``offset = 2 H S A`` and ``eta = gamma / (21 H^2 span^2)``, and certifies
        ``DEC <= 95 H^3 S A span^2 / gamma``. It is from Foster, Kakade, Qian and Rakhlin.
        ``"tutorial"`` has ``offset = 1``, ``eta = gamma`` and no bound.
    solver
        ``"auto"`` is a dynamic program. ``"lp"`` gives each triple's :func:`occupancy_program` to
        HiGHS, for a second opinion, and raises ``AccuracyError`` if a ratio falls 1e-7 short.
        Where policies tie, the two may choose differently.
    span
        The length of an interval that holds every episode's total reward, in every model that
        the bound should cover. It is about what an episode can pay, not its mean.

    Returns
    -------
    PolicyCover

    Examples
    --------
    >>> stay_or_move = [[[1, 0], [0, 1]], [[0, 1], [1, 0]]]
    >>> mdp = TabularMDP(stay_or_move, [[0, 0], [0.5, 0]], [1, 0], horizon=2)
    >>> cover = policy_cover(mdp, 1e4)
    >>> cover.p.round(3).tolist(), cover.bound
    ([0.95, 0.017, 0.017, 0.017], 0.304)
    """
    offset, eta = constants(mdp, gamma, rule, span)
    solver = as_choice(solver, "solver", ("auto", "lp"))
    horizon, states, actions = mdp.shape
    if (cells := (horizon * states) ** 2 * actions) > MAX_ACTIONS:
        raise InputError(
            f"mdp has {size_of(mdp)}, so its cover may hold H^2 S^2 A = {cells:,} actions; the "
            f"limit is {MAX_ACTIONS:,}. Use a shorter horizon."
        )
    bound, notes = guarantee(mdp, gamma, rule, span)

    def weighted(candidates: Candidates) -> PolicyCover:
        policies, gaps, chosen = merge(mdp, candidates)
        index, ratios = np.zeros(mdp.shape, dtype=np.int64), np.zeros(mdp.shape)
        index[mdp.reachable] = chosen.reshape(-1, actions)
        ratios[mdp.reachable] = (candidates.reach / (offset + eta * gaps[chosen])).reshape(
            -1, actions
        )
        p = weigh_gaps(eta * gaps)
        return PolicyCover(
            policies=policies,
            p=frozen(p),
            gaps=frozen(gaps),
            index=frozen(index),
            ratios=frozen(ratios),
            regret=float(p @ gaps),
            bound=bound,
            gamma=float(gamma),
            rule=rule,
            offset=offset,
            eta=eta,
            span=float(span),
            notes=notes,
            mdp=mdp,
        )

    proposed = weighted(by_programs(mdp, offset, eta)) if solver == "lp" else None
    planned = weighted(by_planning(mdp, eta / offset))
    return planned if proposed is None else _checked(proposed, planned)


def occupancy_program(
    mdp: TabularMDP,
    gamma: float,
    step: int,
    state: int | str,
    action: int | str,
    *,
    rule: str = "paper",
    span: float = 1.0,
) -> OccupancyProgram:
    """State one triple's problem of :func:`policy_cover` as a linear program. Steps count from 0.

    Parameters
    ----------
    mdp, gamma, rule, span
        As in :func:`policy_cover`.
    step, state, action
        The triple. A state or an action may be given by name.

    Returns
    -------
    OccupancyProgram
        Its ``to_cvxpy()`` is the program, whose value is the triple's ratio.

    Examples
    --------
    >>> stay_or_move = [[[1, 0], [0, 1]], [[0, 1], [1, 0]]]
    >>> mdp = TabularMDP(stay_or_move, [[0, 0], [0.5, 0]], [1, 0], horizon=2)
    >>> problem = occupancy_program(mdp, 6.0, 1, 0, 0, rule="tutorial").to_cvxpy()
    >>> round(float(problem.solve(solver="CLARABEL")), 6)
    0.25
    """
    offset, eta = constants(mdp, gamma, rule, span)
    triple = (
        as_count(step, "step", low=0, high=mdp.horizon - 1),
        position(state, mdp.state_names, "state"),
        position(action, mdp.action_names, "action"),
    )
    return OccupancyProgram(mdp.initial, mdp.transitions, mdp.gaps, offset, eta, triple)


def _checked(cover: PolicyCover, planned: PolicyCover) -> PolicyCover:
    """Hold HiGHS to the true maxima: its tolerances are absolute, and hide rare triples."""
    if cover.bound is not None and (cover.ratios < planned.ratios * (1 - _AGREEMENT)).any():
        note = 'HiGHS missed the best policy for a rare triple. Use solver="auto" for the bound.'
        cover = replace(cover, bound=None, notes=(note,))
    if (shortfall := float((planned.ratios - cover.ratios).max())) > _AGREEMENT:
        raise AccuracyError(
            f'HiGHS fell {shortfall:.3g} short of a triple\'s best ratio. Use solver="auto".', cover
        )
    return cover
