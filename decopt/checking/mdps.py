"""A class of MDPs in intervals: values and divergences of whole episodes, by backward passes."""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from decopt.checking.intervals import Arithmetic, Interval
from decopt.checking.proving import Claim, require
from decopt.checking.tables import TERMS, Table, coin
from decopt.core.arrays import Ints
from decopt.core.errors import InputError

#: The most distinct policies that are listed to check a claim about all of them.
MAX_POLICIES = 10**6


class _Chosen(NamedTuple):
    """Positions in a table's ``mdps``. With ``shares`` they are one mixture."""

    iv: Arithmetic
    positions: Any
    shares: Interval | None = None


class Chain(NamedTuple):
    """A total along an episode: ``start + first . V_0``, where ``V_h = cost + kernel . V_h+1``."""

    start: Interval
    first: Interval
    #: For each step, the (S, A) cost and the (S, A, S) kernel.
    steps: list[tuple[Interval, Interval]]

    def totals(self, policies: Ints) -> Interval:
        """Return the total under each of the (N, H, S) policies."""
        states, ahead = np.arange(policies.shape[2]), None
        for step, (cost, kernel) in reversed(list(enumerate(self.steps))):
            taken = states, policies[:, step]
            ahead = cost[taken] + ((kernel[taken] * ahead[:, None]).sum() if ahead else 0.0)
        return self.start + (self.first * ahead).sum()


class MDPTable(Table):
    """An ``MDPClass``. Unless it lists its policies, every deterministic one is a decision.

    ``played`` is then the policies that the claim's weights refer to, and ``outsiders`` is the MDPs
    that it uses as references. The policies that it leaves out are found here, and come last.
    """

    def __init__(self, saved: Claim, played: Any = None, outsiders: Sequence[Claim] = ()) -> None:
        self.mdps = [*saved["mdps"], *outsiders]
        self.policies = np.asarray(saved.get("policies", played), dtype=np.int64)
        horizon, (_, states, actions, _) = (
            self.mdps[0]["horizon"],
            self.mdps[0]["transitions"].shape,
        )
        listed, shape = len(self.policies), self.policies.shape[1:]
        valid = (
            shape == (horizon, states) and 0 <= self.policies.min() <= self.policies.max() < actions
        )
        require(valid, "A policy does not give an action for each step and state.")
        if "policies" not in saved:
            _check_count(listed)
            known = {policy.tobytes() for policy in self.policies}
            others = [policy for policy in every_policy(self.mdps) if policy.tobytes() not in known]
            self.policies = np.array([*self.policies, *others])
        super().__init__(saved, len(self.policies), horizon * states * states // 4 + 1)
        paid = [mdp.get("amounts", mdp.get("rewards")) for mdp in self.mdps]
        self._most = [max(_at(table, step).max() for table in paid) for step in range(horizon)]
        self.listed, self._chain = listed, cache(self._new_chain)

    def members(self, iv: Arithmetic, members: Any) -> _Chosen:
        return _Chosen(iv, members)

    def outside(self, iv: Arithmetic, given: Any) -> _Chosen:
        return _Chosen(iv, [mdp is given for mdp in self.mdps].index(True))

    def mixture(self, iv: Arithmetic, members: Ints, shares: Interval) -> _Chosen:
        return _Chosen(iv, members, shares)

    def means(self, iv: Arithmetic, members: Any, decisions: Any) -> Interval:
        # Normalising blurs a value that is the most an episode can pay, so that is stated too.
        values = self._totals(iv, "value", members, members, decisions)
        return iv.minimum(values, iv(self._most).sum())

    def divergence(self, name: str, first: _Chosen, second: _Chosen, decisions: Any) -> Interval:
        if name == "squared":
            return (self._values(first, decisions) - self._values(second, decisions)).square()
        if first.shares or second.shares:
            raise ValueError(f"a mixture of MDPs does not settle the divergence {name}")
        return self._totals(first.iv, name, first.positions, second.positions, decisions)

    def decision_name(self, decision: int) -> str:
        if "policies" in self.saved:
            return super().decision_name(decision)
        return f"policy {self.policies[decision].tolist()!s:.200}"

    def _values(self, model: _Chosen, decisions: Any) -> Interval:
        if model.shares is None:
            return self.means(model.iv, model.positions, decisions)
        return (self.means(model.iv, model.positions, decisions[..., None]) * model.shares).sum()

    def _totals(
        self, iv: Arithmetic, name: str, first: Any, second: Any, decisions: Any
    ) -> Interval:
        first, second, decisions = np.broadcast_arrays(first, second, decisions)
        low, high = (np.empty(first.shape, iv.rounding.dtype) for _ in range(2))
        for one, other in {*zip(first.ravel().tolist(), second.ravel().tolist(), strict=True)}:
            here = (first == one) & (second == other)
            totals = self._chain(iv, name, one, other).totals(self.policies[decisions[here]])
            low[here], high[here] = totals.low, totals.high
        return Interval(iv, low, high)

    def _new_chain(self, iv: Arithmetic, name: str, one: int, other: int) -> Chain:
        """KL adds each step's own along the first MDP, and Hellinger along ``sqrt(P Q)``."""
        pair, horizon = (self.mdps[one], self.mdps[other]), self.mdps[0]["horizon"]
        mu, nu = (iv(mdp["initial"]).normalised() for mdp in pair)
        if name == "value":
            parts = (_step(iv, pair[0], step) for step in range(horizon))
            steps = [(((paid * odds).sum() * moves).sum(), moves) for moves, paid, odds in parts]
            return Chain(iv(0.0), mu, steps)
        along: Callable[..., Interval] = lambda p, q: p if name == "kl" else (p * q).sqrt()  # noqa: E731
        steps = []
        for step in range(horizon):
            p, q = _joint([_step(iv, mdp, step) for mdp in pair])
            if step == horizon - 1:  # The last next state is unseen.
                p, q = p.sum(2)[:, :, None], q.sum(2)[:, :, None]
            steps.append((TERMS[name](p, q).sum().sum(), along(p, q).sum()))
        return Chain(TERMS[name](mu, nu).sum(), along(mu, nu), steps)


def _at(table: Any, step: int) -> Any:
    return table[step if len(table) > 1 else 0]


def _step(iv: Arithmetic, mdp: Claim, step: int) -> tuple[Interval, Any, Interval]:
    """Return the (S, A, S) moves, and the amounts that each may pay, with their chances."""
    moves = iv(_at(mdp["transitions"], step)).normalised()
    if mdp["noise"] == "bernoulli":
        return moves, np.array([0.0, 1.0]), coin(iv(_at(mdp["rewards"], step)))
    return moves, _at(mdp["amounts"], step), iv(_at(mdp["chances"], step)).normalised()


def _joint(pair: list[tuple[Interval, Any, Interval]]) -> list[Interval]:
    """Return each MDP's (S, A, S, amounts) chances, over the amounts that either one names."""
    shape = pair[0][0].shape
    amounts = [np.broadcast_to(paid, (*shape, paid.shape[-1])) for _, paid, _ in pair]
    left, levels = np.concatenate(amounts, -1), []
    while (least := left.min(axis=(2, 3), keepdims=True)).min() < np.inf:
        levels.append(least)
        left = np.where(left == least, np.inf, left)
    iv = pair[0][0].iv
    return [
        moves[..., None] * iv.stack([iv.where(paid == x, odds, 0.0).sum() for x in levels], -1)
        for (moves, _, odds), paid in zip(pair, amounts, strict=True)
    ]


def every_policy(mdps: Sequence[Claim]) -> Ints:
    """List a policy of each kind that the MDPs can tell apart.

    It takes action 0 where its earlier actions let no MDP come, and elsewhere only the first of
    the actions that have the same tables in every MDP.
    """
    horizon, (_, states, actions, _) = mdps[0]["horizon"], mdps[0]["transitions"].shape
    starts = np.any([mdp["initial"] for mdp in mdps], axis=0)
    partial: list[tuple[tuple[Any, ...], Any]] = [((), starts)]
    for step in range(horizon):
        moves = np.array([_at(mdp["transitions"], step) for mdp in mdps])
        names = ("rewards", "amounts", "chances")
        tables = [_at(mdp[name], step) for mdp in mdps for name in names if name in mdp]
        if step < horizon - 1 or any(table.shape[2] > 1 for table in tables):
            tables += list(moves)
        tables = [np.broadcast_to(table, (states, actions, *table.shape[2:])) for table in tables]
        rows = np.concatenate([table.reshape(states, actions, -1) for table in tables], axis=-1)
        choices = [np.unique(own, axis=0, return_index=True)[1].tolist() for own in rows]
        possible, longer = np.asarray(moves.any(axis=0)), []
        for earlier, reached in partial:
            options = [choices[state] if reached[state] else [0] for state in range(states)]
            for taken in product(*options):
                longer.append(((*earlier, taken), reached @ possible[range(states), taken]))
                _check_count(len(longer))
        partial = longer
    return np.array([policy for policy, _ in partial], dtype=np.int64)


def _check_count(policies: int) -> None:
    if policies > MAX_POLICIES:
        raise InputError(
            f"result is about more than {MAX_POLICIES:,} distinct policies, the most that verify "
            "lists. Give MDPClass policies=, or use smaller MDPs."
        )
