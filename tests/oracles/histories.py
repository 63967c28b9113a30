"""Tiny experiments by brute force over whole histories, with no use of tallies."""

from itertools import product

import numpy as np
from scipy import sparse
from scipy.optimize import linprog


def least_risk(chances, losses, rounds, *, final, cohort=1, allowed=None, prior=None):
    """Solve the sequence form. A variable is a design's own chance of a history and a move."""
    models, decisions, outcomes = chances.shape
    costs, flow = [], {}

    def visit(parent, pulls, totals, likelihoods):
        row, size = len(rows), min(cohort, rounds - pulls.sum())
        rows.append(float(parent is None))
        if parent is not None:
            flow[row, parent] = -1.0
        marks = np.ones(decisions, bool) if allowed is None else allowed(pulls, totals)
        playable = np.flatnonzero(marks) if size else []
        for decision in playable:
            flow[row, (column := len(costs))] = 1.0
            costs.append(
                likelihoods * losses[:, decision] * size if not final else np.zeros(models)
            )
            for shown in product(range(outcomes), repeat=size):
                one, after = np.eye(decisions, dtype=int)[decision], chances[:, decision, shown]
                visit(
                    column,
                    pulls + size * one,
                    totals + sum(shown) * one,
                    likelihoods * after.prod(1),
                )
        for loss in () if len(playable) else losses.T if final else [np.zeros(models)]:
            flow[row, len(costs)] = 1.0
            costs.append(likelihoods * loss)

    rows = []
    visit(None, np.zeros(decisions, int), np.zeros(decisions), np.ones(models))
    risks = np.transpose(costs) if prior is None else (np.array(costs) @ prior)[None]
    answer = linprog(
        np.append(np.zeros(len(costs)), 1.0),
        A_ub=np.column_stack([risks, -np.ones(len(risks))]),
        b_ub=np.zeros(len(risks)),
        A_eq=sparse.coo_array(
            (list(flow.values()), tuple(np.transpose(list(flow)))),
            shape=(len(rows), len(costs) + 1),
        ),
        b_eq=rows,
    )
    assert answer.status == 0
    return answer.fun
