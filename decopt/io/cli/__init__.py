"""The command line: parse arguments, call one function, print."""

# Importing a module registers its commands, and --help lists them in this order.
from decopt.io.cli import classes, designs
from decopt.io.cli.application import app, main

__all__ = ["app", "classes", "designs", "main"]
