"""Recognises a function whose entries are each a curve of a linear form: ``expit(X @ theta)``."""

from typing import NamedTuple

import numpy as np

from decopt.core.arrays import Floats
from decopt.numerics.intervals import affine
from decopt.numerics.intervals.affine import Affine
from decopt.numerics.intervals.tracing import Step, Traced

#: A form is taken for linear if its error is within this share of its size.
_LINEAR = 1e-12


class Link(NamedTuple):
    """Entrywise steps that lead from linear forms to a function's values.

    With ``t`` as in :mod:`affine`, entry ``a`` depends on its predictor ``slopes[a] . t`` alone.
    """

    slopes: Floats
    #: Each linear form, as a multiple of the predictors and a rest.
    sources: list[tuple[Affine, Floats, Affine]]
    steps: list[Step]
    result: Affine

    @classmethod
    def of(cls, result: Affine, recorded: list[Step], slopes: Floats | None) -> "Link | None":
        """Follow a run on one box back from its result. Forms are told apart by identity.

        The predictors are those of ``slopes`` or, if none are given, the first that are met.
        """
        needed, steps = {id(result): result}, list[Step]()
        for step in reversed(recorded):
            if id(step.result) in needed and step.name != "matmul" and not _is_linear(step.result):
                del needed[id(step.result)]
                needed |= {id(each): each for each in step.operands if isinstance(each, Affine)}
                steps.append(step)
        sources, flat = [], np.zeros((1, 1, 1))
        for form in needed.values():
            if not form.shape == result.shape == (len(result.center),):
                return None
            own = form.slopes[..., 0]
            slopes = own if slopes is None else slopes
            factors = np.nan_to_num(np.vecdot(own, slopes) / np.vecdot(slopes, slopes))[:, None]
            misses = np.abs(own - factors * slopes) + affine.ROUNDING * np.abs(own)
            center, error = form.center, 2 * (form.error + misses.sum(axis=1, keepdims=True))
            if not _is_linear(form._replace(error=error / 4)):
                return None
            rest = Affine(center, error, center - error, center + error, flat, flat)
            sources.append((form, factors, rest))
        return None if slopes is None else cls(slopes, sources, steps[::-1], result)

    def enclose(self, edges: Floats) -> Traced:
        """Enclose each entry in one parameter, between the neighbours in its row of ``edges``."""
        line = Traced.of_boxes(edges[:1, :-1].T, edges[:1, 1:].T)
        cells = affine.between(edges[:, :-1], edges[:, 1:], np.ones((len(edges), 1, 1)))
        known = {
            id(form): line.like(affine.add(affine.scale(cells, factors), rest))
            for form, factors, rest in self.sources
        }
        for result, name, operands in self.steps:
            known[id(result)] = line.compute(name, *(known.get(id(it), it) for it in operands))
        return known[id(self.result)]


def _is_linear(form: Affine) -> bool:
    size = np.abs(form.center) + np.abs(form.slopes).sum(axis=-2)
    return bool((form.error <= _LINEAR * size + 1e-100).all())
