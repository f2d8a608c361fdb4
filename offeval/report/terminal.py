"""Results as text. Users' words go in as `Text`, which Rich never reads as markup."""

import io
from collections.abc import Iterator, Mapping

from rich import box
from rich.console import Console, Group, RenderableType
from rich.table import Table
from rich.text import Text

from offeval.report.records import Results, by_estimator
from offeval.report.wording import LOGGING_POLICY, Figures, conclusion, grouped_findings, label, percent

COLOURS = {"better": "green", "worse": "red", "cannot tell": "yellow"}
PLAIN_WIDTH = 120


def rendering(results: Results, truth: Mapping[str, float] | None = None) -> RenderableType:
    """The ranked table, the findings and the verdict. `truth` adds a column of known values, by policy."""
    return Group(*_parts(results, truth))


def plain_text(results: Results) -> str:
    Console(file=(text := io.StringIO()), width=PLAIN_WIDTH, color_system=None, force_jupyter=False).print(
        rendering(results)
    )
    return "\n".join(line.rstrip() for line in text.getvalue().splitlines())


def _parts(results: Results, truth: Mapping[str, float] | None) -> Iterator[RenderableType]:
    figures = Figures.for_results(results)
    yield _ranking(results, figures, truth)
    if results.others:
        yield from ("", _side_by_side(results, figures))
    if findings := grouped_findings(results):
        yield ""
    for group in findings:
        kind = ("Not trusted", "bold yellow") if group.blocks_trust else ("Note", "bold")
        yield from (Text.assemble(kind, f" ({subject}): {label(message)}") for subject, message in group.cases)
        if group.advice:
            yield Text(f"  What to do: {label(group.advice)}")
    yield ""
    yield Text.assemble(("Verdict: ", f"bold {COLOURS[results.verdict]}"), " ".join(conclusion(results)))


def _table(*numeric: str) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 0, 0, 1))
    table.add_column("Policy", overflow="fold")
    for heading in numeric:
        table.add_column(Text(heading), justify="right", overflow="fold")
    return table


def _ranking(results: Results, figures: Figures, truth: Mapping[str, float] | None) -> Table:
    interval = f"{percent(results.logging_policy.level)} interval"
    table = _table("Value", interval, *["True value"] * bool(truth), "Trusted", "Against the logging policy")
    rows = [(name, results.estimates[name], results.difference(name)) for name in results.ranking]
    for name, estimate, gain in [*rows, (LOGGING_POLICY, results.logging_policy, None)]:
        cells = [Text(label(name)), Text(figures(estimate.value)), Text(figures.span(estimate.interval))]
        cells += [Text(figures(truth[name]))] if truth else []
        cells += [Text("yes") if estimate.trusted else Text("no", "bold yellow")]
        if gain:
            change = f" {figures(gain.value, True)} ({figures.span(gain.interval, True)})"
            cells += [Text.assemble((gain.verdict, COLOURS[gain.verdict]), change)]
        table.add_row(*cells, style=None if gain else "italic")
    return table


def _side_by_side(results: Results, figures: Figures) -> Table:
    table = _table("Estimator", "Value", f"{percent(results.logging_policy.level)} interval", "Trusted")
    table.columns[1].justify = "left"
    for name in results.ranking:
        for place, (estimator, estimates) in enumerate(by_estimator(results).items()):
            estimate = estimates[name]
            blocking = ", ".join(finding.code for finding in estimate.findings if finding.blocks_trust)
            cells = ["" if place else label(name), label(estimator), figures(estimate.value)]
            cells += [figures.span(estimate.interval), f"no: {label(blocking)}" if blocking else "yes"]
            table.add_row(*map(Text, cells))
    return table
