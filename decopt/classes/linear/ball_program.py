"""The offset DEC of a linear class whose theta lies in a ball."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from decopt.classes.convex.program import default_tolerance, rotated_cones, tighter
from decopt.classes.linear.ball_solver import Ball, Responses, follow_path
from decopt.classes.linear.program import check_cones, check_conic
from decopt.classes.linear.whitening import lengths
from decopt.core.arrays import EPS, Floats, Ints, Mask
from decopt.core.inputs import as_weights
from decopt.core.names import as_names
from decopt.core.program import Adjustable, Rules, Solution
from decopt.numerics import backends
from decopt.numerics.games.program import GameProgram

#: Up to this many decisions, or twice the features, one solve takes them all.
_FEW_DECISIONS = 120
#: Otherwise this many join at once, or as many as the features.
_BATCH = 20
_MAX_ROUNDS = 100
#: A named solver is allowed this share of the rewards' scale as well.
_NAMED_SOLVER_SHARE = 1e-6
#: The numbers in one block of the comparators' responses, and in a result's certificate.
_BLOCK, _MOST_RESIDUALS = 2**20, 2**22


class _Cases(NamedTuple):
    """For each comparator, a bound on the worst case against one ``p``, and its theta."""

    bounds: Floats
    thetas: Floats
    #: What the bounds were computed from, unless that is too large to keep.
    residuals: Floats | None


class BallProgram(Adjustable):
    """``min_p max_b max_theta  (x_b - X'p).theta - gamma sum_i weight_i (o_i.theta - c_i)^2``.

    For any residuals e, and ``w = gamma weight``, the inner maximum is at most::

        sum_i w_i e_i (e_i + 2 c_i) + radius |x_b - X'p - 2 sum_i w_i e_i o_i|

    and that is the upper end. The lower end is the game of some thetas in the ball.
    """

    def __init__(self, ball: Ball, notes: tuple[str, ...], rules: Rules | None = None) -> None:
        self.ball, self._notes, self._rules = ball, notes, rules or Rules()
        size, available = len(ball.features), self._rules.available
        self._usable: Ints = np.arange(size) if available is None else np.flatnonzero(available)
        self._floor = np.zeros(size)
        self._floor[self._usable] = self._rules.floor
        self._scale = 2 * ball.radius * float(lengths(ball.features).max()) or 1.0
        self._members: Floats | None = None

    def under(self, rules: Rules) -> "BallProgram":
        return BallProgram(self.ball, self._notes, rules)

    @np.errstate(all="ignore")
    def solve(
        self,
        *,
        solver: str = "auto",
        tolerance: float | None = None,
        warm: Any = None,
        cutoff: float = -math.inf,
    ) -> Solution:
        """Solve the program. Whoever proposes ``p`` and the thetas, the bracket is recomputed."""
        check_conic(solver)
        found = self._search(tolerance, warm) if solver == "auto" else self._by(solver, tolerance)
        self._members = (found.certificate or {})["members"]
        return found

    def bracket(self, p: ArrayLike, prior: ArrayLike) -> tuple[float, float]:
        """Bracket the DEC by ``p``, and by a prior on the last solve's witness.

        Before any solve, entry b of the prior weighs ``p``'s worst model with b as the best.
        """
        p = as_weights(p, "p", "decision", as_names(None, len(self._floor), "decisions"))
        cases = self._cases(p)
        members = cases.thetas if self._members is None else self._members
        game = GameProgram.from_payoff(self._payoffs(members))
        return game.bracket(p, prior)[0], float(cases.bounds.max())

    def worst_case(self, p: Floats) -> Solution:
        """Bracket the payoff of the worst model against ``p``, which is the one witness."""
        cases = self._cases(p)
        theta, upper = cases.thetas[[cases.bounds.argmax()]], float(cases.bounds.max())
        lower = GameProgram.from_payoff(self._payoffs(theta)).worst_case(p).lower
        tolerance, witness = default_tolerance(upper, self._scale), theta @ self.ball.features.T
        return Solution(lower, upper, p, np.ones(1), tolerance, None, witness, notes=self._notes)

    def to_cvxpy(self) -> Any:
        """State the upper end's program as an SOCP, in units of the rewards' scale.

        Row b of the second constraint's dual is theta_b times its prior, over the radius.
        """
        import cvxpy as cp

        features, feedback, readings, gamma, radius = self.ball
        usable, unit = self._usable, radius / self._scale
        rows, chances = feedback.among(usable)
        check_cones(len(usable), len(rows))
        features, probes = unit * features[usable], unit * feedback.probes[rows]
        p, value = cp.Variable(len(usable), name="p"), cp.Variable(name="value")
        center, rests = cp.Variable(features.shape[1]), cp.Variable(features.shape)
        ones = np.ones((len(usable), 1))
        heights, leads = cp.norm(rests, axis=1), features - ones @ center[None, :]
        others = [center == p @ features, cp.sum(p) == 1, p >= self._rules.floor]
        if gamma and len(rows):
            prices, charges = (cp.Variable((len(usable), len(rows))) for _ in range(2))
            weights, root = cp.Variable(len(rows)), math.sqrt(4 * gamma * self._scale)
            heights += cp.sum(charges, axis=1) + prices @ (readings[rows] / self._scale)
            leads -= prices @ probes
            cones = rotated_cones(prices / root, charges, ones @ weights[None, :])
            others += [weights == p @ chances, cones]
        constraints = [heights <= value, leads == rests, *others]
        return cp.Problem(cp.Minimize(self._scale * value), constraints)

    def _by(self, solver: str, tolerance: float | None) -> Solution:
        problem, usable = self.to_cvxpy(), self._usable
        solved = backends.run(problem, solver)
        shares = problem.var_dict["p"].value - self._rules.floor if solved else None
        p = self._p(usable, backends.to_distribution(shares, len(usable)))
        cases = self._cases(p)
        thetas = cases.thetas
        if solved:
            prior, pulls = (each.dual_value for each in problem.constraints[:2])
            own = self.ball.radius * pulls[prior > 0] / prior[prior > 0, None]
            thetas = np.vstack([thetas, self._inside(np.nan_to_num(own))])
        found = self._solution(p, cases, thetas, tolerance)
        allowed = found.tolerance + _NAMED_SOLVER_SHARE * self._scale
        return found.but(tolerance=tolerance or allowed)

    def _search(self, tolerance: float | None, warm: Floats | None) -> Solution:
        """Follow the path on a working set, which a decision joins if it costs or hurts more."""
        usable, batch = self._usable, max(_BATCH, self.ball.features.shape[1])
        shares = np.ones(len(usable)) if warm is None else warm[usable] + 1e-100
        p = self._p(usable, shares / shares.sum())
        cases = self._cases(p)
        count = batch if len(usable) > max(_FEW_DECISIONS, 2 * batch) else len(usable)
        inside = np.zeros(len(usable), dtype=bool)
        inside[np.argsort(-cases.bounds)[:count]] = inside[np.argsort(-shares)[:count]] = True
        best = self._solution(p, cases, cases.thetas[inside], tolerance)
        for _ in range(_MAX_ROUNDS):
            width, working = best.upper - best.lower, usable[inside]
            if best.closed or not width < math.inf:
                break
            # On the path, a share times its decision's extra cost is about the barrier.
            barrier = width / len(working) / 4
            start = np.maximum(best.p - self._floor, 0.0)[working] + barrier / self._scale
            path = follow_path(self.ball, working, start / start.sum(), self._floor, barrier)
            joining = working[:0]
            for responses in path:
                gap, least = 2 * len(working) * responses.barrier, best.tolerance / 1e3
                cases = self._cases(responses.p, responses.barrier / 10)
                found = self._solution(responses.p, cases, cases.thetas[inside], tolerance)
                best = tighter(best, found).but(tolerance=found.tolerance)
                if best.closed or gap < least or len(joining := self._joining(cases, inside, gap)):
                    break
            if not len(joining):
                break
            inside[joining[:batch]] = True
        return best

    def _joining(self, cases: _Cases, inside: Mask, gap: float) -> Ints:
        """List the decisions that hurt more or cost less, if one does so by more than ``gap``."""
        if inside.all():
            return np.flatnonzero(~inside)
        payoffs = self._payoffs(cases.thetas[inside])[:, self._usable]
        floor = self._rules.floor
        mixed = (1 - self._floor.sum()) * payoffs + floor * payoffs.sum(axis=1, keepdims=True)
        costs = GameProgram.from_payoff(mixed[:, inside]).solve().prior @ mixed
        scores = np.maximum(cases.bounds - cases.bounds[inside].max(), costs[inside].min() - costs)
        return np.argsort(-scores)[: np.count_nonzero(scores > 0) * (scores.max() > gap)]

    def _p(self, chosen: Ints, shares: Floats) -> Floats:
        free = max(1 - self._floor.sum(), 0.0)
        return np.asarray(self._floor + free * np.bincount(chosen, shares, len(self._floor)))

    def _solution(
        self, p: Floats, cases: _Cases, thetas: Floats, tolerance: float | None
    ) -> Solution:
        game = GameProgram.from_payoff(self._payoffs(thetas)[:, self._usable])
        answer = game.under(Rules(floor=self._rules.floor)).solve()
        used, upper = np.flatnonzero(answer.prior), float(cases.bounds.max())
        readings = self.ball.readings[self.ball.feedback.rows]
        certificate = {"members": thetas[used], "readings": readings}
        if cases.residuals is not None:
            certificate["residuals"] = cases.residuals
        tolerance = tolerance or default_tolerance(min(abs(answer.lower), abs(upper)), self._scale)
        ends = answer.lower, upper, p, answer.prior[used], tolerance
        witness = thetas[used] @ self.ball.features.T
        return Solution(*ends, p, witness, notes=self._notes, certificate=certificate)

    @np.errstate(all="ignore")
    def _cases(self, p: Floats, barrier: float | None = None) -> _Cases:
        """Bound the worst case against ``p`` for each comparator, padded for rounding."""
        features, feedback, readings, _, radius = self.ball
        entries = np.flatnonzero(p[feedback.decisions] * self.ball.gamma)
        keeps = len(self._usable) * len(entries) <= _MOST_RESIDUALS
        step = max(features.shape[1], _BLOCK // (len(entries) + features.shape[1]))
        sizes = lengths(features)
        bounds, thetas, kept = [], [], []
        for start in range(0, len(self._usable), step):
            best = self._usable[start : start + step]
            responses = Responses(self.ball, p, best, barrier or 1e-15 * self._scale)
            read, residuals = responses.read, responses.residuals()
            prices, probes = residuals * responses.weights, feedback.probes[read]
            rest = lengths(responses.leads - 2 * prices @ probes)
            bound = np.vecdot(prices, residuals + 2 * readings[read]) + radius * rest
            size = np.vecdot(np.abs(prices), np.abs(residuals) + 2 * np.abs(readings[read]))
            size += radius * (2 * np.abs(prices) @ lengths(probes) + sizes[best] + 3 * p @ sizes)
            bound += (len(entries) + features.shape[1] + np.count_nonzero(p) + 16) * EPS / 2 * size
            bounds.append(np.where(np.isnan(bound), math.inf, bound))
            thetas.append(self._inside(np.nan_to_num(responses.thetas)))
            if keeps:
                kept.append(residuals[:, read.searchsorted(feedback.rows[entries])])
        return _Cases(np.concatenate(bounds), np.vstack(thetas), np.vstack(kept) if kept else None)

    def _inside(self, thetas: Floats) -> Floats:
        limit = self.ball.radius * (1 - (thetas.shape[1] + 8) * EPS)
        return np.asarray(thetas * (limit / np.maximum(lengths(thetas), limit))[:, None])

    def _payoffs(self, thetas: Floats) -> Floats:
        """Return the (thetas, decisions) gaps less gamma times the divergences, rounded down."""
        features, feedback, readings, gamma, _ = self.ball
        rounding = (features.shape[1] + 4) * EPS / 2
        means, errors = thetas @ features.T, rounding * np.abs(thetas) @ np.abs(features).T
        best = (means - errors)[:, self._usable].max(axis=1, keepdims=True)
        gaps = np.maximum(best - (means + errors), 0.0)
        misses = np.abs(thetas @ feedback.probes.T - readings)
        misses += rounding * np.abs(thetas) @ np.abs(feedback.probes).T
        paid = np.array([feedback.totals(row, len(features)) for row in np.square(misses)])
        terms = np.bincount(feedback.decisions).max(initial=0) + 8
        return np.asarray(gaps * (1 - 2 * EPS) - gamma * paid * (1 + terms * EPS))
