"""The table of a claim's finite class, and what a claim about it takes for granted."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from decopt.checking.intervals import Arithmetic, Interval
from decopt.checking.lqr import LQRTable
from decopt.checking.mdps import MDPTable
from decopt.checking.proving import Claim, numbers, require
from decopt.checking.tables import FiniteTable, Table
from decopt.core.arrays import Ints
from decopt.core.display import counted, exactly, interval
from decopt.core.experiment import LOSSES, PLAIN, TIE, WIDEST_TIE, Loss, Terms, as_allowed


def table_of(claim: Claim, references: Sequence[Claim]) -> Table:
    """Return the class of a claim that uses these saved references."""
    saved = claim["class"]
    if saved["kind"] == "finite":
        return FiniteTable(saved)
    if saved["kind"] == "lqr":
        return LQRTable(saved)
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

    def claim(self, rounds: int, bound: str, terms: Terms = PLAIN, *, bayes: bool = False) -> str:
        """Word the bound."""
        risk = "a " * (terms.loss.kind == "error") or "an expected "
        return (
            f"In {counted(rounds, 'round')}{terms.rules}, every algorithm{self.restriction} has "
            f"{risk}{terms.loss.words} of at least {bound} "
            + ("on average over the prior." if bayes else "on some model.")
        )


def terms_of(claim: Claim) -> Terms:
    """Return the loss and the rules that a claim is about. With none stated, it is about regret."""
    if (saved := claim.get("terms")) is None:
        return PLAIN
    require(saved["loss"] in (*LOSSES, "table"), "The loss is unknown.")
    require(type(saved["cohort"]) is int and saved["cohort"] >= 1, "cohort is not a count.")
    table, epsilon = None, float(numbers(saved["epsilon"], "epsilon", signed=False))
    if saved["loss"] == "table":
        shape = len(claim["class"]["model_names"]), np.shape(saved["table"])[-1]
        table = numbers(saved["table"], "table", *shape, signed=False)
    return Terms(Loss(saved["loss"], epsilon, table), saved["cohort"], as_allowed(saved["allowed"]))


def losses_of(iv: Arithmetic, loss: Loss, table: Table, members: Ints) -> Interval:
    """Return the (members, choices) losses: of each round for regret, or of the final choice."""
    if loss.table is not None:
        return iv(loss.table[members])
    gaps = table.gaps(iv, members[:, None], np.arange(table.decisions))
    if loss.kind != "error":
        return gaps
    threshold = ((gaps.max() * TIE).clip(0.0, WIDEST_TIE) + loss.epsilon)[:, None]
    surely, maybe = gaps.low > threshold.high, gaps.high > threshold.low
    return Interval(iv, iv(1.0 * surely.astype(bool)).low, iv(1.0 * maybe.astype(bool)).high)


def regret_statement(claim: Claim, bound: str) -> tuple[str, tuple[str, ...]]:
    """Word a saved lower bound on regret, and list what it assumes."""
    saved = claim["class"]
    policies = len(saved["policies"]) if "policies" in saved else None
    wording = Wording(policies, "mdps" in saved, "mean_rewards" not in saved)
    words = wording.claim(claim["rounds"], bound, terms_of(claim), bayes=bool(claim.get("bayes")))
    return words, (*wording.assumptions, *noise_assumptions(saved))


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
