"""The lower end of a parametric class's DEC, which its finitely many hard models prove."""

from decopt.checking.classes import noise_assumptions, table_of
from decopt.checking.game import Game
from decopt.checking.proving import Claim, Statement, bracket, require
from decopt.display import DIVERGENCES, at_least, counted, exactly


def state(claim: Claim) -> Statement:
    """Word the claim."""
    saved = claim["class"]
    words = (
        f"Any class that holds these {counted(len(saved['model_names']), 'model')} has a DEC of at "
        f"least {at_least(claim['lower'])} at gamma {exactly(claim['gamma'])} and the saved "
        f"reference, under {DIVERGENCES.get(claim['divergence'])}."
    )
    return Statement(words, noise_assumptions(saved))


def check(claim: Claim) -> str:
    """Check the claim."""
    lower, upper = bracket(claim, "upper")
    require(lower <= upper, "upper is below lower.")
    require(claim["divergence"] in DIVERGENCES, "The divergence is unknown.")
    game = Game(
        {**claim, "active": None}, table_of(claim, [claim["reference"]]), claim["divergence"]
    )
    game.check_lower(lambda iv: iv(claim["lower"]))
    return (
        "The prior proves the lower end. The upper end rests on the function, and is not checked."
    )
