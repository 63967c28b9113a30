"""Policy-cover inverse gap weighting (PC-IGW): the DEC's strategy for tabular MDPs."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from decopt.classes.mdp import planning
from decopt.classes.mdp.cover_routes import (
    Candidates,
    OccupancyProgram,
    by_planning,
    by_programs,
    merge,
)
from decopt.classes.mdp.model_class import MDPClass
from decopt.classes.mdp.tabular import TabularMDP, check_mdp, size_of
from decopt.classes.mdp.trajectories import same_law
from decopt.core.arrays import Floats, Ints, Mask, Seed, frozen
from decopt.core.display import Rows, at_least, at_most, counted, exactly
from decopt.core.errors import AccuracyError, InputError
from decopt.core.frames import FrameLayout, Tabular
from decopt.core.inputs import MAX_MAGNITUDE, as_choice, as_count, as_decision_rng, as_number
from decopt.core.names import position
from decopt.core.references import ReferenceLike, Weighted
from decopt.core.results import Record
from decopt.numerics.inverse_gap import weigh_gaps

RULES = ("paper", "tutorial")

_MAX_PRICE = 1e300
#: Room for rounding in a sum of rewards, such as ten tenths.
_SPAN_ROUNDING = 1e-12


def fits(width: float, span: float) -> bool:
    """Tell whether totals that lie ``width`` apart meet a bound's assumption of ``span``."""
    return width <= span * (1 + _SPAN_ROUNDING)


def constants(mdp: TabularMDP, gamma: float, rule: str, span: float) -> tuple[float, float]:
    """Check the arguments that fix the rule, and return its offset and eta."""
    horizon, states, actions = check_mdp(mdp, "mdp").shape
    gamma = as_number(gamma, "gamma", high=MAX_MAGNITUDE, strict=True)
    span = as_number(span, "span", low=1 / MAX_MAGNITUDE, high=MAX_MAGNITUDE)
    offset, eta = 1.0, gamma
    if as_choice(rule, "rule", RULES) == "paper":
        offset, eta = 2.0 * horizon * states * actions, gamma / (21 * horizon**2) / span / span
    if eta * max(horizon * float(mdp.gaps.max()), 1.0) > _MAX_PRICE:
        raise InputError(
            f"gamma is {gamma:g}, at which eta times a gap passes {_MAX_PRICE:g}. Use a smaller "
            "gamma, or rescale the rewards."
        )
    return offset, eta


def gamma_at(shape: tuple[int, int, int], price: float, span: float) -> float:
    """Return the gamma at which the paper's rule has ``eta / offset`` equal to ``price``."""
    horizon, states, actions = shape
    return price * 2 * horizon * states * actions * 21 * (horizon * span) ** 2


def guarantee(
    mdp: TabularMDP, gamma: float, rule: str, span: float
) -> tuple[float | None, tuple[str, ...]]:
    """Return the bound on the DEC, or ``None`` and the reason that it cannot be quoted."""
    if rule != "paper":
        note = 'The tutorial\'s rule has no bound with a constant. Use rule="paper" for one.'
        return None, (note,)
    (horizon, states, actions), amounts = mdp.shape, mdp.payouts.amounts
    if not fits(horizon * float(amounts.max() - amounts.min()), span):  # Only then look closer.
        low, high = mdp.total_range
        if not fits(high - low, span):
            return None, (
                f"The bound needs totals within {span:g} of each other, but an episode can pay "
                f"from {low:g} to {high:g}. Give span={high - low:.15g} to rescale the rule and "
                "its bound.",
            )
    return 95 * horizon**3 * states * actions * span * span / gamma, ()


#: The most actions in a cover before merging, H S A policies of H S each: 1 GB.
MAX_ACTIONS = 10**9

_AGREEMENT = 1e-7


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class PolicyCover(Record, Tabular):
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

    _tables = (FrameLayout("policy", None, ("p", "gaps")),)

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
        """
        drawn = as_decision_rng(rng).choice(len(self.p), p=self.p)
        policy: Ints = self.policies[drawn].astype(np.int64)
        return policy

    def guarantee(
        self, models: MDPClass, gamma: float, reference: ReferenceLike, divergence: str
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
