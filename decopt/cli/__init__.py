"""The command line: parse arguments, call one function, print."""

# Importing a module registers its commands, and --help lists them in this order.
from decopt.cli import values, certificates, exploration, designs, experiments  # noqa: I001
from decopt.cli.application import app, main

__all__ = ["app", "certificates", "designs", "experiments", "exploration", "main", "values"]
