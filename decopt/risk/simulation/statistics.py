"""Many outcomes of a decision in one draw, as the sums that the likelihoods depend on."""

from typing import Any

import numpy as np

from decopt.classes.finite.model_class import FiniteClass
from decopt.classes.mdp.policy_table import Trajectories
from decopt.core.arrays import Floats, Ints
from decopt.noise import Exponential, Gaussian, Poisson
from decopt.risk.setting import finite_outcomes

#: Stands for the log of 0.
NEVER = -1e20
#: The most decisions x outcomes that are counted, and the most outcomes that guide a plan.
_MOST_COUNTS, _MOST_FEATURES = 4096, 8


class Statistics:
    """Draws the sums of a table's outcomes. Each array's last axis is that of the runs.

    ``truths`` holds the members' parameters: (decisions, outcomes) chances, or (decisions, 2) means
    and deviations. For MDPs they are positions, and likewise where no sums suffice, so that
    outcomes are drawn one by one.
    """

    def __init__(self, table: FiniteClass, *, needs_totals: bool = False) -> None:
        self.table, own = table, table.distributions
        noise = None if table.contexts else own.noise
        self.kind = "each"
        self.truths: Any = np.arange(len(table.means))
        chances, self._scores = finite_outcomes(table), np.eye(0)
        #: About the largest term that a round adds to a log-likelihood, and so to its rounding.
        self.magnitude = 1.0
        if type(noise) in (Gaussian, Poisson, Exponential):
            means: Any = own.observed_means()[:, :, 0]
            sigma = np.broadcast_to(
                noise.sigma if isinstance(noise, Gaussian) else 1.0, means.shape
            )
            self.kind, self.truths = type(noise).__name__, np.stack([means, sigma], axis=-1)
            # Gaussian sums are taken about a center, lest their squares cancel.
            self._center = means.mean(axis=0)[:, None]
            if self.kind == "Gaussian":
                scaled = (means - self._center.T) / sigma
                scores = [-np.square(scaled) / 2 - np.log(sigma), scaled / sigma]
                scores += [-0.5 / np.square(sigma)] * bool(np.ptp(sigma, axis=0).any())
            else:
                is_count = self.kind == "Poisson"
                scores = [-means, _log(means)] if is_count else [-_log(means), -1 / means]
            self._scores = np.hstack(scores)
            terms = means * np.log1p(means) if self.kind == "Poisson" else scores[0]
            self.magnitude = float(np.abs(terms).max())
        elif (
            chances is not None and chances[0].size <= _MOST_COUNTS and (noise or not needs_totals)
        ):
            self.kind, self.truths = "listed", chances / chances.sum(axis=2, keepdims=True)
            self._scores = _log(chances).transpose(0, 2, 1).reshape(len(chances), -1)
        elif isinstance(own, Trajectories) and not needs_totals:
            initial, joint = own.laws.initial, own.laws.joint
            self.kind = "episodes"
            self._scores = _log(np.vstack([initial, joint.reshape(-1, joint.shape[-1])])).T
        #: The numbers that a run holds.
        self.size = self._scores.shape[1]

    def draw(self, truths: Any, pulls: Ints, rng: "np.random.Generator") -> tuple[Floats, Floats]:
        """Return the sums, and each decision's total. ``truths`` has a row for each run."""
        if self.kind == "each":
            return self._one_by_one(truths, pulls, rng)
        at, runs = np.nonzero(pulls)
        if self.kind == "episodes":
            return self._episodes(truths[runs], at, runs, pulls, rng), np.zeros(pulls.shape)
        count, own = pulls[at, runs], truths[runs, at]
        if self.kind != "listed":
            parts = self._sums(count, own[:, 0], own[:, 1], self._center[at, 0], rng)
        elif own.shape[1] == 2:
            ones = rng.binomial(count, own[:, 1])
            parts = [count - ones, ones, ones]
        else:
            seen = rng.multinomial(count, own)
            parts = [*seen.T, seen @ np.arange(own.shape[1])]
        sums = np.zeros((len(parts), *pulls.shape))
        sums[:, at, runs] = parts
        return sums[:-1].reshape(-1, pulls.shape[1]), sums[-1]

    def logs(self, sums: Floats) -> Floats:
        """Return the members' log-likelihoods."""
        return sums.copy() if self.kind == "each" else self._scores @ sums

    def _sums(self, count: Any, mean: Any, sigma: Any, center: Any, rng: Any) -> list[Any]:
        if self.kind != "Gaussian":
            total = rng.poisson(count * mean) if self.kind == "Poisson" else rng.gamma(count, mean)
            return [count, total, total]
        total = count * (mean - center) + sigma * np.sqrt(count) * rng.standard_normal(len(count))
        parts = [count, total]
        if self._scores.shape[1] > 2 * len(self._center):
            parts.append(total * total / count + rng.gamma((count - 1) / 2, 2 * sigma * sigma))
        return [*parts, total + count * center]

    def _episodes(self, truths: Ints, at: Ints, runs: Ints, pulls: Ints, rng: Any) -> Floats:
        """Count the starts and the moves of all a policy's episodes, a step at a time."""
        own: Any = self.table.distributions
        horizon, states, actions, _, rewards, _ = own.laws.joint.shape
        starts = np.zeros((pulls.shape[1], states))
        moves = np.zeros((pulls.shape[1], horizon, states, actions, states * rewards))
        visits = _shared(pulls[at, runs], own.laws.initial.T[truths], rng)
        np.add.at(starts, runs, visits)
        for step in range(horizon):
            place: Any = step, np.arange(states), own.policies[at, step]
            chances = own.laws.joint[(*place, ..., truths[:, None])]
            seen = _shared(visits, chances.reshape(len(at), states, states * rewards), rng)
            np.add.at(moves, (runs[:, None], *place), seen)
            visits = seen.reshape(len(at), states, states, rewards).sum(axis=(1, 3))
        return np.hstack([starts, moves.reshape(len(starts), -1)]).T

    def _one_by_one(self, truths: Ints, pulls: Ints, rng: Any) -> tuple[Floats, Floats]:
        own = self.table.distributions
        logs, totals = np.zeros((len(own.means), len(truths))), np.zeros(pulls.shape)
        for at, run in np.argwhere(pulls).tolist():
            truth = own.member(int(truths[run]))
            for _ in range(pulls[at, run]):
                outcome = own.sample(truth, at, rng)
                logs[:, run] += np.maximum(own.log_likelihood(at, outcome), NEVER)
                totals[at, run] += outcome if np.isscalar(outcome) else own.reward(at, outcome)
        return logs, totals


def features(table: FiniteClass) -> Floats:
    """Return (models, decisions, k) numbers whose squared distances are about Hellinger's."""
    found = Statistics(table)
    truths, shown = found.truths, table.means[:, :, None] / (2 * (table.scale or 1.0))
    if found.kind == "listed" and truths.shape[2] <= _MOST_FEATURES:
        shown = np.arcsin(np.sqrt(truths[:, :, 1:])) if truths.shape[2] == 2 else np.sqrt(truths)
    elif found.kind == "Gaussian":
        means, sigma = truths[:, :, :1], truths[:, :, 1:]
        shown = means / (2 * sigma.mean(axis=0))
        if np.ptp(sigma, axis=0).any():
            shown = np.concatenate([shown, 0.7 * np.log(sigma)], axis=2)
    elif found.kind in ("Poisson", "Exponential"):
        shown = np.sqrt(truths[:, :, :1]) if found.kind == "Poisson" else _log(truths[:, :, :1]) / 2
    return np.asarray((shown - shown.mean(axis=0)).clip(-1e6, 1e6))


def _shared(counts: Ints, chances: Floats, rng: Any) -> Any:
    return rng.multinomial(counts, chances / np.maximum(chances.sum(-1, keepdims=True), 1e-300))


def _log(values: Floats) -> Floats:
    return np.log(values, out=np.full(values.shape, NEVER), where=values > 0)
