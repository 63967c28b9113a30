"""A problem without its rewards, as a learner's file holds it."""

from typing import Any

import numpy as np

from decopt.arrays import Ints
from decopt.errors import InputError
from decopt.inputs import as_choice, as_floats, as_indices
from decopt.names import Positions
from decopt.pac.columns import Column, tests
from decopt.pac.oracles import AllMapsOracle, Oracle, TableOracle
from decopt.pac.problem import ContextualBandit
from decopt.pac.rules import ContextTable
from decopt.pac.trees import StumpOracle, TreeOracle

_TABLE = ("policies", "contexts")


def stored_positions(values: Any, argument: str, *layout: str) -> Ints:
    """Read whole numbers that are positions, whatever the names are."""
    return Positions.of(as_indices(values, argument, layout, 2**31, "position"))


def problem_document(problem: ContextualBandit) -> dict[str, Any]:
    """Return the problem's fields."""
    return {
        "context_names": list(problem.context_names),
        "action_names": list(problem.action_names),
        "context_probabilities": problem.context_probabilities,
        "features": problem.features,
        "playable": problem.playable,
        "context_table": _stored_table(problem.context_table),
        "policies": _stored_policies(problem),
    }


def _stored_table(table: ContextTable | None) -> dict[str, Any] | None:
    if table is None:
        return None
    return {"columns": [column._asdict() for column in table.columns], "features": table.features}


def _context_table(stored: dict[str, Any], contexts: int) -> ContextTable:
    columns = [
        Column(str(each["name"]), [*map(str, each["levels"])], sorted(map(float, each["edges"])))
        for each in stored["columns"]
    ]
    features = as_floats(stored["features"], "The contexts' features", ("contexts", "features"))
    if features.shape != (contexts, len(tests(columns))):
        raise InputError("its contexts do not match their columns. Use an earlier copy.")
    return ContextTable(columns, features)


def _stored_policies(problem: ContextualBandit) -> dict[str, Any]:
    oracle = problem.oracle
    # By exact type, as a subclass may hold code.
    listed = oracle if type(oracle) is TableOracle else problem
    if listed.policies is not None:
        kind = "table" if oracle is None else "table oracle"
        return {"kind": kind, "table": listed.policies.tolist(), "names": [*listed.policy_names]}
    if isinstance(oracle, StumpOracle) and type(oracle) in (StumpOracle, TreeOracle):
        kind = "stumps" if type(oracle) is StumpOracle else "trees"
        table = oracle.context_features.tolist()
        return {"kind": kind, "table": table, "names": [*oracle.feature_names]}
    return {"kind": "all maps" if type(oracle) is AllMapsOracle else "own oracle"}


def problem_from(document: dict[str, Any], oracle: Oracle | None) -> ContextualBandit:
    """Read a problem, checking it as if a user had typed it."""
    stored, names = document["policies"], None
    kinds = ("table", "table oracle", "stumps", "trees", "all maps", "own oracle")
    kind = as_choice(stored["kind"], "The kind of policies", kinds)
    if kind == "own oracle" and not callable(oracle):
        raise InputError("its oracle is code, which is never stored. Give it again, as oracle=.")
    if kind != "own oracle" and oracle is not None:
        raise InputError("it holds its own policies. Leave oracle out.")
    policies: Any = oracle
    if kind == "table":
        policies, names = stored_positions(stored["table"], "policies", *_TABLE), stored["names"]
    elif kind == "table oracle":
        policies = TableOracle(
            stored_positions(stored["table"], "policies", *_TABLE), policy_names=stored["names"]
        )
    elif kind in ("stumps", "trees"):
        search = StumpOracle if kind == "stumps" else TreeOracle
        policies = search(stored["table"], feature_names=stored["names"])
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
        playable=np.array(document["playable"]),
    )
    # As stored: normalising them again could move their last digits, and the run with them.
    stored = as_floats(document["context_probabilities"], "context_probabilities", ("contexts",))
    problem.context_probabilities = stored
    if document["context_table"] is not None:
        problem.context_table = _context_table(document["context_table"], len(stored))
    return problem
