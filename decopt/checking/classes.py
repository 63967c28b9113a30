"""The table of a claim's finite class, and what a claim about it takes for granted."""

from collections.abc import Sequence
from typing import NamedTuple

from decopt.checking.mdps import MDPTable
from decopt.checking.proving import Claim
from decopt.checking.tables import FiniteTable, Table
from decopt.core.display import counted, exactly, interval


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


class Wording(NamedTuple):
    """The facts about a class that the words of a lower bound on regret depend on."""

    #: How many policies are listed, if the decisions are a list of policies.
    policies: int | None
    episodic: bool
    sees_rewards: bool

    @property
    def restriction(self) -> str:
        """Which algorithms the decisions allow, to follow the word "algorithm"."""
        if self.policies is not None:
            when = "before each episode" if self.episodic else "before it sees the context"
            return f" that picks one of the {self.policies:,} listed policies {when}"
        markov = " that picks (at random or not) one deterministic Markov policy an episode"
        return markov * self.episodic

    @property
    def assumptions(self) -> tuple[str, ...]:
        """What every such bound takes for granted."""
        return (
            "each outcome is a fresh draw from the model at the decision played",
            *["regret is measured from the best listed policy"] * (self.policies is not None),
            *["the algorithm sees the outcomes, and never the rewards"] * (not self.sees_rewards),
        )

    def claim(self, rounds: int, bound: str) -> str:
        """Word the bound."""
        return (
            f"In {counted(rounds, 'round')}, every algorithm{self.restriction} has an expected "
            f"regret of at least {bound} on some model."
        )


def regret_statement(claim: Claim, bound: str) -> tuple[str, tuple[str, ...]]:
    """Word a saved lower bound on regret, and list what it assumes."""
    saved = claim["class"]
    policies = len(saved["policies"]) if "policies" in saved else None
    wording = Wording(policies, "mdps" in saved, "mean_rewards" not in saved)
    return wording.claim(claim["rounds"], bound), (*wording.assumptions, *noise_assumptions(saved))


def dec_words(claim: Claim, of: str) -> str:
    """Word a bracket on the DEC. The reference is named, lest it be read as the worst."""
    ((kind, given),) = claim["reference"].items()
    reference = f"the given {kind} reference"
    if claim.get("responses") is not None:
        reference = "the worst member"
    elif kind == "member":
        saved = claim["class"].get("members", claim["class"])
        reference = f'the member "{saved["model_names"][given]}"'
    at = f"gamma {exactly(claim['gamma'])} and {reference}"
    bracket = interval(claim["lower"], claim["upper"])
    return f"The {claim['divergence']} DEC{of} at {at} lies in {bracket}."
