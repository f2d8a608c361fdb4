"""The report's charts on Matplotlib axes. Each function draws on `ax`, or on a new figure, and returns the axes."""

import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from offeval.report import charts
from offeval.report.charts import IntervalChart, ShareChart
from offeval.report.records import Results

if TYPE_CHECKING:
    from matplotlib.axes import Axes

COLOURS = {
    "plain": "#27588f",
    "better": "#1a7446",
    "worse": "#b3352c",
    "unsure": "#5d6775",
    "untrusted": "#a85a0a",
    "reference": "#5d6775",
}
LABEL_WIDTH = 36


def plot_values(results: Results, ax: "Axes | None" = None) -> "Axes":
    """Each policy's value and interval, beside the logging policy's."""
    return _intervals(charts.values(results), ax)


def plot_differences(results: Results, ax: "Axes | None" = None, against: str | None = None) -> "Axes":
    """Paired differences from the policy named `against`, or from the logging policy."""
    return _intervals(charts.differences(results, against), ax)


def plot_estimators(results: Results, ax: "Axes | None" = None) -> "Axes":
    """Every estimator's answer for each policy."""
    return _intervals(charts.estimators(results), ax)


def plot_support(results: Results, ax: "Axes | None" = None) -> "Axes":
    """How much of what each policy does lies outside the log."""
    return _shares(charts.support(results), ax)


def plot_weights(results: Results, ax: "Axes | None" = None) -> "Axes":
    """The distribution of each policy's weights on the logged steps, relative to their mean."""
    return _shares(charts.weights(results), ax)


def _intervals(chart: IntervalChart, ax: "Axes | None") -> "Axes":
    names = [
        (f"{row.group}: " if row.group else "") + row.name + (f" ({row.tag})" if row.tag else "") for row in chart.rows
    ]
    ax = _with_rows(ax, names, chart.axis)
    ax.axvline(chart.reference, color=COLOURS["reference"], linestyle="--", linewidth=1)
    left, right = chart.limits
    for place, row in enumerate(chart.rows):
        colour, is_untrusted = COLOURS[row.tone], row.tone == "untrusted"
        ends = np.clip(row.interval, left, right)
        ax.plot(ends, [place, place], color=colour, linewidth=2, linestyle=":" if is_untrusted else "-")
        ax.plot(row.value, place, "o", color=colour, markerfacecolor="white" if is_untrusted else colour)
        for edge, arrow, runs_off in ((left, "<", row.interval[0] < left), (right, ">", row.interval[1] > right)):
            if runs_off:
                ax.plot(edge, place, arrow, color=colour, clip_on=False)
    ax.set_xlim(left, right)
    return ax


def _shares(chart: ShareChart, ax: "Axes | None") -> "Axes":
    ax = _with_rows(ax, [row.name for row in chart.rows], f"{chart.axis} (%)")
    shares = 100 * np.array([row.shares for row in chart.rows]).reshape(-1, len(chart.parts))
    for (name, colour), widths, ends in zip(chart.parts.items(), shares.T, shares.cumsum(axis=1).T, strict=True):
        ax.barh(range(len(widths)), widths, left=ends - widths, height=0.6, color=colour, label=name)
    ax.set_xlim(0, 100)
    ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=len(chart.parts), frameon=False, fontsize="small")
    return ax


def _with_rows(ax: "Axes | None", names: Sequence[str], axis: str) -> "Axes":
    labels = [textwrap.fill(name, LABEL_WIDTH, max_lines=2, placeholder=" …") for name in names]
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=(8, 1.2 + 0.38 * len(names)), layout="constrained")[1]
    # Between two dollar signs, a name would otherwise be read as mathematics.
    ax.set_yticks(range(len(names)), labels, parse_math=False, usetex=False)
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.set_xlabel(axis)
    ax.tick_params(axis="y", length=0)
    ax.spines[["left", "top", "right"]].set_visible(False)
    return ax
