"""The stored form of a learner.

Experiments outlive releases. A change to this form raises ``VERSION``, keeps reading every older
one, and adds a sample file to the tests. Designs are stored and never solved again, so that the
logged propensities stay those that were used.
"""

from typing import Any

import numpy as np

from decopt.arrays import Floats
from decopt.errors import InputError
from decopt.inputs import as_choice, as_count, as_distributions, as_floats, as_number
from decopt.pac.labelled import Positions
from decopt.pac.oracles import AllMapsOracle, Oracle, StumpOracle, TableOracle
from decopt.pac.plan import Stage
from decopt.pac.problem import ContextualBandit
from decopt.pac.state import State
from decopt.storage import FilePath, read_json, write_json

FORMAT, VERSION = "decopt-pac-learner", 1
_SETTINGS = ("epsilon", "delta", "reward_range", "sampling")
_CELLS = ("contexts", "actions")


def save_state(learner: State, path: FilePath) -> None:
    """Write a learner."""
    problem = learner.problem
    contexts, actions = np.divmod(np.array(learner.cells, dtype=np.int64), problem.shape[1])
    document = {
        "format": FORMAT,
        "version": VERSION,
        **{name: getattr(learner, name) for name in _SETTINGS},
        "context_names": list(problem.context_names),
        "action_names": list(problem.action_names),
        "context_probabilities": problem.context_probabilities.tolist(),
        "features": None if problem.features is None else problem.features.tolist(),
        "policies": _stored_policies(problem),
        "done": learner.done,
        "policy": learner.policy.tolist(),
        "regret_bound": learner.regret_bound,
        "estimate": learner.estimate.tolist(),
        "rounds": [
            {"p": p.tolist(), "size": size, "start": start, "baseline": baseline.tolist()}
            for p, size, start, baseline in learner.stages
        ],
        "contexts": contexts.tolist(),
        "actions": actions.tolist(),
        "rewards": learner.rewards.tolist(),
    }
    write_json(path, document)


def load_state(path: FilePath, oracle: Oracle | None) -> State:
    """Read a learner, checking all of it as if a user had typed it."""
    document = read_json(path, FORMAT, VERSION)
    try:
        return _restored(document, oracle)
    except InputError as error:
        raise InputError(f'Cannot load "{path}": {error}') from error
    except (KeyError, TypeError, OverflowError) as error:
        raise InputError(
            f'"{path}" is damaged: a field is missing or of the wrong kind ({error!r}). Use an '
            "earlier copy."
        ) from error


def _stored_policies(problem: ContextualBandit) -> dict[str, Any]:
    oracle = problem.oracle
    # By exact type, as a subclass may hold code.
    listed = oracle if type(oracle) is TableOracle else problem
    if listed.policies is not None:
        kind = "table" if oracle is None else "table oracle"
        return {"kind": kind, "table": listed.policies.tolist(), "names": [*listed.policy_names]}
    if type(oracle) is StumpOracle:
        table = oracle.context_features.tolist()
        return {"kind": "stumps", "table": table, "names": [*oracle.feature_names]}
    return {"kind": "all maps" if type(oracle) is AllMapsOracle else "own oracle"}


def _problem(document: dict[str, Any], oracle: Oracle | None) -> ContextualBandit:
    stored, names = document["policies"], None
    kinds = ("table", "table oracle", "stumps", "all maps", "own oracle")
    kind = as_choice(stored["kind"], "The kind of policies", kinds)
    if kind == "own oracle" and not callable(oracle):
        raise InputError("its oracle is code, which is never stored. Give it again, as oracle=.")
    if kind != "own oracle" and oracle is not None:
        raise InputError("it holds its own policies. Leave oracle out.")
    policies: Any = oracle
    if kind == "table":
        policies, names = stored["table"], stored["names"]
    elif kind == "table oracle":
        policies = TableOracle(stored["table"], policy_names=stored["names"])
    elif kind == "stumps":
        policies = StumpOracle(stored["table"], feature_names=stored["names"])
    elif kind == "all maps":
        policies = AllMapsOracle()
    problem = ContextualBandit(
        document["context_probabilities"],
        None,
        policies,
        features=document["features"],
        context_names=document["context_names"],
        action_names=document["action_names"],
        policy_names=names,
    )
    # As stored: normalising them again could move their last digits, and the run with them.
    stored = as_floats(document["context_probabilities"], "context_probabilities", ("contexts",))
    problem.context_probabilities = stored
    return problem


def _restored(document: dict[str, Any], oracle: Oracle | None) -> State:
    problem = _problem(document, oracle)
    learner = State(problem, *(document[name] for name in _SETTINGS))
    learner.done = document["done"]
    learner.policy = problem.actions_of(list(document["policy"]))
    learner.regret_bound = as_number(document["regret_bound"], "regret_bound")
    learner.estimate = _table(document["estimate"], "estimate", problem)
    data = [document[name] for name in ("contexts", "actions", "rewards")]
    if any(data):
        learner.record(*learner.checked(*(np.array(part).view(Positions) for part in data)))
    end = 0
    for stored in document["rounds"]:
        p = _table(stored["p"], "A round's p", problem)
        as_distributions(p, "A round's p", _CELLS)
        start = as_count(stored["start"], "A round's start", low=end, high=len(learner.rewards))
        size = as_count(stored["size"], "A round's size")
        baseline = problem.actions_of(list(stored["baseline"]), "A round's baseline")
        learner.stages.append(Stage(p, size, start, baseline))
        end = start + size
    stages = learner.stages
    logged = stages[0].start == 0 if stages else len(learner.rewards) == 0
    sampled = all(stage.p.all() for stage in stages)
    proved = learner.regret_bound <= learner.epsilon or not learner.done
    if not (logged and sampled and proved and learner.done is (len(learner.rewards) >= end)):
        raise InputError("its rounds do not match its data. Use an earlier copy.")
    return learner


def _table(values: Any, argument: str, problem: ContextualBandit) -> Floats:
    table = as_floats(values, argument, _CELLS)
    if table.shape != problem.shape:
        raise InputError(f"{argument} has shape {table.shape}, not {problem.shape}.")
    return table
