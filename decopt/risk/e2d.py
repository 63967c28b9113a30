"""What E2D is sure to achieve on a class."""

import math
from collections.abc import Iterator

import numpy as np

from decopt.classes.base import ModelClass
from decopt.classes.finite.model_class import FiniteClass
from decopt.coefficients.mixture import MixtureSearch, no_constant
from decopt.core.arrays import EPS, Floats
from decopt.core.deadline import Deadline
from decopt.core.errors import InputError
from decopt.core.inputs import as_number, as_tolerance, check_size
from decopt.core.names import Position
from decopt.core.program import End
from decopt.core.references import Mixture
from decopt.online.agents.e2d import E2D
from decopt.online.estimators.weights import DROPPED_SHARE, SETTLING_RISK
from decopt.risk.bounds import RegretUpperBound
from decopt.risk.method import Guarantee, Method, Question
from decopt.risk.setting import checked

#: The default width of the bracket, as a share of the bound.
_SHARE = 0.01
#: The first searches are brief, to find the gamma that deserves the rest of the time.
_FIRST_SHARE = 1 / 32
_MAX_SEARCHES = 100
_MAX_PAIR_CELLS = 10**8


def regret_upper_bound(
    models: ModelClass, rounds: int, *, time_limit: float = 1.0, tolerance: float | None = None
) -> RegretUpperBound:
    """Bound E2D's expected regret after ``rounds`` rounds, on every model, at the best gamma.

    The bound is ``T dec_gamma + gamma Est``, with the Hellinger DEC at the worst reference that
    exponential weights can output. ``Est`` is ``log |M|`` for the Bayes mixture. Classes whose
    mixtures have no closed form use ``Randomized`` references, at twice that. The DEC is bounded
    through squared error, as in :func:`mixture_dec`.

    Parameters
    ----------
    models
        A class of finitely many members, with distributions.
    rounds
        T.
    time_limit
        Seconds to spend on lowering the bound. It is valid whenever the search stops, so an
        open bracket gives a note and no warning.
    tolerance
        How far above the best that more time could give the bound may be. ``None`` is 1%.

    Returns
    -------
    RegretUpperBound
        Its ``value`` is the bound, and its ``gamma`` is E2D's.

    Examples
    --------
    >>> from decopt import FiniteClass
    >>> needles = FiniteClass.bernoulli([[0.52, 0.5], [0.5, 0.52]])
    >>> round(regret_upper_bound(needles, 1000).value)
    10
    """
    time_limit = as_number(time_limit, "time_limit", strict=True)
    tolerance = as_tolerance(tolerance)
    table, rounds = checked(models, rounds, "regret_upper_bound", "hellinger")
    estimator, references, error = _estimator(table, rounds)
    constant = _hellinger_constant(table) * (1 + 16 * EPS)
    search = _GammaSearch(table, rounds, constant * error, tolerance)
    clock = Deadline()
    search.run(time_limit)
    gamma = search.price * constant
    upper = (rounds * search.dec + gamma * error) * (1 + 8 * EPS)
    floor = min(search.floor()[0], upper)
    converged = upper - floor <= search.width()
    return RegretUpperBound(
        value=upper,
        lower=0.0,
        floor=floor,
        upper=upper,
        converged=converged,
        searched=True,
        cold=clock.cold,
        notes=() if converged else ("The bound holds; a longer time_limit may lower it.",),
        rounds=rounds,
        gamma=gamma,
        dec=search.dec,
        estimation_error=error,
        estimator=estimator,
        reference=references,
        models=models,
    )


def _estimator(table: FiniteClass, rounds: int) -> tuple[str, str, float]:
    """Name E2D's default estimator and its references, and bound its error."""
    count = len(table.means)
    if not table.distributions.mixes:
        error = 2 * math.log(count) / (1 - DROPPED_SHARE)
        return "exponential weights at rate 1/2", "every Randomized reference", error
    wrongly_settled = 2 * rounds * SETTLING_RISK if count > 1 else 0.0  # H2 is at most 2.
    return "the Bayes mixture", "every mixture", math.log(count) + wrongly_settled


def _hellinger_constant(table: FiniteClass) -> float:
    """Return a ``c`` with squared error at most ``c H2``, at the references that E2D uses."""
    if table.hellinger_constant is not None:
        return table.hellinger_constant
    if table.distributions.mixes:
        raise no_constant(table)
    # A Randomized reference averages over members, so their pairs are all that count.
    check_size((len(table.means), *table.means.shape), "The pairs of members", _MAX_PAIR_CELLS)
    constant = 0.0
    for member in map(Position, range(len(table.means))):
        squared, hellinger = (table.divergences(member, name) for name in ("squared", "hellinger"))
        with np.errstate(divide="ignore"):
            ratios = squared[squared > 0] / hellinger[squared > 0]
        constant = max(constant, float(ratios.max(initial=0.0)))
    if constant == math.inf:
        raise InputError(
            "Two members differ in their means, but not in Hellinger. Mend its formula."
        )
    return constant * (1 + table.distributions.rounding + 32 * EPS)


class _GammaSearch:
    """Minimises ``T S(price) + charge * price``, where ``S`` is the worst mixture's squared DEC.

    Each mixture that a search turns up bounds ``S`` from below at every price. The next price
    is the one at which those bounds leave the most hope.
    """

    def __init__(
        self, table: FiniteClass, rounds: int, charge: float, tolerance: float | None
    ) -> None:
        self.table, self.rounds, self.charge, self.tolerance = table, rounds, charge, tolerance
        self._lines: list[tuple[Floats, Floats]] = []
        blind = table.program(0.0, Position(0), "squared").solve()
        #: The best price so far, and the bound on ``S`` there.
        self.price, self.dec = 0.0, max(blind.upper, 0.0)
        self._learn(blind.prior)

    @property
    def value(self) -> float:
        return self.rounds * self.dec + self.charge * self.price

    def width(self) -> float:
        rounding = 256 * (len(self.table.decision_names) * EPS * self.table.max_gap)
        rounding += 8 * self.table.distributions.mean_error
        return self.tolerance or _SHARE * self.value + self.rounds * rounding

    def run(self, time_limit: float) -> None:
        deadline = Deadline(time_limit)
        if self.value - self.floor()[0] <= self.width():
            return
        # The closed form is d / (4 price), so any large price shows d, and d the best price.
        price = min(self._highest_price(), 1e6 / self.table.max_gap)
        quarter = price * MixtureSearch(self.table, price, None).upper
        price = min(math.sqrt(self.rounds * quarter / self.charge), self._highest_price())
        self._keep(price, MixtureSearch(self.table, price, None).upper)
        share, too_hard = time_limit * _FIRST_SHARE, 0.0
        for _ in range(_MAX_SEARCHES):
            floor, price = self.floor()
            if self.value - floor <= self.width() or deadline.passed:
                return
            # A higher price is easier to bound, so it may prove more in the time that there is.
            if 4 * too_hard > self._highest_price():
                share, too_hard = 4 * share, 0.0
            price = max(price, math.sqrt(too_hard) * math.sqrt(self._highest_price()))
            hope = self.tolerance or _SHARE * max(floor, self.charge * price)
            search = MixtureSearch(self.table, price, hope / (3 * self.rounds) or None)
            search.run(deadline if 2 * share > deadline.left else Deadline(share))
            self._keep(price, search.upper)
            self._learn(search.weights)
            if search.upper - search.best > search.width(search.best):
                too_hard = price
            elif too_hard and self.price != price:
                too_hard = math.inf

    def floor(self) -> tuple[float, float]:
        """Return a number that no price can beat, and the price that comes nearest to it."""
        if self.charge == 0 or self.value == 0:
            return 0.0, 0.0
        prices = self._highest_price() * np.geomspace(1e-3, 1, 4000)
        least = np.zeros(len(prices))
        for gaps, variances in self._lines:
            scores = np.full(len(prices), np.inf)
            for gap, variance in zip(gaps, variances, strict=True):
                scores = np.minimum(scores, gap - prices * variance)
            least = np.maximum(least, scores)
        # S never rises, so each price's bound holds back to the price before it.
        floors = self.rounds * least + self.charge * np.append(0.0, prices[:-1])
        return float(floors.min()), float(prices[floors.argmin()])

    def _highest_price(self) -> float:
        """Return the price whose charge alone equals the best bound, short of overflow."""
        largest = max(self.table.distributions.largest_squared_error, 1.0)
        return min(self.value / self.charge, 1e290 / largest)

    def _keep(self, price: float, dec: float) -> None:
        if self.rounds * dec + self.charge * price < self.value:
            self.price, self.dec = price, dec

    def _learn(self, weights: Floats) -> None:
        """Keep a mixture's mean gap and variance at each decision that no other one beats."""
        gaps = weights @ self.table.gaps * (1 - 1e-8) - 2 * self.table.distributions.mean_error
        variances = weights @ self.table.divergences(Mixture(weights), "squared") * (1 + 1e-8)
        order = np.argsort(gaps)
        front = order[variances[order] >= np.maximum.accumulate(variances[order])]
        self._lines.append((gaps[front], variances[front]))


class ByE2D(Method):
    """E2D's own bound, at its best gamma."""

    name, side, share = "E2D", "upper", 2.0

    def refusal(self, question: Question) -> str | None:
        return None if question.table.has_likelihood else "needs a likelihood"

    def run(self, question: Question, deadline: Deadline) -> Iterator[End]:
        try:
            seconds = min(deadline.left, 1.0) + 1e-9
            bound = regret_upper_bound(question.table, question.rounds, time_limit=seconds)
        except InputError:  # The class is past its limits, or its noise lacks a variance.
            return
        if bound.gamma > 0:
            yield Guarantee(
                upper=bound.upper,
                method=self.name,
                words=f"E2D at gamma {bound.gamma:.6g}",
                kind=E2D,
                options={"gamma": bound.gamma, "divergence": bound.divergence},
                assumptions=bound.assumptions[1:],
            ).end
