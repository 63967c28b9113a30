"""Make the checkpoints in ``pickles/``, and record what release 0.1.0 does on resuming them.

Run it with the package of commit 6266181, and no other, first on the path::

    PYTHONPATH=<a checkout of 6266181> python tests/release/make_pickles.py

For each ``<name>.pickle``, ``expected.json`` holds the ``state`` just after loading, the next
``steps`` with their contexts and outcomes, and the ``final`` state. ``resume`` replays such an
entry on any agent, and returns what to compare with it.
"""

import json
import math
import pickle
from pathlib import Path

import numpy as np

import decopt
from decopt import online

FOLDER = Path(__file__).with_name("pickles")
ROUNDS, STEPS = 36, 6
CHOICE = ("round", "decision", "name", "p", "gamma", "dec", "dec_lower", "active", "policy")
CERTIFICATE = ("bound", "delta", "rounds", "dec_sum", "gamma", "estimation_error", "misses")


def plain(value):
    """Convert to JSON's types. Infinity and NaN become strings, which ``float`` reads back."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [plain(each) for each in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def state(agent, context):
    found = {"played": agent.played, "updates": agent.updates}
    if hasattr(agent, "certificate"):
        certificate = agent.certificate()
        found["certificate"] = {name: getattr(certificate, name) for name in CERTIFICATE}
    estimator = getattr(agent, "estimator", None)
    if estimator is not None:
        found["estimator"] = type(estimator).__name__
        if hasattr(estimator, "weights"):
            found["weights"] = estimator.weights
        else:
            estimate = estimator.predict(context)
            if isinstance(estimate, decopt.TabularMDP):
                estimate = {"transitions": estimate.transitions, "rewards": estimate.rewards}
            found["prediction"] = estimate
    return plain(found)


def act(agent, context):
    return agent.act() if context is None else agent.act(context)


def step(choice, context, outcome):
    fields = {key: getattr(choice, key) for key in CHOICE if key != "active"}
    fields["active"] = choice.active if hasattr(choice, "active") else choice.kept
    return plain({"context": context, "outcome": outcome} | fields)


def resume(agent, entry):
    """Feed an agent an entry's contexts and outcomes, and return the entry that it makes."""
    first = entry["steps"][0]["context"]
    found = {"agent": type(agent).__name__, "state": state(agent, first), "steps": []}
    for each in entry["steps"]:
        choice = act(agent, each["context"])
        agent.update(choice, each["outcome"])
        found["steps"].append(step(choice, each["context"], each["outcome"]))
    return found | {"final": state(agent, first)}


def cases():
    """Yield a name, an agent, a function that draws contexts, and one that draws outcomes."""
    from sklearn.linear_model import SGDRegressor

    means = np.array([[0.58, 0.5, 0.41], [0.47, 0.61, 0.52], [0.44, 0.53, 0.63]])
    arms = np.array([[1.0, 0.1], [0.2, 0.9], [0.6, 0.7], [-0.4, 0.5]])
    effects = np.array([[0.5, -0.2], [0.1, 0.4], [-0.3, 0.2]])
    edges = np.array([[1, 1, 0], [0, 1, 1], [0, 0, 1]])
    finite = decopt.FiniteClass
    coins = finite.bernoulli(means, decision_names=["red", "green", "blue"])
    gaussian = finite.gaussian(means, 0.5)
    dice = finite.categorical(
        np.stack([0.7 * (1 - means), 0.3 * (1 - means), means], 2), [0, 0.4, 1]
    )
    cells = [[[0.6, 0.45], [0.4, 0.55]], [[0.45, 0.6], [0.42, 0.58]], [[0.5, 0.62], [0.6, 0.43]]]
    policies = [[0, 0], [0, 1], [1, 0], [1, 1]]
    contextual = finite.contextual(cells, [0.4, 0.6], policies, noise="bernoulli")
    moves = np.array([[[0.8, 0.2], [0.3, 0.7]], [[0.6, 0.4], [0.1, 0.9]]])
    mdps = [decopt.TabularMDP(moves, rewards, [1, 0], horizon=2) for rewards in cells]
    linear = decopt.LinearClass(arms)
    observed = decopt.LinearClass(arms, observations=[arms[[at, at - 1]] for at in range(4)])
    graph = decopt.LinearClass.from_graph(edges)
    polytope = decopt.PolytopeClass.lipschitz([0.0, 0.4, 1.0])

    def member(models):
        return lambda choice, rng: models.sample(1, choice.decision, rng=rng)

    def noisy(truth):
        return lambda choice, rng: truth[choice.decision] + 0.3 * rng.normal()

    def episode(choice, rng):
        return mdps[1].sample(choice.policy, rng=rng)

    def neighbours(choice, rng):
        seen = np.flatnonzero(edges[choice.decision])
        return {graph.decision_names[at]: means[1, at] + 0.3 * rng.normal() for at in seen}

    def readings(choice, rng):
        return observed.observations[choice.decision] @ [0.3, 0.6] + 0.3 * rng.normal(size=2)

    def vector(rng):
        return rng.normal(size=2).round(3)

    def table(rng):
        return rng.normal(size=(3, 2)).round(3)

    def by_vector(choice, rng):
        return effects[choice.decision] @ choice.context + 0.3 * rng.normal()

    def by_table(choice, rng):
        return effects[0] @ choice.context[choice.decision] + 0.3 * rng.normal()

    def by_cell(choice, rng):
        return int(rng.random() < cells[1][choice.context][choice.decision])

    flip, line = member(coins), noisy(arms @ [0.3, 0.6])
    plan = {"rounds": 100, "rng": 1}
    for name, models, options, outcome in [
        ("bernoulli", coins, {}, flip),
        ("confidence", coins, {"confidence": 0.95, "gamma": 20.0}, flip),
        ("gaussian", gaussian, {}, member(gaussian)),
        ("means", finite(means), {}, noisy(means[1])),
        ("categorical", dice, {}, member(dice)),
        ("contextual", contextual, {}, member(contextual)),
        ("mdp", decopt.MDPClass(mdps), {}, episode),
        ("hull", coins.convex_hull(), {}, flip),
        ("linear", linear, {}, line),
        ("observations", observed, {}, readings),
        ("graph", graph, {}, neighbours),
        ("polytope", polytope, {}, noisy(means[1])),
        ("gradient_descent", linear, {"estimator": online.GradientDescent(linear)}, line),
    ]:
        yield f"e2d_{name}", online.E2D(models, **options, **plan), None, outcome
    descent = online.GradientDescent(3)
    sklearn = online.SklearnRegressor(3, SGDRegressor(random_state=0))
    for name, models, options, context, outcome in [
        ("plain", 3, {}, None, noisy(means[1])),
        ("finite", coins, {}, None, flip),
        ("vector", ["email", "call", "wait"], {}, vector, by_vector),
        ("table", 3, {"rule": "squarecb"}, table, by_table),
        ("contextual", contextual, {"confidence": 0.95}, lambda rng: rng.integers(2), by_cell),
        ("gradient_descent", 3, {"estimator": descent}, vector, by_vector),
        ("sklearn", 3, {"estimator": sklearn}, vector, by_vector),
    ]:
        yield f"squarecb_{name}", online.SquareCB(models, **options, **plan), context, outcome
    yield "tabular_e2d", online.TabularE2D(mdps[1].shape, **plan), None, episode
    yield "ucb", online.UCB(coins, **plan), None, flip
    yield "linucb", online.LinUCB(linear, **plan), None, line
    yield "linucb_vector", online.LinUCB(3, **plan), vector, by_vector
    yield "thompson_finite", online.ThompsonSampling(coins, **plan), None, flip
    yield "thompson_linear", online.ThompsonSampling(linear, **plan), None, line
    yield "information_directed", online.InformationDirectedSampling(coins, **plan), None, flip


def play(agent, contexts, outcomes, rounds, rng):
    steps = []
    for _ in range(rounds):
        context = None if contexts is None else plain(contexts(rng))
        choice = act(agent, context)
        outcome = plain(outcomes(choice, rng))
        agent.update(choice, outcome)
        steps.append(step(choice, context, outcome))
    return steps


def main():
    lines = []
    for name, agent, contexts, outcomes in cases():
        rng = np.random.default_rng(0)
        play(agent, contexts, outcomes, ROUNDS, rng)
        saved = pickle.dumps(agent, protocol=4)
        steps = play(agent, contexts, outcomes, STEPS, rng)
        entry = resume(pickle.loads(saved), {"steps": steps})
        assert entry["steps"] == steps, f"{name} does not resume exactly"
        (FOLDER / f"{name}.pickle").write_bytes(saved)
        lines.append(f'"{name}": {json.dumps(entry, allow_nan=False)}')
    (FOLDER / "expected.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
