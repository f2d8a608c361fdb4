"""The command line: arguments in, library call, text out."""

import io
import sys
from collections.abc import Sequence

from offeval.cli.failures import reporting_failures


def main(arguments: Sequence[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name may lie outside the stream's encoding
    with reporting_failures():  # Ctrl-C may come during the imports
        import typer

        from offeval.cli.app import app

        typer.main.get_command(app)(arguments, prog_name="offeval")
