"""How the test of fit reads the outcomes and searches the models, for each form of ``Extent``."""

import math
from typing import Any

import numpy as np

from decopt.classes.base import Extent, ModelClass, Table
from decopt.classes.finite.distributions import SeparateRewards
from decopt.classes.mdp.inputs import as_episode
from decopt.classes.mdp.policy_table import final_state
from decopt.classes.mdp.trajectories import Laws
from decopt.core.arrays import Floats, Ints
from decopt.core.errors import InputError
from decopt.core.inputs import as_count
from decopt.noise import Binomial, Exponential, Poisson
from decopt.noise.categorical import Lotteries
from decopt.noise.gaussian import Gaussians
from decopt.online.estimators.feedback import Feedback, as_readings
from decopt.online.estimators.least_squares import Posterior
from decopt.online.fit import evidence
from decopt.online.fit.evidence import Evidence, Frequencies, Nearest, Rates
from decopt.online.fit.misfit import SIDE_LIMIT, Misfit, Tally, scattered
from decopt.online.state import State


def misfit_of(models: ModelClass, sigma: float | None, changing: bool = False) -> Misfit | None:
    """Return a class's test, unless every mean fits it or its models are hidden.

    ``sigma`` is a scale that the user gave the noise. If ``changing``, each round may have its own
    member, and the outcomes are finitely many.
    """
    extent = models.extent()
    if extent.laws is not None:
        return _Episodes(extent.laws, changing or extent.mixes)
    if extent.table is not None:
        return _Members(models, extent, sigma, changing and extent.box is None)
    if extent.inequalities is not None:
        return _Polytope(models, extent.inequalities, sigma)
    return None if extent.radius is None else _Linear(models, extent.radius, sigma)


class _Members(Misfit):
    """A table's members, their mixtures, or a box whose noise is read off the table."""

    def __init__(
        self, models: ModelClass, extent: Extent, sigma: float | None, changing: bool
    ) -> None:
        members: Table = extent.table
        self._names, self._contexts = members.decision_names, members.contexts
        # What the members show, with a column for each cell.
        shown = members.distributions if members.contexts is None else members.contexts.by_cell
        self._shown = shown = shown.shown if isinstance(shown, SeparateRewards) else shown
        self._mixes, self._box, self._changing = extent.mixes, extent.box, changing
        self._signal = models.signal
        self.hands_over = models.sees_rewards and not changing
        #: The contexts that were drawn after the policy was chosen.
        self._drawn = Tally(len(self._contexts.context_probabilities) if self._contexts else 1)
        self._start: Any = None
        self._trials, self._read = int(shown.is_binary), shown.reward
        self._means = shown.means[:, :, None]
        scale: Any = shown.sigma if isinstance(shown, Gaussians) else shown.scale
        if isinstance(shown, Lotteries):
            self._means, self._trials = shown.probabilities, 0
        elif self._mixes and not (self._trials or changing):  # Mixtures leave the noise's family.
            self._read = models.reward
            scale = shown.scale and math.hypot(shown.scale, shown.largest_squared_error**0.5 / 2)
        elif isinstance(shown.noise, Binomial):
            self._trials = shown.noise.trials
        elif changing and not self._trials:
            self._means = np.asarray(shown.outcome_probabilities())
        super().__init__(shown.means.shape[1], sigma or scale, self._means.shape[2])
        self.by_decision = self._contexts is None and self.tally.symbols == 1

    def state(self) -> dict[str, Any]:
        return super().state() | {"drawn": self._drawn.state()}

    def restore(self, state: State) -> None:
        super().restore(state)
        self._drawn.restore(state.part("drawn"), 1)

    def unrelated(self, context: Any) -> Posterior | None:
        if (contexts := self._contexts) is None:
            return super().unrelated(context)
        means, deviations = self._cell_means()
        if context is not None:
            columns = contexts.columns_at(context)
            return Posterior(means[columns], deviations[columns])
        # The stated chances of the contexts may be what is wrong, so they count as one draw.
        chances = contexts.context_probabilities + self._drawn.table()[1][0].sum(axis=0)
        taken = contexts.policies[..., None] == np.arange(contexts.actions)
        shares = (taken * (chances / chances.sum())[:, None]).reshape(len(taken), -1)
        return Posterior(shares @ means, shares * deviations)

    def _rewards(self, cells: Ints, table: Floats) -> tuple[Floats, float]:
        if self.tally.symbols == 1:
            return super()._rewards(cells, table)
        hits, paid = table[0], np.zeros(table.shape[1:])
        for row, symbol in np.argwhere(hits).tolist():
            paid[row, symbol] = self._shown.reward(int(cells[row]), symbol)
        counts = hits.sum(axis=1)
        averages = np.vecdot(hits / counts[:, None], paid)
        squares = np.vecdot(hits, (paid - averages[:, None]) ** 2)
        return np.array([counts, averages, squares]), float(np.ptp(paid[hits > 0]))

    def _count(self, decision: Any, outcome: Any, context: Any) -> None:
        if (contexts := self._contexts) is not None:
            if context is None:
                contexts.reward(decision, outcome)  # This checks the pair.
                context, outcome = int(outcome[0]), outcome[1]
                decision = int(contexts.policies[decision, context])
                self._drawn.add(context)
            decision += contexts.columns_at(context).start
        elif context is not None:  # The class says nothing of a regression's contexts.
            return
        outcome = self._signal(decision, outcome)
        if (symbols := self.tally.symbols) == 1:
            self.tally.add(decision, self._read(decision, outcome))
        else:
            symbol = as_count(outcome, "outcome", low=0, high=symbols - 1)
            self.tally.add(decision * symbols + symbol)

    def _name(self, cell: int) -> str:
        if self._contexts is None:
            return str(self._names[cell])
        context, action = divmod(cell, self._contexts.actions)
        return f"action {action} at context {context}"

    def _evidence(self, cells: Ints, table: Floats) -> Evidence | None:
        counts, averages, _ = table
        if trials := self._trials:
            wins = np.rint(counts * averages)
            return Frequencies(np.hstack([counts * trials - wins, wins]), trials)
        if self._means.shape[2] > 1 or isinstance(self._shown, Lotteries):
            return Frequencies(counts)
        if isinstance(noise := self._shown.noise, (Poisson, Exponential)) and not self._mixes:
            return Rates(noise, counts, averages, self._means[:, cells].mean(axis=0))
        return super()._evidence(cells, table)

    def _nearest(self, seen: Any, cells: Ints, limit: float) -> Nearest:
        if self._box is not None:
            found = evidence.in_box(seen, cells, self._box, limit, self._start)
            self._start = found.start
            return found
        if self._start is not None:  # The member that fitted last time seldom stops fitting.
            means = seen.columns(self._means[self._start, cells])
            if (total := float(seen.total(means).max())) <= limit:
                return Nearest(total, means)
        means = seen.columns(self._means[:, cells])
        if self._changing:
            return evidence.among_sequences(seen, means, self.cells)
        if self._mixes:
            return evidence.in_hull(seen, means, limit)
        found = evidence.among_members(seen, means)
        self._start = found.start
        return found

    def _verdict(self, limit: float) -> str | None:
        if self._contexts is not None and self._drawn.sums:
            seen = Frequencies(self._drawn.table()[1][0])
            if seen.total(chances := self._contexts.context_probabilities[None]) > SIDE_LIMIT:
                at, self._guessed = seen.terms(chances).argmax(), False
                return (
                    f"Context {at} has come with frequency {seen.averages[0, at]:.4g}, where the "
                    f"class has {chances[0, at]:.4g}."
                )
        return None if self._still_fits(limit) else super()._verdict(limit)

    def _still_fits(self, limit: float) -> bool:
        """Tell whether the coins that fitted last time still do, which spares most searches."""
        if self._trials != 1 or self._box is not None or self._start is None:
            return False
        means, total = self._means[self._start, :, 0].tolist(), 0.0
        for cell, (count, average, _) in self.tally.sums.items():
            total += evidence.against_coin(count, round(count * average), means[cell])
        return total <= limit


class _Polytope(Misfit):
    """A cell is a decision, whose mean is held only by inequalities."""

    def __init__(
        self, models: ModelClass, inequalities: tuple[Floats, Floats], sigma: float | None
    ) -> None:
        super().__init__(len(models.decision_names), sigma)
        self._models, self._inequalities = models, inequalities

    def _count(self, decision: Any, outcome: Any, context: Any) -> None:
        if context is None:
            self.tally.add(decision, self._models.reward(decision, outcome))

    def _name(self, cell: int) -> str:
        return self._models.decision_names[cell]

    def _nearest(self, seen: Any, cells: Ints, limit: float) -> Nearest:
        return evidence.in_polytope(seen, cells, *self._inequalities)


class _Linear(Misfit):
    """A cell is a row that is read. A round's own rows never recur, so only their scatter tells."""

    def __init__(self, models: ModelClass, radius: float, sigma: float | None) -> None:
        self._models, self._feedback = models, Feedback(models)
        self._rows: Floats = np.asarray(models.feedback.features)
        self._radius = radius if radius < math.inf else None
        #: The cells that each decision reads, if not its own reward.
        self._reads: list[list[int]] | None = None
        if (matrices := self._feedback.observations) is not None:
            places: dict[tuple[float, ...], int] = {}
            self._reads = [
                [places.setdefault(tuple(row), len(places)) for row in matrix.tolist()]
                for matrix in matrices
            ]
            self._rows = np.array([*places])
        #: Rows, each led by its reward, with the sums of squares of the rounds that had a context.
        self._own, self._own_count = np.zeros((0, 1)), 0
        super().__init__(len(self._rows), sigma)
        self.hands_over = self._reads is None

    def untested(self) -> tuple[str, ...]:
        return super().untested() if self._reads is None and not self._own_count else ()

    def state(self) -> dict[str, Any]:
        own = {"rows": self._own, "count": self._own_count}
        return super().state() | own | {"contexts": self._feedback.reader.state()}

    def restore(self, state: State) -> None:
        super().restore(state)
        self._own = state.array("rows", like=np.zeros(state.value("rows", np.ndarray).shape))
        self._own_count = state.count("count")
        self._feedback.reader.restore(state.part("contexts"))

    def _count(self, decision: Any, outcome: Any, context: Any) -> None:
        if context is not None:
            feedback = self._feedback
            if self.sigma is not None and feedback.reader.is_table(context, feedback.names):
                self._count_own(decision, self._models.reward(decision, outcome), context)
        elif self._reads is None:
            self.tally.add(decision, self._models.reward(decision, outcome))
        else:
            cells = self._reads[decision]
            for cell, reading in zip(cells, as_readings(outcome, len(cells)).tolist(), strict=True):
                if not math.isnan(reading):
                    self.tally.add(cell, reading)

    def _count_own(self, decision: int, reward: float, context: Any) -> None:
        features = self._feedback.features(context)
        self._feedback.reader.adopt(features)
        row = np.append(reward, np.atleast_2d(features.dense())[decision])
        rows = np.zeros((len(self._own) + 1, len(row)))  # Labelled features may have grown.
        rows[:-1, : self._own.shape[1]], rows[-1] = self._own, row
        self._own = np.asarray(np.linalg.qr(rows, "r")) if len(rows) > len(row) + 32 else rows
        self._own_count += 1

    def _name(self, cell: int) -> str:
        if self._reads is None:
            return self._models.decision_names[cell]
        at = next(at for at, cells in enumerate(self._reads) if cell in cells)
        return f"reading {self._reads[at].index(cell)} of {self._models.decision_names[at]}"

    def _nearest(self, seen: Any, cells: Ints, limit: float) -> Nearest:
        return evidence.in_span(seen, self._rows[cells], self._radius)

    def _verdict(self, limit: float) -> str | None:
        if self._own.shape[1] > 1:
            rows = self._own / max(self.sigma, 1e-10 * np.abs(self._own[:, 0]).max())
            squares, _ = evidence.least_squares(rows[:, 1:], rows[:, 0], self._radius)
            if reason := scattered(squares, self._own_count):
                return reason
        return super()._verdict(limit)


class _Episodes(Misfit):
    """A cell is a step, a state and an action, or else the start. It shows a state and a reward."""

    hands_over = False

    def __init__(self, laws: Laws, changing: bool) -> None:
        self._laws, self._changing, self._shape = laws, changing, laws.joint.shape[:3]
        super().__init__(math.prod(self._shape) + 1, None, math.prod(laws.joint.shape[3:5]))

    def untested(self) -> tuple[str, ...]:
        return ()

    def _count(self, decision: Any, outcome: Any, context: Any) -> None:
        episode = as_episode(outcome, self._shape, self._laws.mdps[0].naming)
        states, actions, rewards = episode[:3]
        following = np.append(states[1:], final_state(self._laws, episode))
        steps = np.arange(len(states)), states, actions
        matches = self._laws.amounts[steps] == rewards[:, None]
        if not matches.any(axis=1).all():
            raise InputError(f"an episode paid {rewards[matches.any(axis=1).argmin()]:g}.")
        cells = np.ravel_multi_index(steps, self._shape)
        symbols = following * matches.shape[1] + matches.argmax(axis=1)
        for key in (cells * self.tally.symbols + symbols).tolist():
            self.tally.add(key)
        self.tally.add((self.cells - 1) * self.tally.symbols + states[0])

    def _name(self, cell: int) -> str:
        if cell == self.cells - 1:
            return "the first state"
        return "step {}, state {}, action {}".format(*np.unravel_index(cell, self._shape))

    def _evidence(self, cells: Ints, table: Floats) -> Evidence:
        return Frequencies(table[0])

    def _nearest(self, seen: Any, cells: Ints, limit: float) -> Nearest:
        initial = self._laws.initial
        chances = np.zeros((len(cells), self.tally.symbols, initial.shape[1]))
        chances[:-1] = self._laws.joint.reshape(-1, *chances.shape[1:])[cells[:-1]]
        chances[-1, : len(initial)] = initial
        chances = np.moveaxis(chances, -1, 0)
        if self._changing:
            return evidence.among_sequences(seen, chances, self.cells)
        return evidence.among_members(seen, chances)
