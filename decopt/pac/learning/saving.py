"""The stored form of a learner.

Experiments outlive releases. A change to this form adds a migration to ``LEARNERS``,
and a sample file to the tests. Designs are stored and never solved again, so that the
logged propensities stay those that were used.

Version 3 keeps each round's samples with it, and logged ones apart with their propensities.
``stages`` gives the stage of each sample that is counted, so that loading repeats the same bets.
``kept`` lists the policies not yet ruled out, and ``unspent`` is the share of delta in use.
Version 2 has the same fields, but its models did not weigh logged samples, so its bets on those
cannot be repeated. Version 1 has one list of samples, which the rounds' ``start`` divides.
Its claims fail with probability at most ``0.823 delta``, and the rest of delta covers later ones.
"""

import math
from typing import Any

import numpy as np

from decopt.core.arrays import Floats, Ints
from decopt.core.errors import InputError, warn
from decopt.core.inputs import (
    as_choice,
    as_count,
    as_distributions,
    as_floats,
    as_indices,
    as_number,
)
from decopt.core.names import Positions
from decopt.pac.columns import Column, ContextTable, tests
from decopt.pac.inputs import counts_of
from decopt.pac.learning.samples import PlannedRound, SampleBatch, Samples, misfit
from decopt.pac.learning.state import LearnerState, as_propensities
from decopt.pac.learning.tally import counted
from decopt.pac.oracles import AllMapsOracle, Oracle, TableOracle
from decopt.pac.problem import ContextualBandit
from decopt.pac.rules import StumpOracle, TreeOracle
from decopt.store.fields import Fields, Mismatch
from decopt.store.form import Format, Saved

_TABLE = ("policies", "contexts")
#: Version 1's claims in round l fail with chance ``delta / (2 l^2)``, which leaves this share.
_UNSPENT = 1 - math.pi**2 / 12
_CELLS = ("contexts", "actions")
_SETTINGS = ("epsilon", "delta", "reward_range", "sampling", "sigma", "unspent")
_COLUMNS = ("contexts", "actions", "rewards")


def stored_positions(values: Any, argument: str, *layout: str) -> Ints:
    """Read whole numbers that are positions, whatever the names are."""
    return Positions.of(as_indices(values, argument, layout, 2**31, "position"))


def problem_document(problem: ContextualBandit) -> Saved:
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


def _stored_table(table: ContextTable | None) -> Saved | None:
    if table is None:
        return None
    return {"columns": [column._asdict() for column in table.columns], "features": table.features}


def _context_table(stored: Saved, contexts: int) -> ContextTable:
    columns = [
        Column(str(each["name"]), [*map(str, each["levels"])], sorted(map(float, each["edges"])))
        for each in stored["columns"]
    ]
    features = as_floats(stored["features"], "The contexts' features", ("contexts", "features"))
    if features.shape != (contexts, len(tests(columns))):
        raise InputError("its contexts do not match their columns. Use an earlier copy.")
    return ContextTable(columns, features)


def _stored_policies(problem: ContextualBandit) -> Saved:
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


def problem_from(document: Saved, oracle: Oracle | None) -> ContextualBandit:
    """Read a problem, checking it as if a user had typed it."""
    stored, names = document["policies"], None
    kinds = ("table", "table oracle", "stumps", "trees", "all maps", "own oracle")
    kind = as_choice(stored["kind"], "The kind of policies", kinds)
    if kind == "own oracle" and not callable(oracle):
        raise Mismatch("its oracle is code, which is never stored. Give it again, as oracle=.")
    if kind != "own oracle" and oracle is not None:
        raise Mismatch("it holds its own policies. Leave oracle out.")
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


def write_learner(learner: LearnerState) -> Saved:
    """Return the record of a learner."""
    problem, (low, high, sigma) = learner.problem, learner.scale
    logged = np.unique(learner.logged.stages).tolist()
    return {
        "epsilon": learner.epsilon,
        "delta": learner.delta,
        "unspent": learner.unspent,
        "reward_range": [low, high],
        "sigma": sigma,
        "sampling": learner.sampling,
        **problem_document(problem),
        "done": learner.done,
        "policy": learner.policy,
        "regret_bound": learner.regret_bound if learner.regret_bound < math.inf else None,
        "kept": np.flatnonzero(learner.kept),
        "rounds": [
            {"p": each.p, "size": each.size, "start": each.start, **_stored(each.samples, problem)}
            for each in learner.rounds
        ],
        "logged": {
            **_stored(learner.logged, problem),
            "propensities": learner.logged.propensities.tolist(),
            "designs": [learner.tally.stages[stage].p for stage in logged],
        },
    }


def _stored(samples: Samples, problem: ContextualBandit) -> Saved:
    contexts, actions = np.divmod(np.array(samples.cells), problem.shape[1])
    rewards, stages = samples.rewards.tolist(), samples.stages.tolist()
    return {"contexts": contexts, "actions": actions, "rewards": rewards, "stages": stages}


def read_learner(fields: Fields) -> LearnerState:
    """Read a learner, checking all of it as if a user had typed it."""
    document = dict(fields.stored)
    learner = _restored(document, fields.given.take("oracle"))
    if document["version"] == 1:
        _count_again(learner, document)
    elif document["version"] == 2 and (_is_weighed(learner) or learner.tally.refutation):
        learner.withdraw()
    return learner


def _restored(document: Saved, oracle: Oracle | None) -> LearnerState:
    problem = problem_from(document, oracle)
    settings = [document[name] for name in _SETTINGS]
    learner = LearnerState(problem, *settings)
    as_number(learner.unspent, "unspent", low=_UNSPENT, high=1)
    learner.done, bound = document["done"], document["regret_bound"]
    learner.policy = problem.actions_of(stored_positions(document["policy"], "policy", "contexts"))
    learner.regret_bound = math.inf if bound is None else as_number(bound, "regret_bound")
    if problem.policies is not None:
        kept = as_indices(document["kept"], "kept", ("policies",), len(learner.kept), "policy")
        learner.kept = np.isin(np.arange(len(learner.kept)), kept)
    _read(learner, learner.logged, logged := document["logged"], logged["propensities"])
    end = 0
    for stored in document["rounds"]:
        as_distributions(p := _table(stored["p"], "A round's p", problem), "A round's p", _CELLS)
        start = as_count(stored["start"], "A round's start", low=end)
        learner.rounds.append(PlannedRound(p, as_count(stored["size"], "A round's size"), start))
        _read(learner, learner.rounds[-1].samples, stored, None)
        end = start + learner.rounds[-1].size
    sampled = all(np.array_equal(each.p > 0, problem.playable) for each in learner.rounds)
    going = learner.done is False and bool(learner.rounds) and start <= learner.size < end
    if not (sampled and (going or (learner.done is True and bound <= learner.epsilon))):
        raise InputError("its rounds do not match its data. Use an earlier copy.")
    _recount(learner, [_table(p, "A logged design", problem) for p in logged["designs"]])
    return learner


def _is_weighed(learner: LearnerState) -> bool:
    """Tell whether any sample counts for less than a whole one."""
    return bool(learner.tally.totals[0].sum() < learner.tally.size)


def _read(learner: LearnerState, samples: Samples, stored: Saved, propensities: Any) -> None:
    if not any(stored[name] for name in (*_COLUMNS, "stages")):
        return
    contexts, actions = (stored_positions(stored[key], key, "samples") for key in _CELLS)
    cells, rewards = learner.checked(contexts, actions, stored["rewards"])
    chances = np.zeros(0) if propensities is None else as_propensities(propensities, len(cells))
    stages = np.zeros(0, dtype=np.int64)
    if stored["stages"] != []:
        stages = as_indices(stored["stages"], "stages", ("samples",), 2**31, "stage")
    samples.record(cells, rewards, chances, stages[: len(cells)])
    learner.size += len(cells)


def _recount(learner: LearnerState, designs: list[Floats]) -> None:
    """Put each counted sample back in its stage."""
    parts: dict[int, list[tuple[Floats, SampleBatch]]] = {}
    for samples, p in [(learner.logged, None), *((one.samples, one.p) for one in learner.rounds)]:
        stages, cells, rewards = map(np.array, (samples.stages, samples.cells, samples.rewards))
        numbers, sizes = np.unique(stages, return_counts=True)
        groups = np.split(np.argsort(stages, kind="stable"), sizes.cumsum())[:-1]
        chances = np.array(samples.propensities) if p is None else p.take(cells)
        used = designs if p is None else [p] * len(groups)
        for number, rows, design in zip(numbers.tolist(), groups, used, strict=True):
            shares = design.take(cells[rows]) / chances[rows]
            stage = parts.setdefault(number, [])
            stage.append((design, SampleBatch(cells[rows], rewards[rows], shares)))
            if not np.array_equal(design, stage[0][0]) or design.min() < 0 or shares.max() > 1:
                raise InputError("its stages do not match its data. Use an earlier copy.")
    for number in range(len(parts)):
        learner.tally = learner.tally.opened(parts[number][0][0])
        for _, batch in parts[number]:
            learner.tally = learner.tally.added(batch)


def _from_version_1(document: Saved) -> Saved:
    """Divide the one list of samples among the rounds, with none of them counted yet."""
    stored = document["rounds"]
    ends = [*(each["start"] for each in stored[1:]), None]
    rounds = [
        {**each, "stages": []} | {name: document[name][each["start"] : end] for name in _COLUMNS}
        for each, end in zip(stored, ends, strict=False)
    ]
    added: Saved = {
        "sigma": None,
        "context_table": None,
        "unspent": _UNSPENT if len(stored) > 1 or document["done"] else 1.0,
        "playable": [True] * len(document["action_names"]),
        "kept": [*range(len(document["policies"].get("table", ())))],
        "logged": {name: [] for name in (*_COLUMNS, "stages", "propensities", "designs")},
    }
    return document | added | {"rounds": rounds}


def _count_again(learner: LearnerState, document: Saved) -> None:
    """Count the data of version 1, whose claims stand, with the delta that they left."""
    if {len(document[name]) for name in _COLUMNS} != {learner.size}:
        raise InputError("its rounds do not match its data. Use an earlier copy.")
    withdrawn, none = False, np.zeros(0)
    for number, each in enumerate(learner.rounds[: None if learner.done else -1], 1):
        cells, rewards = np.array(each.samples.cells), np.array(each.samples.rewards)
        if reason := misfit(learner.problem, counts_of(cells, each.p.shape), each.p):
            warn(
                f"Round {number} does not fit its plan: {reason}. Its samples are not counted, and "
                "the saved regret bound is withdrawn."
            )
            withdrawn = True
            continue
        batch = SampleBatch(cells, rewards, np.ones(len(cells)))
        learner.tally, stages = counted(learner.tally, each.p, batch, True)
        each.samples.record(cells[:0], none, none, stages)
    if withdrawn:
        learner.withdraw()


def _table(values: Any, argument: str, problem: ContextualBandit) -> Floats:
    table = as_floats(values, argument, _CELLS)
    if table.shape != problem.shape:
        raise InputError(f"{argument} has shape {table.shape}, not {problem.shape}.")
    return table


LEARNERS = Format("decopt-pac-learner", migrations=[_from_version_1, dict])
