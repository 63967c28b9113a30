"""The table of a claim's finite class, and what a claim about it takes for granted."""

from collections.abc import Sequence

from decopt.checking.mdps import MDPTable
from decopt.checking.proving import Claim
from decopt.checking.tables import FiniteTable, Table
from decopt.core.display import counted, exactly


def table_of(claim: Claim, references: Sequence[Claim]) -> Table:
    """Return the class of a claim that uses these saved references."""
    saved = claim["class"]
    if saved["kind"] == "finite":
        return FiniteTable(saved)
    outsiders = [reference["outside"] for reference in references if "outside" in reference]
    return MDPTable(saved, claim.get("policies"), outsiders)


def noise_assumptions(saved: Claim) -> tuple[str, ...]:
    """Say so if the divergences are taken from the file, and not from formulas."""
    if saved.get("noise") != "own" or not saved["tables"]:
        return ()
    return (
        f"the saved tables of the noise {saved['name']} are right: its formulas are not checked",
    )


def regret_statement(claim: Claim, bound: str) -> tuple[str, tuple[str, ...]]:
    """Word a lower bound on regret, and list what every such bound assumes."""
    saved, who = claim["class"], "every algorithm"
    if "policies" in saved:
        when = "before each episode" if "mdps" in saved else "before it sees the context"
        who += f" that picks one of the {len(saved['policies']):,} listed policies {when}"
    elif "mdps" in saved:
        who += " that picks (at random or not) one deterministic Markov policy an episode"
    words = (
        f"In {counted(claim['rounds'], 'round')}, {who} has an expected regret of at least "
        f"{bound} on some model."
    )
    assumptions = ["each outcome is a fresh draw from the model at the decision played"]
    if "policies" in saved:
        assumptions.append("regret is measured from the best listed policy")
    if "mean_rewards" in saved:
        assumptions.append("the algorithm sees the outcomes, and never the rewards")
    return words, (*assumptions, *noise_assumptions(saved))


def dec_words(claim: Claim, of: str, bracket: str) -> str:
    """Word a bracket on the DEC. The reference is named, lest it be read as the worst."""
    ((kind, given),) = claim["reference"].items()
    reference = f"the given {kind} reference"
    if claim.get("responses") is not None:
        reference = "the worst member"
    elif kind == "member":
        saved = claim["class"].get("members", claim["class"])
        reference = f'the member "{saved["model_names"][given]}"'
    at = f"gamma {exactly(claim['gamma'])} and {reference}"
    return f"The {claim['divergence']} DEC{of} at {at} lies in {bracket}."
