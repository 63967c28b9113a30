"""Exponential weights on a sample of an infinite class, which moves to where the data points."""

import math
import pickle
from collections.abc import Callable
from typing import Any

import numpy as np

from decopt.classes.adapter import divergence_of
from decopt.classes.base import ModelClass
from decopt.classes.finite.model_class import FiniteClass
from decopt.classes.parametric.box import spread
from decopt.core.arrays import LEAST_LOG_WEIGHT, Floats, frozen
from decopt.core.errors import InputError
from decopt.core.inputs import as_count, check_size
from decopt.core.names import Position, position
from decopt.online.estimators.base import Belief, ErrorBound, EstimatorBase, RuledOut
from decopt.online.estimators.noise import estimated_noise, noise_scale
from decopt.online.estimators.sketch import KEPT, Sketch, quadratic_through
from decopt.online.estimators.summary import MeanRewards
from decopt.online.setting import as_discount
from decopt.online.state import State, Stateful, stored_as
from decopt.online.totals import Repeated

MAX_PARTICLES = 100_000
#: A particle is alive while its log-likelihood is within this, plus the parameters, of the best.
_DEPTH = 8.0
#: The share of the particles that never moves, so that no region is lost for good.
_FIXED_SHARE = 0.15
#: The particles are looked at each time that the data has grown by this share.
_PATIENCE = 0.15
_TRIES = 4
#: The most moves with which they catch up on many outcomes at once.
_MOST_MOVES = 40
#: The summed Hellinger error to tune for, for each dimension of the class.
_ERROR = 1.0


@stored_as("ParticleFilter")
class ParticleFilter(EstimatorBase, Stateful):
    """The posterior of a ``ParametricClass`` or a ``PartialMonitoring`` game, on a moving sample.

    The particles start spread over the class. Once the data has all but ruled out half of them,
    those are drawn again among the members that it has not, so the sample narrows as the posterior
    does. Each particle's weight is its likelihood; with no noise, that is a Gaussian one.

    With contexts, no sums hold all the data. A new particle is scored on 128 weighted rounds, and
    a quadratic that is fitted to the old particles adds what those rounds miss.

    Parameters
    ----------
    models
        The class.
    particles
        How many members are weighed.
    divergence
        The divergence that the estimate will be used with.
    sigma
        The noise's scale, for a class with no likelihood. By default it is estimated.
    discount
        Each outcome multiplies the weight of all earlier ones by this.

    Attributes
    ----------
    weights
        The particles' weights.

    Examples
    --------
    >>> from decopt import ParametricClass
    >>> coins = ParametricClass(lambda theta: theta * [1, 0.5], [(0, 1)], noise="bernoulli")
    >>> estimator = ParticleFilter(coins)
    >>> estimator.update(0, 1)
    >>> estimator.predict().round(2)
    array([0.67, 0.33])
    """

    rate, output, takes_repeats = 1.0, "mixture", True
    #: The context that the table was last made for.
    _key: bytes | None

    def __init__(
        self,
        models: ModelClass,
        *,
        particles: int = 800,
        divergence: str | None = None,
        sigma: float | None = None,
        discount: float = 1.0,
    ) -> None:
        if not (isinstance(models, ModelClass) and models.coordinates):
            raise InputError(
                f"models is a {type(models).__name__}; give a ParametricClass or a "
                "PartialMonitoring game. A finite class has ExponentialWeights."
            )
        self.models, self.decision_names = models, models.decision_names
        self.divergence, self.discount = divergence_of(models, divergence), as_discount(discount)
        count = as_count(particles, "particles", low=20, high=MAX_PARTICLES)
        check_size((count, len(self.decision_names)), "The table of particles", 10**7)
        self.prior = frozen(np.full(count, 1 / count))
        self._place(spread(count, models.coordinates))
        blank = models.blank_table() if models.needs_context else self.table
        self.stated_sigma, self.sigma = sigma, noise_scale(blank, sigma)
        noise, self._by_likelihood = blank.noise, blank.has_likelihood
        self._range = (-math.inf, math.inf) if noise is None else noise.mean_range
        self._sketch = Sketch() if models.needs_context else None
        #: Whether an outcome is an episode. MDPs do not mix, so the likeliest is the reference.
        self._episodic = blank.extent().laws is not None
        self.output = "member" if self._episodic else "mixture"
        self._estimates = sigma is None and noise is None and not self._episodic
        #: Under a built-in noise, or square loss, counts and sums are all that matters.
        self._summed = noise is None or noise.saved is not None or not self._by_likelihood
        self._summed &= not self._episodic
        shape = _shown(blank).shape[1:]
        self._counts, self._sums = (
            np.zeros(shape[0]),
            np.zeros(shape[:1] if self._sketch else shape),
        )
        self._seen: dict[tuple[int, float], float] = {}
        #: The least and the largest outcome, and the squares around each decision's average.
        self._spread = np.array([math.inf, -math.inf, 0.0])
        self._updates, self._due = 0, 1
        self._weigh(np.zeros(count))

    @property
    def table(self) -> FiniteClass:
        """The particles as a ``FiniteClass``."""
        return self.table_at(None)

    def table_at(self, context: Any) -> FiniteClass:
        """Return that table at a context, for a class that takes one."""
        models, key = self.models, b""
        if context is not None:
            at = models.at_context(context)
            models, key = at.models, pickle.dumps(at.context)
        if key != self._key:
            self._table: FiniteClass = models.table_at(self._shares)
            self._key, self._means = key, _shown(self._table)
        return self._table

    def predict(self, context: Any = None) -> Floats:
        """Return the posterior mean of what each decision shows: a number, or a row of chances."""
        self.table_at(context)
        flat = self._means.reshape(len(self.weights), -1)
        means: Floats = np.clip(self.weights @ flat, *self._range)
        return means.reshape(self._means.shape[1:])

    def belief(self, context: Any, delta: float | None) -> Belief:
        if self._episodic:
            likeliest = Position(self.weights.argmax())
            return Belief(likeliest, None, self.log_weights, self.table_at(context))
        return Belief(self.predict(context), None, self.log_weights, self._table)

    def mean_rewards(self, context: Any, blind: bool) -> MeanRewards | None:
        if context is None and self.models.needs_context:
            return None
        return MeanRewards.of_members(self.table_at(context).means, self.log_weights)

    def update(self, decision: Any, outcome: Any, context: Any = None) -> None:
        """Reweigh the particles by one outcome, and move them if that is due."""
        table = self.table_at(context)
        if self._episodic:  # The visits say all, whichever policy made them.
            at, outcome = 0, self.models.visits(decision, outcome)
        else:
            at = position(decision, self.decision_names, "decision")
            outcome = self.models.signal(at, outcome)
        losses = self.discount * self._losses + self._loss(table, at, outcome)
        if not losses.item(losses.argmin()) < math.inf:
            raise (RuledOut if self._by_likelihood else InputError)(
                f"outcome is {'an episode' if self._episodic else repr(outcome)}, which every "
                "particle rules out, given the outcomes so far. "
                "It was not used. Check it, or give every outcome some chance."
            )
        self._tally(at, outcome)
        if self._sketch:
            round = int(at), float(outcome), self._checked(context)
            self._sketch.add(round, self.discount, self._updates)
        self._weigh(losses)
        if self._updates >= self._due:
            self._due = self._updates + math.ceil(_PATIENCE * self._counts.sum())
            self._move()

    def update_again(self, rows: list[Repeated]) -> None:
        for decision, outcome, count in rows:
            self._tally(decision, outcome, count)
        self._weigh(self._losses_of(self.table))
        for move in range(_MOST_MOVES):
            shares = self._shares
            self._move(move)
            if self._shares is shares:
                break

    def guarantee(self, delta: float) -> ErrorBound:
        why = "Steps against particles are not proved for the whole class, so there is no bound."
        return ErrorBound(obstacle=why)

    def typical_error(self, rounds: int) -> float:
        """Return the summed divergence to tune gamma for, whatever the length of the run."""
        unit = 4 * self.sigma**2 if self.divergence == "squared" else 1.0
        return unit * _ERROR * (self.models.coordinates if self._sketch else self.models.dimension)

    def options(self) -> dict[str, Any]:
        own = {"particles": len(self.prior), "sigma": self.stated_sigma, "discount": self.discount}
        return {"models": self.models, "divergence": self.divergence} | own

    def state(self) -> dict[str, Any]:
        seen = [[*key, weight] for key, weight in self._seen.items()]
        arrays = {"shares": self._shares, "losses": self._losses, "spread": self._spread}
        sums: dict[str, Any] = {
            "counts": self._counts,
            "sums": self._sums,
            "seen": np.reshape(seen, -1),
        }
        sums |= {"sketch": self._sketch.state()} if self._sketch else {}
        return arrays | sums | {"updates": self._updates, "due": self._due}

    def restore(self, state: State) -> None:
        shares = state.array("shares", like=self._shares)
        if not 0 <= shares.min() <= shares.max() <= 1:
            raise InputError("The state's shares lie outside the unit cube.")
        self._counts = state.array("counts", like=self._counts)
        self._sums = state.array("sums", like=self._sums)
        self._spread = state.array("spread", like=self._spread)
        seen = np.reshape(state.value("seen", (list, np.ndarray)), (-1, 3)).tolist()
        self._seen = {(int(at), outcome): weight for at, outcome, weight in seen}
        self._updates, self._due = state.count("updates"), state.count("due")
        if self._sketch:
            self._sketch.restore(state.part("sketch"), self._checked)
        self._place(shares)
        self._weigh(state.array("losses", like=self._losses))

    def _place(self, shares: Floats) -> None:
        self._shares, self._key = shares, None

    def _checked(self, context: Any) -> Any:
        return self.models.at_context(context).context

    def _loss(self, table: FiniteClass, at: int, outcome: Any) -> Floats:
        if self._episodic:
            laws = table.extent().laws
            return np.asarray(-sum(laws.log_chances(*visit) for visit in outcome))
        if self._by_likelihood:
            return -table.distributions.log_likelihood(at, outcome)
        return table.distributions.square_loss(at, outcome)

    def _tally(self, at: int, outcome: Any, times: int = 1) -> None:
        self._updates += times
        if self.discount < 1:
            self._counts *= self.discount
            self._sums *= self.discount
            self._spread[2] *= self.discount
        if not (self._summed or self._sketch):
            # An outcome's weight is stored as of round 0, under a log so that it cannot overflow.
            age = -self._updates * math.log(self.discount)
            for key in outcome if self._episodic else [(at, float(outcome))]:
                self._seen[key] = np.logaddexp(self._seen.get(key, -math.inf), age)
        count = self._counts.item(at)
        if self._estimates:
            least, most, squares = self._spread.tolist()
            error = count and outcome - self._sums.item(at) / count
            squares += error**2 * count * times / (count + times)
            self._spread[:] = min(least, outcome), max(most, outcome), squares
        self._counts[at] = count + times
        if self._episodic:
            return
        if self._sums.ndim == 1:
            self._sums[at] += times * outcome
        else:
            self._sums[at, int(outcome)] += times

    def _weigh(self, losses: Floats) -> None:
        least = losses.item(losses.argmin())
        if self._estimates and self._updates:
            low, high, _ = self._spread.tolist()
            self.sigma = estimated_noise(least, self._counts.sum() - 1, high - low)
        self._losses = losses
        logs = np.maximum((least - losses) / self._temperature, LEAST_LOG_WEIGHT)
        weights = np.exp(logs)
        #: The log of each weight over the largest.
        self.log_weights: Floats = frozen(logs)
        self.weights: Floats = frozen(weights / np.add.reduce(weights))

    @property
    def _temperature(self) -> float:
        return 1.0 if self._by_likelihood else 2 * self.sigma * self.sigma

    def _scorer(self) -> tuple[Floats, Callable[[Floats], Floats]]:
        """Return the particles' losses, and a function that scores other points as they are."""
        if (sketch := self._sketch) is None:
            return self._losses_of(self.table), lambda it: self._losses_of(self.models.table_at(it))

        def sketched(shares: Floats) -> Floats:
            losses = [
                self._loss(self.models.given(context).table_at(shares), at, outcome)
                for at, outcome, context in sketch.rounds
            ]
            return sketch.weights @ np.array(losses)

        if self._updates <= KEPT:
            return self._losses.copy(), sketched
        near = np.flatnonzero((self._losses <= np.median(self._losses)) & (self._losses < math.inf))
        missed = self._losses[near] - sketched(self._shares[near])
        rest = quadratic_through(self._shares[near], np.nan_to_num(missed, neginf=0.0))
        return self._losses.copy(), lambda shares: sketched(shares) + rest(shares)

    def _losses_of(self, table: FiniteClass) -> Floats:
        """Score other members on all the data so far. Log losses may share any constant."""
        if not self._summed:
            age, losses = self._updates * math.log(self.discount), np.zeros(len(table.means))
            for (at, outcome), weight in self._seen.items():
                seen = [(at, outcome)] if self._episodic else outcome
                losses += max(math.exp(weight + age), 1e-300) * self._loss(table, at, seen)
            return losses
        played = np.flatnonzero(self._counts > 1e-300)
        averages = self._means[0].copy()
        averages[played] = np.clip((self._sums[played].T / self._counts[played]).T, *self._range)
        # In an exponential family, n outcomes cost n times the KL from their average.
        apart = table.divergences(
            averages, "kl" if self._by_likelihood else "squared", reverse=True
        )
        return np.asarray(apart[:, played] @ self._counts[played] + self._spread[2])

    def _move(self, again: int = 0) -> None:
        """Redraw the dead particles near the living, if half are dead."""
        count, size = self._shares.shape
        depth, fixed = _DEPTH + size, int(_FIXED_SHARE * count)
        if 2 * np.count_nonzero(self.log_weights[fixed:] > -depth) > count - fixed:
            return
        rng, shares = np.random.default_rng(self._updates + again), self._shares.copy()
        losses, score = self._scorer()
        for _ in range(_TRIES):
            # After much data at once, the best few stand in for the living.
            level = max(losses.min() + depth * self._temperature, np.sort(losses)[count // 20])
            living = shares[(losses <= level) & (losses < math.inf)]
            dead = fixed + np.flatnonzero(~(losses[fixed:] <= level) | np.isinf(losses[fixed:]))
            if 8 * len(dead) < count:
                break
            # The difference of two living particles has the shape of the region that they fill.
            start, first, second = living[rng.integers(len(living), size=(3, len(dead)))]
            steps = (first - second) * rng.uniform(0.1, 1.5, (len(dead), 1)) / math.sqrt(size)
            tried = 1 - np.abs(1 - np.abs(start + steps + _jitter(rng, living, len(dead))) % 2)
            found = score(tried)
            better = found < losses[dead]
            shares[dead[better]], losses[dead[better]] = tried[better], found[better]
        self._place(shares)
        self._weigh(losses)
        if np.count_nonzero(self.log_weights > -depth) < count // 20:
            self._due = self._updates + 1


def _jitter(rng: "np.random.Generator", living: Floats, count: int) -> Floats:
    """Keep the particles from collapsing onto a point or a line."""
    return np.asarray(rng.standard_normal((count, living.shape[1])) * (0.02 * living.std(0) + 1e-9))


def _shown(table: FiniteClass) -> Floats:
    """Return what each member shows at each decision: a mean, or a row of chances."""
    means = table.distributions.observed_means()
    return means if len(table.distributions.reference_layout) > 1 else means[:, :, 0]
