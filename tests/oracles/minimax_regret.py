"""The exact minimax regret of a tiny class, as a linear program over count states."""

import numpy as np
from scipy import sparse
from scipy.optimize import linprog


def minimax_regret(probabilities, gaps, rounds, *, final=False, prior=None):
    """`probabilities` is (models, decisions, outcomes). If `final`, `gaps` is a choice's losses.

    A state counts each (decision, outcome) so far, and fixes every model's likelihood. A
    variable is the algorithm's own share of the chance of reaching a state and playing there.
    """
    if final:  # The choice is one more round. Repeats give as many decisions as choices.
        columns = np.arange(max(probabilities.shape[1], gaps.shape[1]))
        probabilities = probabilities[:, columns % probabilities.shape[1]]
        gaps, rounds = gaps[:, columns % gaps.shape[1]], rounds + 1
    models, decisions, outcomes = probabilities.shape
    chances = probabilities.reshape(models, -1)
    states = [(0,) * chances.shape[1]]
    index = {states[0]: 0}
    flow = {}
    for at, state in enumerate(states):
        for decision in range(decisions):
            flow[at, at * decisions + decision] = 1.0
            for outcome in range(outcomes if sum(state) < rounds - 1 else 0):
                cell = decision * outcomes + outcome
                child = (*state[:cell], state[cell] + 1, *state[cell + 1 :])
                if child not in index:
                    index[child] = len(states)
                    states.append(child)
                flow[index[child], at * decisions + decision] = -1.0
    likelihoods = np.prod(chances[:, None] ** np.array(states), axis=2)
    if final:
        likelihoods *= np.sum(states, axis=1) == rounds - 1
    regrets = (likelihoods[:, :, None] * gaps[:, None]).reshape(models, -1)
    if prior is not None:
        regrets = np.tile(prior @ regrets / prior.sum(), (models, 1))
    size = regrets.shape[1]
    answer = linprog(
        np.append(np.zeros(size), 1.0),
        A_ub=np.column_stack([regrets, -np.ones(models)]),
        b_ub=np.zeros(models),
        A_eq=sparse.coo_array(
            (list(flow.values()), tuple(np.transpose(list(flow)))), shape=(len(states), size + 1)
        ),
        b_eq=np.eye(1, len(states))[0],
    )
    assert answer.status == 0
    return answer.fun
