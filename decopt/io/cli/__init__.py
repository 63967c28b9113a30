"""The command line: parse arguments, call one function, print."""

# Importing a module registers its commands, and --help lists them in this order.
from decopt.io.cli import audits, classes, designs
from decopt.io.cli.application import app, main

__all__ = ["app", "audits", "classes", "designs", "main"]
