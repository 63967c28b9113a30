"""The command line: parse arguments, call one function, print."""

from decopt.cli import values
from decopt.cli.application import app, main

__all__ = ["app", "main", "values"]
