"""The command line: parse arguments, call one function, print."""

# Importing a module registers its commands, and --help lists them in this order.
from decopt.io.cli import certificates, designs, experiments, values
from decopt.io.cli.application import app, main

__all__ = ["app", "certificates", "designs", "experiments", "exploration", "main", "values"]
