"""The saved forms of an optimal design, of the PAC complexity and of one round's design."""

from typing import Any

from decopt.checking import designs
from decopt.checking.proving import Claim
from decopt.core.arrays import frozen
from decopt.core.names import Positions, as_names
from decopt.pac.designs.hardness import ComplexityResult
from decopt.pac.designs.optimal import OptimalDesign
from decopt.pac.designs.results import DesignResult
from decopt.pac.designs.rounds import RoundResult
from decopt.pac.designs.search import cell_gaps
from decopt.pac.problem import ContextualBandit
from decopt.pac.programs.contrasts import totals
from decopt.store.claims import RESULTS, ClaimForm, read_bracket, write_bracket
from decopt.store.fields import Fields

_NAMES = ("context_names", "action_names", "policy_names")
_SHOWN = ("uniform", "saving", "samples")


def _write_optimal(result: OptimalDesign) -> Claim:
    return {
        "features": result.features,
        "targets": None if result.kind == "G-optimal" else result.targets,
        "decision_names": list(result.decisions),
        "target_names": list(result.target_names),
        **write_bracket(result),
        "p": result.p,
        "interior": result.interior,
        "weights": result.weights,
    }


def _read_optimal(fields: Fields) -> OptimalDesign:
    features = targets = fields.numbers("features", None, None)
    name = "G-optimal"
    if fields.has("targets"):
        targets = fields.numbers("targets", None, features.shape[1])
        name = "c-optimal" if len(targets) == 1 else "transductive"
    return OptimalDesign(
        **read_bracket(fields),
        p=fields.numbers("p", len(features)),
        interior=fields.numbers("interior", len(features)),
        weights=fields.numbers("weights", len(targets)),
        decisions=as_names(fields.list_of("decision_names", str), len(features), "decision_names"),
        target_names=as_names(fields.list_of("target_names", str), len(targets), "target_names"),
        kind=name,
        features=features,
        targets=targets,
    )


def _write_design(result: DesignResult) -> Claim:
    problem = result.problem
    saved = {
        "context_probabilities": problem.context_probabilities,
        "rewards": problem.rewards,
        "policies": problem.policies,
        "features": problem.features,
        "playable": problem.playable.astype(int),
        "context_names": list(problem.context_names),
        "action_names": list(problem.action_names),
        "policy_names": list(problem.policy_names),
    }
    witnesses = {"baseline": result.baseline, "p": result.p, "weights": result.weights}
    return {"problem": saved, **write_bracket(result), **witnesses}


def _read_problem(fields: Fields) -> ContextualBandit:
    rewards = fields.numbers("rewards", None, None)
    contexts, actions = rewards.shape
    chances = fields.chances("context_probabilities", contexts)
    policies = fields.positions("policies", actions, None, contexts)
    names: dict[str, Any] = {name: fields.list_of(name, str) for name in _NAMES}
    features = fields.numbers("features", *rewards.shape, None) if fields.has("features") else None
    playable = fields.positions("playable", 2, *rewards.shape) > 0
    problem = ContextualBandit(
        chances, rewards, Positions.of(policies), features=features, playable=playable, **names
    )
    problem.context_probabilities = chances  # The file's own, to the last digit.
    return problem


def _read_design(fields: Fields) -> dict[str, Any]:
    problem = _read_problem(fields.part("problem"))
    baseline = fields.positions("baseline", problem.shape[1], problem.shape[0])
    assert problem.policies is not None
    return {
        **read_bracket(fields),
        "p": fields.numbers("p", *problem.shape),
        "weights": fields.numbers("weights", len(problem.policies)),
        "policies": frozen(Positions.of(problem.policies)),
        "policy_names": problem.policy_names,
        "gaps": totals(cell_gaps(problem, baseline), problem.policies)[0],
        "baseline": frozen(Positions.of(baseline)),
        "baseline_name": problem.name_of(baseline),
        "context_names": problem.context_names,
        "action_names": problem.action_names,
        "oracle_calls": 0,
        "problem": problem,
    }


def _write_complexity(result: ComplexityResult) -> Claim:
    asked = {"epsilon": result.epsilon, "delta": result.delta}
    shown = {"uniform": result.uniform, "saving": result.saving, "samples": result.samples}
    return {**_write_design(result), **asked, **shown}


def _read_complexity(fields: Fields) -> ComplexityResult:
    numbers: dict[str, Any] = {name: fields.number(name) for name in ("epsilon", "delta", *_SHOWN)}
    return ComplexityResult(**_read_design(fields), **numbers)


def _write_round(result: RoundResult) -> Claim:
    own = {"samples": result.samples, "delta": result.delta, "gammas": result.gammas}
    return {**_write_design(result), **own}


def _read_round(fields: Fields) -> RoundResult:
    parts = _read_design(fields)
    return RoundResult(
        **parts,
        samples=fields.count("samples", high=10**18),
        delta=fields.number("delta"),
        gammas=fields.numbers("gammas", len(parts["weights"])),
    )


ClaimForm(
    RESULTS,
    "optimal-design",
    OptimalDesign,
    _write_optimal,
    _read_optimal,
    designs.state_optimal,
    designs.check_optimal,
)
ClaimForm(
    RESULTS,
    "complexity",
    ComplexityResult,
    _write_complexity,
    _read_complexity,
    designs.state_complexity,
    designs.check_complexity,
)
ClaimForm(
    RESULTS,
    "round-design",
    RoundResult,
    _write_round,
    _read_round,
    designs.state_round,
    designs.check_round,
)
