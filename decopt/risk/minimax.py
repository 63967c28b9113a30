"""``minimax_regret``: every method in turn, and the best end of each side."""

from collections.abc import Callable, Sequence
from typing import Any

from decopt.classes.base import ModelClass
from decopt.classes.finite.model_class import FiniteClass
from decopt.core.arrays import Seed
from decopt.core.deadline import Deadline
from decopt.core.display import at_least, at_most
from decopt.core.errors import InputError
from decopt.core.inputs import as_choice, as_number, as_rng
from decopt.online.agents.e2d import E2D
from decopt.risk import bayes, controller, simulation
from decopt.risk.blind import blind_guarantee
from decopt.risk.bounds import Proof, RegretLowerBound
from decopt.risk.e2d import regret_upper_bound
from decopt.risk.elimination import elimination_bound
from decopt.risk.guarantee import Guarantee
from decopt.risk.lower import change_of_measure
from decopt.risk.results import MinimaxRegret
from decopt.risk.rivals import Rivals
from decopt.risk.searches import as_result
from decopt.risk.setting import checked, finite_outcomes
from decopt.risk.staged import search as staged

#: Each method, in the order in which they run, with its share of the time. What one leaves unused
#: goes to those that follow.
METHODS = {
    "staged": 4.0,
    "change-of-measure": 1.5,
    "elimination": 1.0,
    "E2D": 2.0,
    "bayes": 2.0,
    "controller": 6.0,
    "simulation": 9.0,
}
#: Above this ratio of its ends, a bracket says what might narrow it.
_WIDE = 2.0


def minimax_regret(
    models: ModelClass,
    rounds: int,
    *,
    delta: float | None = None,
    time_limit: float = 10.0,
    rng: Seed = None,
    tolerance: float = 0.01,
    methods: Sequence[str] | None = None,
    progress: bool | None = None,
) -> MinimaxRegret:
    """Bracket the least expected regret that an algorithm can promise on every model of a class.

    The lower end is proved for every algorithm, and the upper end is that of an agent, which the
    result builds. The bracket is valid whenever the search stops, so its ends may vary with the
    machine's speed.

    Parameters
    ----------
    models
        A class of finitely many members, with a noise.
    rounds
        T.
    delta
        If given, the upper end may rest on simulation, and then holds with probability
        ``1 - delta``. With more than four models that is usually much tighter.
    time_limit
        About how many seconds to spend. Compiling, on a machine's first call, is not counted.
    rng
        A seed or a generator for the simulation.
    tolerance
        Stop once ``upper <= (1 + tolerance) lower``.
    methods
        The methods to try, by default all: ``"change-of-measure"``, ``"staged"`` and ``"bayes"``
        for the lower end, and ``"elimination"``, ``"E2D"``, ``"controller"`` and ``"simulation"``
        for the upper. Play that ignores the outcomes is always tried.
    progress
        Whether to show a progress bar. By default it shows in a terminal or a notebook.

    Examples
    --------
    >>> from decopt import FiniteClass
    >>> needles = FiniteClass.bernoulli([[0.7, 0.5], [0.5, 0.7]])
    >>> result = minimax_regret(needles, 20)
    >>> round(result.lower, 1), round(result.upper, 1)
    (1.1, 1.1)
    >>> result.agent(rng=0).act().round
    1
    """
    from tqdm.auto import tqdm

    if delta is not None:
        delta = as_number(delta, "delta", high=1.0, strict=True)
    time_limit = as_number(time_limit, "time_limit", strict=True)
    tolerance, chosen = as_number(tolerance, "tolerance"), _as_methods(methods, delta)
    table, rounds = checked(models, rounds, "minimax_regret", "hellinger")
    search = _Search(models, table, rounds, delta, tolerance, rng, Deadline(time_limit))
    plan = [method for method in METHODS if method in chosen and search.suits(method)]
    hidden = None if progress is None else not progress
    layout = "{desc} {percentage:3.0f}%|{bar}| {elapsed}"
    with tqdm(total=time_limit, disable=hidden, leave=False, bar_format=layout) as bar:
        for at, method in enumerate(plan):
            if search.closed and method not in ("change-of-measure", "E2D"):
                continue
            bar.n = time_limit - search.deadline.left
            ends = f"{at_least(search.lower.lower, 3)} to {at_most(search.upper.upper, 3)}"
            bar.set_description_str(f"{ends}; trying {method}")
            search.run(method, METHODS[method] / sum(METHODS[later] for later in plan[at:]))
    return search.result()


def _as_methods(methods: Any, delta: float | None) -> list[str]:
    if methods is None:
        return [*METHODS]
    given = methods if isinstance(methods, (list, tuple, set)) else [methods]
    chosen = [as_choice(method, "An entry of methods", [*METHODS]) for method in given]
    if "simulation" in chosen and delta is None:
        raise InputError('methods has "simulation", which needs delta. Give one, such as 0.01.')
    return chosen


class _Search:
    def __init__(
        self,
        models: ModelClass,
        table: FiniteClass,
        rounds: int,
        delta: float | None,
        tolerance: float,
        rng: Seed,
        deadline: Deadline,
    ) -> None:
        self.models, self.table, self.rounds, self.deadline = models, table, rounds, deadline
        self.delta, self.tolerance, self.rng = delta, tolerance, as_rng(rng)
        self.rivals, self.chances = (
            Rivals(table, rounds, deadline.share(0.1)),
            finite_outcomes(table),
        )
        self.lower = as_result(models, self.rivals, "staged", None)
        self.upper = blind_guarantee(self.rivals.blind_regret(), self.rivals.blind.p)
        self.notes = [*self.lower.notes]

    @property
    def closed(self) -> bool:
        return (
            not self.rivals.conflict or self.upper.upper <= (1 + self.tolerance) * self.lower.lower
        )

    def suits(self, method: str) -> bool:
        """Tell whether a method takes this class at all."""
        table, own = self.table, self.table.distributions
        can_sample = own.noise is None or own.noise.sample is not None
        needs = {
            "change-of-measure": "kl" in own.divergence_names,
            "E2D": table.has_likelihood,
            "staged": len(table.decision_names) <= staged.MAX_DECISIONS,
            "bayes": self.chances is not None and bayes.fits(self.chances),
            "controller": len(table.means) <= controller.MAX_MODELS,
            "simulation": self.delta is not None
            and self.rounds <= simulation.MAX_ROUNDS
            and table.has_likelihood
            and can_sample,
        }
        return self.rivals.conflict and needs.get(method, True)

    def run(self, method: str, share: float) -> None:
        """Give a method its share of the time that is left."""
        steps: dict[str, Callable[[Deadline], None]] = {
            "change-of-measure": self._change_of_measure,
            "elimination": self._elimination,
            "E2D": self._e2d,
            "staged": self._staged,
            "bayes": self._bayes,
            "controller": self._controller,
            "simulation": self._simulation,
        }
        if not self.deadline.passed or self.lower.lower == 0:
            steps[method](self.deadline.share(share))

    def result(self) -> MinimaxRegret:
        lower, upper = self.lower.lower, self.upper.upper
        if upper > _WIDE * lower > 0 and self.delta is None:
            self.notes.append(
                "With delta=0.01 the upper end may be simulated, which is often tighter."
            )
        elif upper > _WIDE * lower > 0 and self.upper.delta is None:
            self.notes.append("Simulation gave no better upper end; a longer time_limit may.")
        return MinimaxRegret(
            value=upper,
            lower=lower,
            upper=upper,
            converged=self.closed,
            searched=self.upper.method not in ("blind", "controller"),
            notes=tuple(self.notes),
            rounds=self.rounds,
            models=self.models,
            lower_bound=self.lower,
            guarantee=self.upper,
        )

    def _raise(self, bound: RegretLowerBound) -> None:
        if bound.lower > self.lower.lower:
            self.lower = bound

    def _prove(self, method: str, proof: Proof) -> None:
        self._raise(as_result(self.models, self.rivals, method, proof))

    def _cut(self, guarantee: Guarantee | None) -> None:
        if guarantee is None or guarantee.upper >= self.upper.upper:
            return
        # A simulated bound below a proved lower one is false, as happens with chance delta at most.
        if guarantee.delta is None or guarantee.upper >= self.lower.lower:
            self.upper = guarantee

    def _change_of_measure(self, deadline: Deadline) -> None:
        self._raise(change_of_measure(self.models, self.table, self.rounds, deadline)[0])

    def _elimination(self, deadline: Deadline) -> None:
        self._cut(elimination_bound(self.table, self.rivals.divergences, self.rounds, deadline))

    def _e2d(self, deadline: Deadline) -> None:
        try:
            seconds = min(deadline.left, 1.0) + 1e-9
            bound = regret_upper_bound(self.table, self.rounds, time_limit=seconds)
        except InputError:  # The class is past its limits, or its noise lacks a variance.
            return
        if bound.gamma > 0:
            guarantee = Guarantee(
                upper=bound.upper,
                method="E2D",
                words=f"E2D at gamma {bound.gamma:.6g}",
                kind=E2D,
                options={"gamma": bound.gamma, "divergence": bound.divergence},
                assumptions=bound.assumptions[1:],
            )
            self._cut(guarantee)

    def _staged(self, deadline: Deadline) -> None:
        self._prove("staged", staged.staged_bound(self.rivals, deadline, 20 * staged.DEFAULT_WORK))

    def _bayes(self, deadline: Deadline) -> None:
        assert self.chances is not None
        work, to_beat = 8 * bayes.DEFAULT_WORK, self.lower.lower
        for proof in bayes.bayes_bounds(self.rivals, self.chances, deadline, work, to_beat):
            self._prove("bayes", proof)
            if self.closed:
                return

    def _controller(self, deadline: Deadline) -> None:
        for guarantee in controller.controller_bounds(self.table, self.rounds, deadline):
            self._cut(guarantee)
            if self.closed:
                return

    def _simulation(self, deadline: Deadline) -> None:
        assert self.delta is not None
        simulator = simulation.Simulator(self.table, self.rounds, self.rng)
        self._cut(simulator.bound(self.delta, self.upper.upper, self.tolerance, deadline))
