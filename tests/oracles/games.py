"""Matrix games in exact rational arithmetic, sharing no code with the package."""

from fractions import Fraction

import mpmath

context = mpmath.mp.clone()
context.dps = 120


def rational(number):
    sign, mantissa, exponent, _ = context.mpf(number)._mpf_
    return (-1) ** sign * Fraction(int(mantissa)) * Fraction(2) ** exponent


def divergence(noise, name, mean, reference, sigma=1.0):
    """Squared error exactly; Hellinger and KL from their textbook forms, to 120 digits."""
    if name == "squared":
        return (Fraction(mean) - Fraction(reference)) ** 2
    f, r = (context.mpf(x.numerator) / x.denominator for x in map(Fraction, (mean, reference)))
    if noise == "gaussian":
        kl = (f - r) ** 2 / (2 * context.mpf(sigma) ** 2)
        return rational(kl if name == "kl" else -2 * context.expm1(-kl / 4))
    pairs = [(f, r), (1 - f, 1 - r)]
    if name == "hellinger":
        return rational(sum((context.sqrt(a) - context.sqrt(b)) ** 2 for a, b in pairs))
    return rational(sum(a * context.log(a / b) for a, b in pairs if a))


def payoff(means, reference, gamma, noise=None, name="squared"):
    return [
        [
            Fraction(max(row)) - Fraction(f) - Fraction(gamma) * divergence(noise, name, f, r)
            for f, r in zip(row, reference, strict=True)
        ]
        for row in means
    ]


def normalised(weights):
    exact = [Fraction(float(weight)) for weight in weights]
    assert min(exact) >= 0
    total = sum(exact)
    assert abs(total - 1) < 1e-12
    return {at: weight / total for at, weight in enumerate(exact) if weight}


def scores(game, p, prior):
    """What the prior and p really guarantee. The game's value lies between the two."""
    p, prior = normalised(p), normalised(prior)
    lower = min(sum(w * game[m][a] for m, w in prior.items()) for a in range(len(game[0])))
    return lower, max(sum(w * row[a] for a, w in p.items()) for row in game)


def value(game):
    """The game's value, by the textbook simplex with Bland's rule."""
    shift = 1 - min(map(min, game))
    rows, columns = len(game), len(game[0])
    lines = [
        [*(entry + shift for entry in row), *(Fraction(k == r) for k in range(rows)), Fraction(1)]
        for r, row in enumerate(game)
    ]
    cost, basis = (
        [Fraction(-1)] * columns + [Fraction(0)] * (rows + 1),
        [*range(columns, columns + rows)],
    )
    while (column := next((c for c, x in enumerate(cost[:-1]) if x < 0), None)) is not None:
        usable = [r for r in range(rows) if lines[r][column] > 0]
        row = min(usable, key=lambda r: (lines[r][-1] / lines[r][column], basis[r]))
        pivot = [x / lines[row][column] for x in lines[row]]
        *lines, cost = (
            [x - line[column] * y for x, y in zip(line, pivot, strict=True)]
            for line in [*lines, cost]
        )
        lines[row], basis[row] = pivot, column
    return 1 / cost[-1] - shift
