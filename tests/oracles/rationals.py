"""Arrays of floats as arrays of fractions."""

from fractions import Fraction

import numpy as np

exact = np.vectorize(Fraction, otypes=[object])


def exact_distribution(weights):
    return exact(weights) / exact(weights).sum()
