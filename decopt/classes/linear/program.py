"""The offset DEC of a linear class."""

import math
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from decopt.classes.linear.search import Bounds, guess_among, search
from decopt.classes.linear.whitening import Frame, Readings, squares, whiten
from decopt.core.arrays import EPS, Floats, Mask, frozen
from decopt.core.errors import InputError
from decopt.core.inputs import as_weights
from decopt.core.names import Names
from decopt.core.program import Adjustable, Rules, Solution, Solvable
from decopt.numerics import backends

#: The program has one cone for each decision and probe.
MAX_CONES = 250_000


class ConeStatement:
    """The program in units that a guess at ``p`` supplies, so that every variable is near 1.

    ``|y|^2 in V(p)^-1`` is the least ``sum_i w_i^2 / weight_i`` over the ways to write ``y`` as
    ``sum_i w_i probe_i``, and each term of that sum is a rotated cone. Stated without the units,
    the program defeats general solvers once gamma is large.
    """

    def __init__(self, guess: Bounds) -> None:
        import cvxpy as cp

        size, probes = len(guess.p), len(guess.probes)
        feedback, gaps = guess.feedback, guess.gaps
        self.guess = guess
        #: The value is ``unit * level``, and ``p`` is ``guess.p * shares``.
        self.unit = float(guess.worst_cases().max())
        if not 0 < self.unit < np.inf:
            raise InputError(
                "The cone program's coefficients are beyond floating point. Bring gamma, the "
                "features and the observations nearer to one scale."
            )
        self.level, self.shares = cp.Variable(name="level"), cp.Variable(size, nonneg=True)
        self._rows = np.sqrt(self.unit + np.maximum(gaps, squares(guess.features)))

        seen = np.zeros((probes, size))
        np.add.at(seen, (feedback.rows, feedback.decisions), feedback.chances)
        # These three have variables of their own, or each cone would repeat all of p.
        weights, centre, regret = (
            cp.Variable(probes),
            cp.Variable(len(guess.transform)),
            cp.Variable(),
        )
        parts, terms = cp.Variable((size, probes)), cp.Variable((size, probes))
        tiled = np.ones((size, 1)) @ weights[None, :]
        targets = guess.features / self._rows[:, None] - (1 / self._rows)[:, None] @ centre[None, :]
        right_side = gaps + self.unit * (self.level - regret)
        sides = [cp.vec(side, order="C") for side in (terms + tiled, 2 * parts, terms - tiled)]
        self.constraints = [
            cp.sum(terms, axis=1) <= cp.multiply(self._rows**-2, right_side),
            targets - parts @ (np.sqrt(guess.weights)[:, None] * guess.probes) == 0,
            cp.SOC(sides[0], cp.vstack(sides[1:])),
            weights == (seen * guess.p / guess.weights[:, None]) @ self.shares,
            centre == (guess.p * guess.features.T) @ self.shares,
            regret == (guess.p * gaps / self.unit) @ self.shares,
            guess.p @ self.shares == 1,
        ]

    def in_reward_units(self, gamma: float) -> Any:
        """Return the problem whose value is the DEC, with a variable named ``p``."""
        import cvxpy as cp

        p = cp.Variable(len(self.guess.p), name="p")
        link = p == cp.multiply(self.guess.p, self.shares)
        objective = cp.Minimize(self.unit / (4 * gamma) * self.level)
        return cp.Problem(objective, [*self.constraints, link])

    def propose(self, solver: str) -> tuple[Floats, Floats, Floats] | None:
        """Run a named solver. Return its ``p``, its prior, and the shifts that its duals give."""
        import cvxpy as cp

        if not backends.run(cp.Problem(cp.Minimize(self.level), self.constraints), solver):
            return None
        size = len(self.guess.p)
        # A solver's zero may be a decision that alone keeps V(p) invertible.
        p = backends.to_distribution(self.guess.p * np.maximum(self.shares.value, 1e-10), size)
        prices = np.maximum(self.constraints[0].dual_value, 0.0)
        scales = np.divide(self._rows, 2 * prices, out=np.zeros(size), where=prices > 0)
        shifts = scales[:, None] * self.constraints[1].dual_value
        return p, backends.to_distribution(prices / self._rows**2, size), shifts


def check_cones(decisions: int, probes: int) -> None:
    """Refuse a cone program that no general solver would finish."""
    if decisions * probes > MAX_CONES:
        raise InputError(
            f"The cone program would have {decisions:,} x {probes:,} cones, one for each decision "
            f'and observed row; the limit is {MAX_CONES:,}. Use solver="auto", which needs none.'
        )


def check_conic(solver: str) -> None:
    """Refuse the one named solver that takes no cones."""
    if solver == "highs":
        raise InputError(
            'solver is "highs", but a linear class gives a cone program and not an LP. '
            'Choose "auto", "clarabel", "scs" or "ecos".'
        )


#: The default tolerance is this share of the value, plus the next of the reference's largest gap.
_VALUE_SHARE = 1e-6
_GAP_SHARE = 1e-12
#: A named solver is allowed this share of the largest gap as well.
_NAMED_SOLVER_SHARE = 1e-6
#: Newton's method aims at this share of the tolerance, which leaves the rest for the padding.
_TARGET_SHARE = 0.2
_MAX_RESCALINGS = 3
_MOST_WITNESSES = 2_000


class LinearStructure(NamedTuple):
    """What a linear program needs of its class, whatever gamma and the reference are."""

    features: Floats
    feedback: Readings
    frame: Frame
    decision_names: Names
    notes: tuple[str, ...]

    def among(self, available: Mask) -> "LinearStructure":
        """Keep some decisions, and what they observe."""
        probes, decisions, rows, chances = self.feedback
        kept = available[decisions]
        read, rows = np.unique(rows[kept], return_inverse=True)
        features, probes = self.features[available], probes[read]
        feedback = Readings(probes, available.cumsum()[decisions[kept]] - 1, rows, chances[kept])
        names = tuple(compress(self.decision_names, available))
        with np.errstate(all="ignore"):
            return LinearStructure(features, feedback, whiten(features, probes), names, self.notes)


class LinearDecProgram(Adjustable):
    """``min_p max_b  r(b) - p.r + |x_b - X'p|^2 in V(p)^-1, over 4 gamma``.

    Entry b of a prior weighs the model that hurts ``p`` most if decision b is the best:
    ``theta_R + V(p)^-1 (x_b - X'p) / (2 gamma)``. Past 2,000 decisions, a solution keeps only the
    models that have weight, so that its witness does not grow as the square of the decisions.
    """

    def __init__(
        self, structure: LinearStructure, gamma: float, reference: Floats, floor: float = 0.0
    ) -> None:
        self.structure, self.gamma, self.reference = structure, gamma, reference
        self._floor = floor
        self.gaps = reference.max() - reference
        self._scaled_gaps = 4 * gamma * self.gaps

    def under(self, rules: Rules) -> Solvable:
        if rules.available is None:
            return LinearDecProgram(self.structure, self.gamma, self.reference, rules.floor)
        structure = self.structure.among(rules.available)
        part = LinearDecProgram(structure, self.gamma, self.reference[rules.available], rules.floor)
        return _Among(self, part, rules.available)

    # Overflow and its kin end as an open bracket, which the caller reports.
    @np.errstate(all="ignore")
    def solve(
        self,
        *,
        solver: str = "auto",
        tolerance: float | None = None,
        warm: Any = None,
        cutoff: float = -math.inf,
    ) -> Solution:
        """Solve the program. Whoever proposes ``p`` and the prior, the bracket is recomputed."""
        check_conic(solver)
        frame, feedback = self.structure.frame, self.structure.feedback
        greedy = np.full(len(self.gaps), self._floor)
        greedy[self.gaps.argmin()] += max(1 - greedy.sum(), 0.0)
        if settled := self._settled(frame, greedy):
            return settled
        if solver != "auto":
            if self._floor:
                raise InputError('floor needs solver="auto" on a linear class with no radius.')
            return self._solve_cones(solver, tolerance)

        scale = 4 * self.gamma
        floor = _GAP_SHARE * float(self._scaled_gaps.max())

        def target(value: float) -> float:
            default = _VALUE_SHARE * abs(value) + floor
            return _TARGET_SHARE * (default if tolerance is None else scale * tolerance)

        if warm is not None and len(warm[0]) != len(self.gaps):
            warm = None
        p, prior = search(frame, feedback, self._scaled_gaps, target, warm, self._floor)
        bounds = self._bounds(frame, p)
        solution = self._solution(bounds, prior, bounds, bounds.features)
        return solution.but(tolerance=tolerance or solution.tolerance, warm=(p, prior))

    @np.errstate(all="ignore")
    def bracket(self, p: ArrayLike, prior: ArrayLike) -> tuple[float, float]:
        """Return the prior's least payoff and ``p``'s worst case, padded outward for rounding."""
        names = self.structure.decision_names
        p = as_weights(p, "p", "decision", names)
        if settled := self._settled(self.structure.frame, p):
            return (0.0 if settled.upper < math.inf else math.inf), settled.upper
        prior = as_weights(prior, "prior", "decision", names)
        frame = self._frame_of(p)
        if frame.hidden is not None:
            return 0.0, math.inf  # The reference is a member, and no gap is negative.
        bounds = self._bounds(frame, p)
        return self._ends(bounds.costs(prior, bounds.features).min(), bounds.worst_cases().max())

    @np.errstate(all="ignore")
    def worst_case(self, p: Floats) -> Solution:
        """Bracket the payoff of the worst model against ``p``, which is the one witness."""
        frame = self._frame_of(p)
        if settled := self._settled(frame, p):
            return settled
        bounds = self._bounds(frame, p)
        worst = bounds.worst_cases()
        best = int(worst.argmax())
        costs = bounds.costs(1.0 * (np.arange(len(p)) == best), bounds.features)[p > 0]
        rounding = (len(costs) + 2) * EPS * np.abs(costs)
        lower, upper = self._ends(float(p[p > 0] @ (costs - rounding)), worst[best])
        witness = self._witness(bounds, bounds.features[best : best + 1])
        tolerance, notes = self._default_tolerance(upper), self.structure.notes
        return Solution(lower, upper, p, np.ones(1), tolerance, witness=witness, notes=notes)

    @np.errstate(all="ignore")
    def variances(self, p: Floats) -> Floats:
        """Bound each ``|x_b - X'p|^2 in V(p)^-1``, which scores p at any reference and gamma."""
        frame = self._frame_of(p)
        if frame.hidden is not None or not frame.probes.shape[1]:
            return np.full(len(p), 0.0 if frame.hidden is None else math.inf)
        return Bounds(frame, self.structure.feedback, np.zeros(len(p)), p).worst_cases()

    def to_cvxpy(self) -> Any:
        """State the program as an SOCP, whitened and scaled so that general solvers can bear it."""
        import cvxpy as cp

        size = len(self.gaps)
        settled = self._settled(self.structure.frame, np.full(size, 1 / size))
        if settled is None:
            return ConeStatement(self._guess()).in_reward_units(self.gamma)
        if settled.upper == math.inf:
            raise InputError(f"There is no program to state. {settled.notes[-1]}")
        p = cp.Variable(size, nonneg=True, name="p")
        return cp.Problem(cp.Minimize(self.gaps @ p), [cp.sum(p) == 1])

    def _solve_cones(self, solver: str, tolerance: float | None) -> Solution:
        guess = self._guess()
        attempts = [self._solution(guess, guess.p, guess, guess.features)]
        for _ in range(_MAX_RESCALINGS):
            proposal = ConeStatement(guess).propose(solver)
            if proposal is not None:
                p, prior, shifts = proposal
                bounds = self._bounds(guess.frame, p)
                attempts.append(self._solution(bounds, prior, guess, shifts))
            best = min(attempts, key=lambda attempt: attempt.upper - attempt.lower)
            allowance = _NAMED_SOLVER_SHARE * float(self.gaps.max())
            best = best.but(tolerance=tolerance or best.tolerance + allowance)
            if best.closed or proposal is None:
                break
            # The solver's own answer is a better guess at the units.
            guess = self._bounds(guess.frame, 0.99 * p + 0.01 * guess.p)
        return best

    def _guess(self) -> Bounds:
        """Return the class at a first guess of ``p``, which gives the cone program its units."""
        frame, feedback = self.structure.frame, self.structure.feedback
        check_cones(len(self.gaps), len(frame.probes))
        everyone = np.arange(len(self.gaps))
        return self._bounds(frame, guess_among(frame, feedback, self._scaled_gaps, everyone).p)

    def _bounds(self, frame: Frame, p: Floats) -> Bounds:
        return Bounds(frame, self.structure.feedback, self._scaled_gaps, p)

    def _frame_of(self, p: Floats) -> Frame:
        """Return a frame of the directions that ``p`` observes."""
        feedback = self.structure.feedback
        seen = feedback.weights(p) > 0
        if seen.all():
            return self.structure.frame
        return whiten(self.structure.features, feedback.probes, np.flatnonzero(seen))

    def _solution(self, played: Bounds, prior: Floats, shifted: Bounds, shifts: Floats) -> Solution:
        """Bracket the ``p`` of ``played``, and a prior on shifts in the frame of ``shifted``."""
        costs = shifted.costs(prior, shifts)
        least = costs.min()
        if self._floor:
            least += self._floor * (costs - least).sum() * (1 - (len(costs) + 4) * EPS)
        lower, upper = self._ends(least, played.worst_cases().max())
        if len(prior) > _MOST_WITNESSES:
            prior, shifts = prior[prior > 0], shifts[prior > 0]
        moves = shifts @ shifted.transform.T / (2 * self.gamma)
        return Solution(
            *(lower, upper, played.p, prior, self._default_tolerance(upper)),
            witness=self._witness(shifted, shifts),
            notes=self.structure.notes,
            certificate={"basis": shifted.frame.basis, "shifts": moves},
        )

    def _ends(self, lower: float, upper: float) -> tuple[float, float]:
        """Bring a bracket to the rewards' units. An end that overflowed says nothing."""
        lower, upper = float(lower / (4 * self.gamma)), float(upper / (4 * self.gamma))
        return (
            lower - 2 * EPS * abs(lower) if math.isfinite(lower) else 0.0,
            upper + 2 * EPS * abs(upper) if math.isfinite(upper) else math.inf,
        )

    def _default_tolerance(self, value: float) -> float:
        return _VALUE_SHARE * abs(value) + _GAP_SHARE * float(self.gaps.max())

    def _witness(self, bounds: Bounds, shifts: Floats) -> Floats:
        means = bounds.means(shifts / (2 * self.gamma))
        means += self.reference
        return frozen(means)

    def _settled(self, frame: Frame, p: Floats) -> Solution | None:
        """Return ``p``'s worst case where it takes no solve: it is infinite, or nothing varies."""
        features, notes = self.structure.features, self.structure.notes
        if frame.hidden is not None:
            return self._infinite(p, frame.hidden, self._unrevealed(frame))
        if not frame.probes.shape[1] or (features == features[0]).all():
            regret = float(p @ self.gaps)
            rounding = (len(p) + 2) * EPS * regret
            ends, witness = (regret - rounding, regret + rounding), self.reference[None, :]
            return Solution(
                *ends, p, np.ones(1), self._default_tolerance(regret), None, witness, notes=notes
            )
        if self.gamma == 0:
            note = (
                "Infinite: at gamma 0 information is free, and a linear class has no largest gap."
            )
            return self._infinite(p, features[:, np.ptp(features, axis=0).argmax()], note)
        return None

    def _infinite(self, p: Floats, direction: Floats, note: str) -> Solution:
        """Give as witnesses two models that pay no price, however far apart they are drawn."""
        step = direction / np.ptp(direction) * (1 + 2 * self.gaps.max())
        witness = frozen(self.reference + np.array([step, -step]))
        notes = (*self.structure.notes, note)
        return Solution(math.inf, math.inf, p, np.full(2, 0.5), 0.0, None, witness, notes=notes)

    def _unrevealed(self, frame: Frame) -> str:
        """Name the decision that the hidden direction moves most, and a typical one."""
        means, names = np.asarray(frame.hidden), self.structure.decision_names
        typical = int(np.argsort(np.abs(means), kind="stable")[(len(means) - 1) // 2])
        odd = int(np.abs(means - means[typical]).argmax())
        played = "" if self.structure.frame.hidden is not None else " that p plays"
        return (
            f'Infinite: no decision{played} reveals how the reward of "{names[odd]}" compares '
            f'with that of "{names[typical]}".'
        )


class _Among(NamedTuple):
    """Solves the program of the available decisions, and answers for them all."""

    whole: LinearDecProgram
    part: LinearDecProgram
    available: Mask

    def solve(
        self, *, solver: str = "auto", tolerance: float | None = None, warm: Any = None
    ) -> Solution:
        found = self.part.solve(solver=solver, tolerance=tolerance, warm=warm)
        p = np.zeros(len(self.available))
        p[self.available] = found.p
        witness = np.tile(self.whole.reference, (len(found.prior), 1))
        if found.certificate is not None:
            moves = found.certificate["shifts"] @ found.certificate["basis"].T
            witness += moves @ self.whole.structure.features.T
        witness[:, self.available] = found.witness
        return found.but(p=p, witness=witness)
