"""The command line: parse arguments, call one function, print."""

from decopt.cli import certificates, experiments, exploration, values
from decopt.cli.application import app, main

__all__ = ["app", "certificates", "experiments", "exploration", "main", "values"]
