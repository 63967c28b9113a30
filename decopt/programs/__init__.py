"""Each program's cvxpy statement, fast route and bare bracket. Knows no model class."""

from decopt.programs.finite.game import GameProgram
from decopt.programs.protocol import Program, Solution

__all__ = ["GameProgram", "Program", "Solution"]
