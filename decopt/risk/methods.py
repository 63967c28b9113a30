"""The list of the ways to bound a risk."""

from decopt.core.errors import InputError
from decopt.risk.bayes import Bayes
from decopt.risk.commit import Commit
from decopt.risk.controller import Control
from decopt.risk.e2d import ByE2D
from decopt.risk.elimination import Eliminate
from decopt.risk.index import ByIndex
from decopt.risk.method import Method, Question
from decopt.risk.one_reference import OneReference
from decopt.risk.simulation.method import Simulate
from decopt.risk.staged.search import Staged
from decopt.risk.tally.game import Tallies
from decopt.risk.two_point import TwoPoint

#: By name, in the order in which they run.
METHODS: dict[str, Method] = {
    method.name: method
    for method in (
        Tallies(),
        Staged(),
        OneReference(),
        TwoPoint(),
        Eliminate(),
        ByIndex(),
        Commit(),
        ByE2D(),
        Bayes(),
        Control(),
        Simulate(),
    )
}


def require(name: str, question: Question) -> None:
    """Refuse a question that a method which was asked for by name does not take."""
    if reason := METHODS[name].declines(question):
        raise InputError(f'The method "{name}" {reason}. Leave method out, to use those that fit.')
