"""The command line: arguments in, library call, text out."""

from offeval.cli.app import main

__all__ = ["main"]
