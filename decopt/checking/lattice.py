"""The two recursions on a lattice of weights: a Bayes regret, and a controller's regret.

They are run again here, in floats. No term is negative, so a round's rounding is a relative error
of at most one epsilon for each operation on a term, and that is taken off at the end.
"""

import math
from functools import cache
from itertools import product
from typing import Any

import numpy as np

from decopt.checking.change_of_measure import positions, searched_table
from decopt.checking.classes import losses_of, terms_of
from decopt.checking.intervals import Arithmetic, Interval
from decopt.checking.proving import Claim, numbers, require, weights
from decopt.checking.rounding import PreciseRounding
from decopt.checking.tables import FiniteTable, Table
from decopt.core.arrays import EPS, Floats, Ints
from decopt.core.errors import InputError

#: The most entries in a lattice's moves, and the most of them over all rounds: a few minutes.
MAX_ENTRIES, MAX_TERMS = 3 * 10**7, 3 * 10**11
_MAX_COLUMNS = 10**4
#: Added to each bin's chance, so that a controller rules no model out.
_BIN_FLOOR = 1e-12
#: More than all that underflow can change.
_UNDERFLOW = 1e-280


class _Lattice:
    """The vectors of ranks from 0 to ``steps`` that have the largest, in sorted order."""

    def __init__(self, models: int, steps: Any, columns: int) -> None:
        require(type(steps) is int and steps >= 1, "steps is not a whole number from 1 up.")
        require(2 <= models <= 8, "A lattice has 2 to 8 models.")
        self.steps, self.size = steps, (steps + 1) ** models - steps**models
        _check_size(self.size * models * columns, MAX_ENTRIES)
        self._places = (steps + 1) ** np.arange(models)[::-1]
        others = np.indices([steps + 1] * (models - 1)).reshape(models - 1, -1).T
        faces = [np.insert(others, top, steps, axis=1) @ self._places for top in range(models)]
        self._codes = np.unique(faces)
        self.levels = (np.arange(steps + 1) / steps) ** 3
        self.points = self.levels[self._codes[:, None] // self._places % (steps + 1)]

    def spread(self, heights: Floats) -> tuple[Ints, Floats]:
        """Average points to get ``heights``, which are real ranks whose largest is ``steps``."""
        floors = np.floor(heights).astype(np.int64)
        # Rounding every rank up whose fraction exceeds a uniform draw has that average.
        cuts = np.sort(heights - floors, axis=1)
        raised = (heights - floors)[:, None, :] > cuts[:, :, None]
        corners = np.searchsorted(self._codes, (floors[:, None] + raised) @ self._places)
        return corners, np.diff(cuts, axis=1, append=1.0)

    def below(self, weights: Floats) -> tuple[Ints, Floats]:
        """Return points, and factors by which they sum to at most ``weights`` (up to rounding)."""
        scales = weights.max(axis=1, keepdims=True)
        scaled = np.where(scales > 0, weights / np.where(scales > 0, scales, 1.0), 1.0)
        corners, shares = self.spread(np.interp(scaled, self.levels, np.arange(self.steps + 1)))
        # Only this inequality counts, so it is enforced, however the shares were found.
        rebuilt = np.einsum("rc,rcm->rm", shares, self.points[corners])
        excess = (rebuilt / np.maximum(scaled, 5e-324)).max(axis=1, keepdims=True)
        return corners, shares * scales / np.maximum(excess, 1.0)


def check_bayes(claim: Claim) -> str:
    """Check that the recursion reaches ``lower``, and that playing ``p`` achieves ``upper``."""
    table = searched_table(claim)
    if claim["lower"] <= 0:
        return "No regret is below 0, so the claim needs no certificate."
    require((given := claim["certificate"]) is not None, "The claim has no certificate.")
    members, rounds = positions(given["members"], "members", table.models), given["rounds"]
    require(type(rounds) is int and 1 <= rounds <= claim["rounds"], "The recursion is too long.")
    loss, whole = terms_of(claim).loss, weights(claim["prior"], "prior", table.models)
    is_whole = rounds == claim["rounds"] or not loss.is_final
    require(is_whole, "A final choice is informed by all the rounds, and the recursion has fewer.")
    require(len({*members.tolist()}) == len(members), "A member is listed twice.")
    require((prior := whole[members]).any(), "prior weighs none of the members.")
    if given.get("edges") is None:
        chances = _floats(_tables(table, members, None)[1].low, -1)
    else:
        chances = _finer(table, members, _edges(table, given["edges"]))
    losses = _floats(losses_of(Arithmetic(PreciseRounding(160)), loss, table, members).low, -1)
    models, decisions, outcomes = chances.shape
    lattice = _Lattice(models, given["steps"], decisions * outcomes)
    _check_size((lattice.size * chances.size + 10**4) * rounds, MAX_TERMS)
    with np.errstate(over="ignore"):
        moves = [lattice.below(lattice.points * row) for row in chances.reshape(models, -1).T]
        start, factors = lattice.below(prior[None] / prior.max())
    corners, shares = (
        np.reshape(part, (decisions, outcomes, -1, models)).swapaxes(1, 2)
        for part in zip(*moves, strict=True)
    )
    matrix = _matrix(shares, corners, decisions * lattice.size, lattice.size)
    costs = losses.T @ lattice.points.T
    costs, values = (0.0, costs.min(axis=0)) if loss.is_final else (costs, np.zeros(lattice.size))
    for _ in range(rounds):
        values = (costs + (matrix @ values).reshape(decisions, -1)).min(axis=0)
    value = float(factors[0] @ values[start[0]]) / math.fsum(whole / prior.max())
    lost = (rounds + 2) * ((outcomes + 3) * models + 16) * EPS
    require(
        claim["lower"] <= value * (1 - lost) - _UNDERFLOW, "The recursion falls short of lower."
    )
    return "The recursion on the lattice gives the prior a Bayes risk of at least lower."


def check_controller(claim: Claim, table: Table, given: Claim) -> None:
    """Check that a controller's regret is at most ``upper`` under every model."""
    edges = None if given["edges"] is None else _edges(table, given["edges"])
    require(table.models <= 8, "A lattice has 2 to 8 models.")
    gaps, chances = (_floats(x.high, 1) for x in _tables(table, np.arange(table.models), edges))
    require(type(batch := given["batch"]) is int and 1 <= batch <= 16, "batch is not from 1 to 16.")
    # A batch is one round whose outcome is a tally. The last batch may run past the end.
    gaps, chances, rounds = gaps * batch, _tallied(chances, batch), -(-claim["rounds"] // batch)
    models, decisions, outcomes = chances.shape
    lattice = _Lattice(models, given["steps"], decisions * outcomes)
    lengths = positions(given["lengths"], "lengths", rounds + 1).tolist()
    require(sum(lengths) == rounds, "The stages do not add up to the rounds.")
    _check_size((lattice.size * outcomes * models + 10**4) * models * rounds, MAX_TERMS)
    _check_size(lattice.size * len(lengths), 4 * MAX_ENTRIES)
    repeats = positions(given["repeats"], "repeats", lattice.size * len(lengths) + 1)
    require(repeats.sum() == lattice.size * len(lengths), "The decisions do not fill the table.")
    choices = positions(given["decisions"], "decisions", decisions).astype(np.int16)
    by_stage, states = choices.repeat(repeats).reshape(lattice.size, -1).T, np.arange(lattice.size)

    corners = np.empty((decisions, lattice.size, outcomes, models), np.int32)
    shares = np.empty(corners.shape)
    for decision, outcome in np.ndindex(decisions, outcomes):
        after = lattice.points * chances[:, decision, outcome]
        after = np.where(after.any(axis=1, keepdims=True), after, lattice.points)
        roots = np.minimum(np.cbrt(after / after.max(axis=1, keepdims=True)), 1.0)
        roots[states, after.argmax(axis=1)] = 1.0
        moved = lattice.spread(roots * lattice.steps)
        corners[decision, :, outcome], shares[decision, :, outcome] = moved
    shares /= shares.sum(axis=-1, keepdims=True)

    regrets = np.zeros((models, lattice.size))
    for length, played in zip(lengths[::-1], by_stage[::-1], strict=True):
        own_corners, own_shares = corners[played, states], shares[played, states]
        for model in range(models):
            entries = own_shares * chances[model, played, :, None]
            matrix = _matrix(entries, own_corners, lattice.size, lattice.size)
            costs = gaps[model, played] + _UNDERFLOW
            for _ in range(length):
                regrets[model] = costs + matrix @ regrets[model]
    starts = positions(given["starts"], "starts", lattice.size)
    odds = weights(given["weights"], "weights", len(starts))
    lost = ((rounds + 2) * ((outcomes + 2) * (models + 2 * batch) + 16) + 2 * len(starts)) * EPS
    worst = regrets[:, starts] @ (odds / odds.max()) / (odds / odds.max()).sum() * (1 + lost)
    reason = f"Under {table.model_name(int(worst.argmax()))}, the controller exceeds upper."
    require(worst.max() <= claim["upper"], reason)


def _tallied(chances: Floats, batch: int) -> Floats:
    """Return the chance of each multiset of ``batch`` outcomes, adding one outcome at a time."""
    outcomes = chances.shape[2]
    _check_size(math.comb(batch + outcomes - 1, batch), _MAX_COLUMNS)
    tallies: dict[tuple[int, ...], Any] = {(): 1.0}
    for _ in range(batch):
        earlier, tallies = tallies, {}
        for (tally, chance), outcome in product(earlier.items(), range(outcomes)):
            longer = tuple(sorted((*tally, outcome)))
            tallies[longer] = tallies.get(longer, 0.0) + chance * chances[:, :, outcome]
    return np.stack(list(tallies.values()), axis=-1)


def _tables(table: Table, members: Ints, edges: Floats | None) -> tuple[Interval, Interval]:
    """Return some members' gaps, and the (members, decisions, outcomes) chances."""
    require(isinstance(table, FiniteTable), "A class of MDPs has no list of outcomes.")
    assert isinstance(table, FiniteTable)
    _check_size(len(members) * table.decisions * table.width, 8 * _MAX_COLUMNS)
    iv, column = Arithmetic(PreciseRounding(160)), members[:, None]
    gaps = table.gaps(iv, column, np.arange(table.decisions))
    if edges is not None:
        return gaps, iv(_bins(table, members, edges).astype(float) + _BIN_FLOOR)
    chances = table.chances(table.members(iv, column)(table.plays))
    require(chances is not None, "The class has no list of outcomes.")
    assert chances is not None
    joint = chances * iv(table.contexts).normalised()[:, None]
    return gaps, joint.rearranged(lambda end: end.reshape(*gaps.shape, -1))


def _edges(table: Table, given: Any) -> Floats:
    edges = numbers(given, "edges", table.decisions, np.shape(given)[-1])
    require((np.diff(edges) >= 0).all(), "A row of edges falls.")
    return edges


@cache
def _precise() -> Any:
    from mpmath.ctx_mp import MPContext

    mp = MPContext()
    mp.prec = 320
    return mp


def _finer(table: Table, members: Ints, edges: Floats) -> Floats:
    """Return the chances, rounded down, of an experiment of which the true outcome is a garbling.

    Each bin is split over the corners of a simplex that holds its likelihood ratios. The tails, and
    any bin that the model of least mean all but rules out, reveal the model.
    """
    require(isinstance(table, FiniteTable), "A class of MDPs has no bins.")
    assert isinstance(table, FiniteTable)
    mp, masses, count = _precise(), _bins(table, members, edges), len(members)
    sigmas = None if table.sigma is None else table.sigma[members % len(table.sigma)]
    require(sigmas is None or (sigmas == sigmas[0]).all(), "The members differ in sigma.")
    noise, bins = table.saved["noise"], edges.shape[1] - 1
    chances = np.zeros((count, table.decisions, bins + 1, count), dtype=object)

    def log_density(mean: Any, decision: int, outcome: float) -> Any:
        if sigmas is not None:
            return -(((outcome - mean) / float(sigmas[0, decision])) ** 2) / 2
        return (
            outcome * mp.log(mean) - mean if noise == "poisson" else -outcome / mean - mp.log(mean)
        )

    for decision, cell in np.ndindex(table.decisions, bins + 2):
        order = np.argsort(table.entries[members, decision], kind="stable")
        means = [mp.mpf(float(mean)) for mean in table.entries[members[order], decision]]
        mass = masses[order, decision, cell]
        if cell in (0, bins + 1) or mass[0] < 1e-30 or (noise != "gaussian" and means[0] <= 0):
            chances[order, decision, bins, np.arange(count)] += mass
            continue
        low, high = edges[decision, cell - 1 : cell + 1].tolist()
        ends = (math.floor(low) + 1, math.floor(high)) if noise == "poisson" else (low, high)
        logs = np.array([[log_density(mean, decision, end) for mean in means] for end in ends])
        first, last = np.frompyfunc(mp.exp, 1, 1)(logs - logs[:, :1])
        # How far each ratio lies, on average, from its first value towards its last.
        heights = [mp.one] * count + [mp.zero]
        for at in range(1, count):
            rise = last[at] - first[at]
            is_flat = rise <= 1e-30 * first[at]
            heights[at] = heights[at - 1] if is_flat else (mass[at] / mass[0] - first[at]) / rise
        for at in range(count):
            corner = np.concatenate([last[: at + 1], first[at + 1 :]])
            chances[order, decision, cell - 1, at] = corner * (
                mass[0] * (heights[at] - heights[at + 1])
            )
    floats = np.maximum(chances.astype(float).reshape(count, table.decisions, -1) - 1e-60, 0.0)
    return np.asarray(floats[..., floats.any(axis=(0, 1))] * (1 - 8 * EPS))


def _bins(table: FiniteTable, members: Ints, edges: Floats) -> Any:
    """Return the members' chances of each bin, to some ninety digits."""
    mp, noise = _precise(), table.saved["noise"]
    has_bins = noise in ("gaussian", "poisson", "exponential") and "policies" not in table.saved
    require(has_bins, "Only Gaussian, Poisson and exponential outcomes have bins that are checked.")
    _check_size(len(members) * edges.size, 8 * _MAX_COLUMNS)
    if noise == "poisson":
        _check_size(int(max(edges.max(), table.entries[members].max())), 10**5)

    def below(model: int, decision: int, edge: float) -> Any:
        mean = mp.mpf(float(table.entries[model, decision]))
        if table.sigma is not None:
            sigma = float(table.sigma[model % len(table.sigma), decision])
            return mp.ncdf(max(min((edge - mean) / sigma, 40), -40))
        if edge < 0:
            return 0
        if noise == "poisson":
            return mp.gammainc(int(edge) + 1, mean, mp.inf, regularized=True)
        return -mp.expm1(-min(edge / mean, 800))

    totals = [
        [
            [mp.mpf(below(model, decision, edge)) for edge in row]
            for decision, row in enumerate(edges.tolist())
        ]
        for model in members.tolist()
    ]
    return np.diff(np.array(totals, dtype=object), prepend=0.0, append=1.0)


def _floats(precise: Any, direction: int) -> Floats:
    """Round numbers of at least 0 down (-1) or up (1) to floats."""
    nearest = np.maximum(precise.astype(float), 0.0)
    wrong = (nearest > precise if direction < 0 else nearest < precise).astype(bool)
    rounded: Floats = np.where(wrong, np.nextafter(nearest, direction * np.inf), nearest)
    return np.maximum(rounded, 0.0)


def _matrix(entries: Floats, corners: Any, rows: int, columns: int) -> Any:
    from scipy.sparse import csr_array

    starts = np.arange(rows + 1, dtype=np.int32) * np.int32(entries.size // rows)
    return csr_array((entries.ravel(), corners.ravel().astype(np.int32), starts), (rows, columns))


def _check_size(terms: int, most: int) -> None:
    if terms > most:
        raise InputError(f"result takes {terms:,} terms to verify; the limit is {most:,}.")
