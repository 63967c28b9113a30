"""A bracket on a risk: a lower bound, and an agent whose risk can be computed."""

import math
from collections.abc import Callable

import numpy as np

from decopt.checking import agents, change_of_measure, lattice, staged, tallies, two_point
from decopt.checking.change_of_measure import check_blind_play, regret_table
from decopt.checking.classes import regret_statement, terms_of
from decopt.checking.proving import Claim, Statement, bracket, require
from decopt.checking.tables import Table
from decopt.core.display import at_least, at_most


def _blind(claim: Claim, table: Table, agent: Claim) -> None:
    terms = terms_of(claim)
    if "region" in claim or claim.get("bayes") or terms.loss.is_final or terms.allowed:
        agents.check_blind(claim, table, agent)
    else:  # Then the bound has no margin, and may take more precision.
        check_blind_play(claim, table, agent["p"])


def _plain(check: Callable[[Claim, Table, Claim], None]) -> Callable[[Claim, Table, Claim], None]:
    """Hold a check to what it knows: the regret on a finite class, with no rules."""

    def held(claim: Claim, table: Table, agent: Claim) -> None:
        require("terms" not in claim and "region" not in claim, "The agent is for other terms.")
        check(claim, table, agent)

    return held


#: By its method, the check of each lower end, and of each upper end that has one. The second kind
#: takes the claim, the table of its class or of its hard models, and the agent's options.
LOWER_CHECKS: dict[str, Callable[[Claim], str]] = {
    "tally": tallies.check_bayes,
    "change-of-measure": change_of_measure.check,
    "staged": staged.check,
    "bayes": lattice.check_bayes,
    "two-point": two_point.check,
}
UPPER_CHECKS: dict[str, Callable[[Claim, Table, Claim], None]] = {
    "tally": tallies.check_design,
    "blind": _blind,
    "elimination": agents.check_elimination,
    "index": agents.check_index,
    "split": agents.check_split,
    "controller": _plain(lattice.check_controller),
}


def state(claim: Claim) -> Statement:
    """Word the claim. An upper end that has no check is left out."""
    words, assumptions = regret_statement(claim, at_least(claim["lower"], 10))
    inner = claim["lower_bound"]
    if terms_of(claim).allowed is not None and inner.get("terms", {}).get("allowed") is None:
        assumptions += ("the rules always allow some decision",) * (
            not terms_of(claim).loss.is_final
        )
    if "region" in claim:
        assumptions += (f"the hard models are members of the {claim['region']['label']}",) * (
            claim["region"]["arguments"] is None
        )
    if not _is_checked(claim):
        return Statement(words, assumptions)
    where = "on that average" if claim.get("bayes") else "on every model"
    agent = f"The saved agent has at most {at_most(claim['upper'], 10)} {where}."
    assumptions += ("the agent sees each outcome before it decides again",)
    assumptions += ("decopt's enclosures of the class on cells are right",) * ("region" in claim)
    assumptions += tuple(claim["guarantee"]["assumptions"])
    return Statement(f"{words} {agent}", assumptions)


def check(claim: Claim) -> str:
    """Check the lower bound as a claim of its own, and then the agent."""
    lower, upper = bracket(claim, "upper")
    require(lower <= upper, "lower is above upper.")
    shared = {key: claim[key] for key in ("class", "policies") if key in claim}
    inner = claim["lower_bound"] | shared
    require(inner["lower"] >= lower, "lower_bound proves less than lower.")
    require(_relaxes(inner, claim), "lower_bound is for another experiment.")
    reason = LOWER_CHECKS[inner["claim"]](inner)
    if not _is_checked(claim):
        why = "rests on simulation" if claim["guarantee"]["delta"] else "has no witness"
        return f"{reason} The upper end {why}, and is not checked."
    table = regret_table(claim | {"value": lower}, [], final=True)
    if claim.get("bayes"):
        claim = claim | {"prior": inner["prior"]}
    UPPER_CHECKS[claim["guarantee"]["method"]](claim, table, claim["agent"])
    return f"{reason} The agent's risk, computed again, is at most upper."


def _is_checked(claim: Claim) -> bool:
    region = claim.get("region")
    if region is not None and region.get("class") is None and region.get("arguments") is None:
        return False
    return bool(claim["guarantee"]["method"] in UPPER_CHECKS and claim["upper"] < math.inf)


def _relaxes(inner: Claim, outer: Claim) -> bool:
    """Tell whether a bound is for the same loss and rounds, under the same rules or fewer."""
    own, asked = terms_of(inner), terms_of(outer)
    return bool(
        (own.loss.kind, own.loss.epsilon) == (asked.loss.kind, asked.loss.epsilon)
        and np.array_equal(np.asarray(own.loss.table), np.asarray(asked.loss.table))
        and own.allowed in (None, asked.allowed)
        # A rule that is asked after every round can bar what it allows to whole cohorts.
        and (own.cohort == asked.cohort or (own.cohort == 1 and own.allowed is None))
        and inner["rounds"] == outer["rounds"]
        and bool(inner.get("bayes")) == bool(outer.get("bayes"))
    )
