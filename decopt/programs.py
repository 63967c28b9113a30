"""What a class of your own compiles to."""

from decopt.core.program import Program, Solution
from decopt.numerics.games.program import GameProgram

__all__ = ["GameProgram", "Program", "Solution"]
