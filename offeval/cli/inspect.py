"""`offeval inspect`: how a log was read."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from typing import Annotated

import typer
from rich.console import Console
from rich.table import Table
from rich.text import Text

from offeval.cli.log_options import LogSource, reads_log
from offeval.data.summary import ActionCoverage, Spread, Summary, summarize
from offeval.text import printable

MOST_SHOWN = 20


@reads_log
def inspect(
    log: LogSource,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, with every list in full.")] = False,
    in_full: Annotated[bool, typer.Option("--all", help="List every action and every unusable row.")] = False,
) -> None:
    """Show what was understood of a log, and which rows could not be used."""
    summary = summarize(log.load())
    if as_json:
        typer.echo(json.dumps(asdict(summary), indent=2))
        return
    table = Table.grid(padding=(0, 2))
    table.add_column(style="bold", no_wrap=True)
    table.add_column(overflow="fold")
    previous = None
    for heading, line in _lines(summary, None if in_full else MOST_SHOWN):
        table.add_row("" if heading == previous else heading, Text(printable(line)))
        previous = heading
    Console().print(table)


def _lines(summary: Summary, most: int | None) -> Iterator[tuple[str, str]]:
    yield "Log", summary.source
    yield "Observations", summary.observation_space
    yield "Actions", summary.action_space + (", with masks" if summary.has_action_masks else "")
    yield "Transitions", f"{summary.transitions:,}, from {summary.steps:,} logged steps"
    if episodes := summary.episodes:
        yield "Episodes", f"{episodes.count:,}, with {summary.starts:,} start states"
        cuts = f"{episodes.cut:,} cut, {episodes.cut_without_final:,} cut with no final observation"
        yield "Endings", f"{episodes.terminated:,} terminated, {cuts}"
        yield "Lengths", _spread(episodes.lengths)
        yield "Returns", _spread(episodes.returns)
    yield "Rewards", _spread(summary.rewards)
    yield "Propensities", _spread(summary.action_probs) if summary.action_probs else "not logged"
    for line in _coverage(summary.actions, most):
        yield "Coverage", line
    for assumption in summary.assumptions:
        yield "Assumed", assumption
    for unusable in summary.unusable:
        shown = ", ".join(unusable.rows[:most])
        yield "Unusable rows", f"{len(unusable.rows):,}: {unusable.reason}: {shown}{_more(len(unusable.rows), most)}"
    if not summary.unusable:
        yield "Unusable rows", "none"


def _coverage(actions: ActionCoverage, most: int | None) -> Iterator[str]:
    for name, spread in list(actions.ranges.items())[:most]:
        yield f"{name}: {_spread(spread)}"
    for taken in actions.counts[:most]:
        yield f"{taken.action}: {taken.count:,} steps ({taken.share:.1%})"
    if more := _more(len(actions.counts) + len(actions.ranges), most):
        yield more.strip()
    if actions.never_taken:
        yield f"actions never taken: {actions.never_taken:,}"
    if actions.pairs_seen is not None:
        yield f"{actions.pairs_seen:,} of {actions.pairs_possible:,} pairs of a logged state and an action were seen"


def _more(count: int, most: int | None) -> str:
    return f" and {count - most:,} more (--all lists them)" if most is not None and count > most else ""


def _spread(spread: Spread) -> str:
    return f"mean {spread.mean:.4g} (sd {spread.std:.3g}), from {spread.low:.4g} to {spread.high:.4g}"
