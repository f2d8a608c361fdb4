"""The `offeval` program: its commands, and how it ends."""

import io
import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from offeval.cli.collect import collect
from offeval.cli.demo import demo
from offeval.cli.evaluate import evaluate
from offeval.cli.failures import reporting_failures
from offeval.cli.improve import improve
from offeval.cli.inspect import inspect
from offeval.cli.report import report
from offeval.report.records import version

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)
app.command(short_help="Try it on a problem with known answers.")(demo)
app.command(short_help="Show how a log was read.")(inspect)
app.command()(collect)
app.command()(evaluate)
app.command()(improve)
app.command()(report)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        typer.echo(f"offeval {version()}")
        raise typer.Exit


@app.callback()
def offeval(
    _: Annotated[bool, typer.Option("--version", help="Print the version.", callback=_print_version)] = False,
) -> None:
    """What is a policy worth, judging by a log of other decisions?

    \b
    Examples:
      offeval demo
      offeval inspect log.csv
      offeval evaluate log.csv --gamma 0.99 --policy policies:new --report report.html
    """


def main(arguments: Sequence[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name may lie outside the stream's encoding
    with reporting_failures():
        typer.main.get_command(app)(arguments, prog_name="offeval")
