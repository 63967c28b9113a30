"""The textbook games of partial monitoring."""

from itertools import product

import numpy as np

from decopt.classes.convex.hull import MAX_DECISIONS
from decopt.classes.convex.partial_monitoring import MAX_OUTCOMES, PartialMonitoring
from decopt.core.inputs import as_count, as_number

_MOST_ARMS = MAX_OUTCOMES.bit_length() - 1


def apple_tasting() -> PartialMonitoring:
    """Sell an apple unseen, or taste it and lose it. The game is easy.

    Selling a rotten apple costs 1, as does tasting a good one.

    Examples
    --------
    >>> apple_tasting().kind
    'easy'
    """
    return PartialMonitoring(
        [[0, 1], [1, 0]],
        [[None, None], ["good", "rotten"]],
        decision_names=["sell", "taste"],
        outcome_names=["good", "rotten"],
    )


def label_efficient(cost: float = 1.0) -> PartialMonitoring:
    """Guess whether a message is spam and learn nothing, or pay to ask.

    It is hard if ``cost`` is above 1/2, and otherwise easy.

    Parameters
    ----------
    cost
        The loss of asking, where a wrong guess loses 1.

    Examples
    --------
    >>> label_efficient().kind, label_efficient(0.5).kind
    ('hard', 'easy')
    """
    cost = as_number(cost, "cost", strict=True)
    return PartialMonitoring(
        np.array([[0, 1], [1, 0], [cost, cost]]),
        [[None, None], [None, None], ["spam", "mail"]],
        decision_names=["block", "deliver", "ask"],
        outcome_names=["spam", "mail"],
    )


def dynamic_pricing(prices: int = 3, cost: float = 2.0) -> PartialMonitoring:
    """Post a price, and see only whether the customer buys.

    It is hard from three prices on.

    Parameters
    ----------
    prices
        The prices, and the customer's values, are 1, 2, ..., ``prices``.
    cost
        The loss of no sale. A sale loses the value less the price.

    Examples
    --------
    >>> dynamic_pricing(2).kind, dynamic_pricing(3).kind
    ('easy', 'hard')
    """
    levels = np.arange(1, as_count(prices, "prices", low=2, high=MAX_DECISIONS) + 1)
    surplus = levels - levels[:, None]
    return PartialMonitoring(
        np.where(surplus >= 0, surplus, as_number(cost, "cost", strict=True)),
        np.where(surplus >= 0, "sale", "no sale"),
        decision_names=[f"price {level}" for level in levels],
        outcome_names=[f"value {level}" for level in levels],
    )


def blind_pennies() -> PartialMonitoring:
    """Call a coin that is never shown. The game is hopeless.

    A wrong call loses 1.

    Examples
    --------
    >>> blind_pennies().kind
    'hopeless'
    """
    sides = ["heads", "tails"]
    return PartialMonitoring(
        [[0, 1], [1, 0]], [[None, None]] * 2, decision_names=sides, outcome_names=sides
    )


def bandit_game(arms: int = 2, *, full_information: bool = False) -> PartialMonitoring:
    """A bandit with losses of 0 or 1, in which an outcome lists every arm's loss. It is easy.

    It has ``2 ** arms`` outcomes.

    Parameters
    ----------
    arms
        From 2 to 8.
    full_information
        Whether each arm shows the whole outcome, and not its own loss alone.

    Examples
    --------
    >>> bandit_game(3).losses.shape
    (3, 8)
    """
    arms = as_count(arms, "arms", low=2, high=_MOST_ARMS)
    outcomes = list(product([0, 1], repeat=arms))
    names = ["".join(map(str, outcome)) for outcome in outcomes]
    losses = np.transpose(outcomes)
    feedback = [names] * arms if full_information else losses
    return PartialMonitoring(losses, feedback, outcome_names=names)
