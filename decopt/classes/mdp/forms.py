"""The saved forms of a tabular MDP and of a class of them."""

from collections.abc import Sequence

import numpy as np

from decopt.classes.forms import CLASSES
from decopt.classes.mdp.inputs import Payouts, as_payouts
from decopt.classes.mdp.model_class import MDPClass
from decopt.classes.mdp.policy_table import PolicyTable
from decopt.classes.mdp.tabular import TabularMDP
from decopt.core.errors import InputError
from decopt.core.inputs import SUM_TOLERANCE
from decopt.core.names import Names
from decopt.store.fields import Fields
from decopt.store.form import Form, Saved


def _write_one(mdp: TabularMDP) -> Saved:
    """An axis along which a table does not vary, such as the step, may have one entry."""
    (amounts, chances), is_stationary = mdp.payouts, not mdp.transitions.strides[0]
    paid = {"amounts": amounts, "chances": chances}
    return {
        "horizon": mdp.horizon,
        "initial": mdp.initial,
        "transitions": mdp.transitions[:1] if is_stationary else mdp.transitions,
        "noise": mdp.noise,
        **({"rewards": chances[..., 1]} if mdp.noise == "bernoulli" else paid),
        "state_names": list(mdp.state_names),
        "action_names": list(mdp.action_names),
    }


def _read_one(fields: Fields) -> TabularMDP:
    transitions = fields.chances("transitions", *[None] * 4)
    initial = fields.chances("initial", None)
    tables = transitions[0] if len(transitions) == 1 else transitions
    mdp = TabularMDP(
        tables,
        np.zeros(tables.shape[:-1]),
        initial,
        horizon=fields.count("horizon"),
        noise=fields.choice("noise", ("bernoulli", "fixed")),
        state_names=fields.list_of("state_names", str),
        action_names=fields.list_of("action_names", str),
    )
    if mdp.noise == "bernoulli":
        rewards = fields.numbers("rewards", None, *mdp.shape[1:], None)
        payouts = as_payouts(rewards, rewards.shape, "bernoulli")[1]
    else:
        amounts = fields.numbers("amounts", *[None] * 5)
        payouts = Payouts(amounts, fields.numbers("chances", *[None] * 4, amounts.shape[-1]))
    for table in payouts:
        if any(
            size not in (1, full)
            for size, full in zip(table.shape, mdp.transitions.shape, strict=False)
        ):
            raise InputError(f"The rewards' shape does not broadcast to {mdp.transitions.shape}.")
    # A move that cannot happen needs no distribution of payouts.
    unsummed = np.abs(payouts.chances.sum(axis=-1) - 1) > SUM_TOLERANCE
    if (payouts.chances < 0).any() or (unsummed & (transitions > 0)).any():
        raise InputError("chances has a negative entry, or a row that does not sum to 1.")
    mdp.restore(transitions, initial, payouts)
    return mdp


def _members(mdps: Sequence[TabularMDP], names: Names) -> Saved:
    return {"mdps": [_write_one(mdp) for mdp in mdps], "model_names": list(names)}


def _write_class(models: MDPClass) -> Saved:
    saved = _members(models.mdps, models.model_names)
    if models.lists_policies:
        return {**saved, "policies": models.policies, "decision_names": list(models.decision_names)}
    return {**saved, "max_policies": models.max_policies, "time_limit": models.time_limit}


def _read_class(fields: Fields) -> MDPClass:
    options: Saved = {"model_names": fields.list_of("model_names", str)}
    if fields.has("policies"):
        options["policies"] = fields.numbers("policies", None, None, None)
        options["decision_names"] = fields.list_of("decision_names", str)
    if fields.has("max_policies"):
        options["max_policies"] = fields.count("max_policies", low=0)
    if fields.has("time_limit"):
        options["time_limit"] = fields.number("time_limit")
    return MDPClass([_read_one(part) for part in fields.parts("mdps")], **options)


def _write_table(models: PolicyTable) -> Saved:
    episodes = models.distributions
    listed = {"policies": episodes.policies, "decision_names": list(models.decision_names)}
    return {**_members(episodes.laws.mdps, models.model_names), **listed}


Form(CLASSES, "tabular-mdp", TabularMDP, _write_one, _read_one)
Form(CLASSES, "mdp", MDPClass, _write_class, _read_class)
Form(CLASSES, "mdp-table", PolicyTable, _write_table, lambda fields: _read_class(fields).finite())
