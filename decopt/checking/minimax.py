"""A bracket on the minimax regret: a lower bound, and an agent whose regret can be computed."""

from decopt.checking import change_of_measure, lattice, staged
from decopt.checking.change_of_measure import check_blind_play, regret_table
from decopt.checking.classes import regret_statement
from decopt.checking.proving import Claim, Statement, bracket, require
from decopt.core.display import at_least, at_most

#: The check of each kind of lower end.
LOWER_CHECKS = {
    "change-of-measure": change_of_measure.check,
    "staged": staged.check,
    "bayes": lattice.check_bayes,
}


def state(claim: Claim) -> Statement:
    """Word the claim."""
    words, assumptions = regret_statement(claim, at_least(claim["lower"], 10))
    agent = f"The saved agent has at most {at_most(claim['upper'], 10)} on every model."
    return Statement(
        f"{words} {agent}", (*assumptions, "the agent sees each outcome before it acts again")
    )


def check(claim: Claim) -> str:
    """Check the lower bound as a claim of its own, and then the agent."""
    bracket(claim, "upper")
    inner = claim["lower_bound"] | {
        key: claim[key] for key in ("class", "policies") if key in claim
    }
    covered = inner["lower"] >= claim["lower"] and inner["rounds"] <= claim["rounds"]
    require(covered, "lower_bound proves less than lower.")
    reason = LOWER_CHECKS[inner["claim"]](inner)
    table = regret_table(claim | {"value": claim["lower"]}, [])
    if "p" in claim["agent"]:
        check_blind_play(claim, table, claim["agent"]["p"])
    else:
        lattice.check_controller(claim, table, claim["agent"])
    return f"{reason} The agent's regret, computed again, is at most upper."
