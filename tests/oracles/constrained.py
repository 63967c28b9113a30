"""The constrained DEC in exact arithmetic, by trying every set of models to push out."""

from fractions import Fraction
from itertools import product


def fractions(table):
    return [[Fraction(entry) for entry in row] for row in table]


def exact_gaps(means):
    return [[max(row) - entry for entry in row] for row in fractions(means)]


def inverse_of_largest_sum(rows, limits):
    """Return 1 / max sum(y) over y >= 0 with rows @ y <= limits, by Bland's simplex."""
    width = len(rows[0])
    table = [[*row, Fraction(limit)] for row, limit in zip(rows, limits, strict=True)]
    table.append([Fraction(-1)] * width + [Fraction(0)])
    outside, inside = list(range(width)), list(range(width, width + len(rows)))
    while improving := [j for j in range(width) if table[-1][j] < 0]:
        j = min(improving, key=outside.__getitem__)
        blocking = [i for i in range(len(rows)) if table[i][j] > 0]
        if not blocking:
            return Fraction(0)
        i = min(blocking, key=lambda i: (table[i][-1] / table[i][j], inside[i]))
        pivot, table[i][j] = table[i][j], Fraction(1)
        table[i] = [entry / pivot for entry in table[i]]
        for k, row in enumerate(table):
            if k != i:
                factor, row[j] = row[j], Fraction(0)
                table[k] = [
                    mine - factor * other for mine, other in zip(row, table[i], strict=True)
                ]
        outside[j], inside[i] = inside[i], outside[j]
    return 1 / table[-1][-1]


def can_leave(divergences, limit):
    """Tell whether some q gives each of these rows an average above the limit."""
    top = 1 + max(map(max, divergences))
    flipped = [[top - entry for entry in row] for row in divergences]
    return top - inverse_of_largest_sum(flipped, [1] * len(flipped)) > limit


def constrained_value(gaps, divergences, radius, kind):
    """For regret, the tables must already hold the reference."""
    limit, values = Fraction(radius) ** 2, []
    for choice in product(*([False, True][: 1 + (max(row) > limit)] for row in divergences)):
        pushed = [row for row, out in zip(divergences, choice, strict=True) if out]
        kept = [row for row, out in zip(gaps, choice, strict=True) if not out]
        if pushed and not can_leave(pushed, limit):
            continue
        if not kept:
            return Fraction(0)
        walls = [[limit - entry for entry in row] for row in pushed] if kind == "regret" else []
        values.append(inverse_of_largest_sum(kept + walls, [1] * len(kept) + [0] * len(walls)))
    return min(values)
