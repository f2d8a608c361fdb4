"""The `offeval` program and its commands. Each is imported only once it is named, which keeps --help quick."""

import gc
import importlib
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

COMMANDS = {
    "demo": "Try it on a problem with known answers.",
    "inspect": "Show how a log was read.",
    "collect": "Log episodes of a policy in a Gymnasium env.",
    "evaluate": "Rank policies by their value, with intervals and a verdict.",
    "improve": "Find a better policy from a log.",
    "report": "Print a saved result, or make its report.",
}
"""The command `name` is the function `name` of the module `offeval.cli.name`."""


class _ImportingGroup(TyperGroup):
    """Lists stand-ins, and swaps the one that is named for the real command."""

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        name, _, rest = super().resolve_command(ctx, args)
        alone = typer.Typer(add_completion=False, rich_markup_mode=None)
        alone.command()(getattr(importlib.import_module(f"offeval.cli.{name}"), str(name)))
        gc.freeze()  # what was imported stays to the end; searching it for garbage slows a short run
        return name, typer.main.get_command(alone), rest


app = typer.Typer(
    cls=_ImportingGroup,
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)
for command, summary in COMMANDS.items():
    app.command(command, short_help=summary)(lambda: None)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        from offeval.version import version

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
