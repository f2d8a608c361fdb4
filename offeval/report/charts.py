"""What each chart shows. The page draws these records in HTML, which reflows on a phone; `plots` in Matplotlib."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np

from offeval.inference import Difference, Estimate
from offeval.report.records import Results, by_estimator
from offeval.report.wording import LOGGING_POLICY, Figures, label, unit

Tone: TypeAlias = Literal["plain", "better", "worse", "unsure", "untrusted", "reference"]

AXIS_CHARACTERS = 32
WEIGHT_EDGES = (0.1, 0.5, 2, 10)
WEIGHT_BANDS = ("under 0.1×", "0.1 to 0.5×", "0.5 to 2×", "2 to 10×", "over 10×")


@dataclass(frozen=True)
class IntervalRow:
    name: str
    value: float
    interval: tuple[float, float]
    tone: Tone
    tag: str = ""
    group: str = ""
    """A heading that neighbouring rows share."""


@dataclass(frozen=True)
class IntervalChart:
    rows: tuple[IntervalRow, ...]
    reference: float
    axis: str
    figures: Figures
    is_signed: bool = False

    @cached_property
    def limits(self) -> tuple[float, float]:
        """Wide enough for all that is trusted. A wild, untrusted answer runs off the edge, to spare the rest."""
        sound = [row for row in self.rows if row.tone not in ("untrusted", "reference")]
        points = [point for row in self.rows for point in (row.value, *row.interval) if math.isfinite(point)]
        if sound:
            anchors = [
                end for row in self.rows if row.tone != "untrusted" for end in row.interval if math.isfinite(end)
            ]
            low, high = min([*anchors, self.reference]), max([*anchors, self.reference])
            points = [point for point in points if abs(point - (low + high) / 2) <= high - low]
        low, high = min([*points, self.reference]), max([*points, self.reference])
        margin = 0.05 * (high - low) if high - low > 1e-9 * abs(high) else 0.05 * abs(high) or 1.0
        return low - margin, high + margin

    @property
    def ticks(self) -> dict[float, str]:
        """Round numbers, as many as have room for their labels on a phone."""
        low, high = self.limits
        size, power = max(-low, high), math.floor(math.log10(high - low)) - 1
        digits = math.floor(math.log10(size)) - power + 1
        style = ",.12g" if 1e-3 < size < 1e6 else f".{digits}g"
        for step in (factor * 10.0**power for factor in (2, 5, 10, 20, 50, 100)):
            ticks = {
                step * n: format(step * n, style) for n in range(math.ceil(low / step), math.floor(high / step) + 1)
            }
            room = AXIS_CHARACTERS * step / (high - low)
            if room >= 4 and all(len(text) < room for text in ticks.values()):
                break
        return ticks

    def place(self, value: float) -> float:
        """From 0 at the left edge to 1 at the right."""
        low, high = self.limits
        return min(max((value - low) / (high - low), 0.0), 1.0)


@dataclass(frozen=True)
class ShareRow:
    name: str
    shares: tuple[float, ...]
    """One for each of the chart's parts."""
    note: str


@dataclass(frozen=True)
class ShareChart:
    rows: tuple[ShareRow, ...]
    parts: dict[str, str]
    """The colour of each part, by its name."""
    axis: str


def values(results: Results) -> IntervalChart:
    rows = [_estimate_row(label(name), results.estimates[name]) for name in results.ranking]
    own = results.logging_policy
    rows.append(IntervalRow(LOGGING_POLICY, own.value, own.interval, "reference", "" if own.trusted else "not trusted"))
    return IntervalChart(tuple(rows), own.value, unit(results.run), Figures.for_results(results))


def differences(results: Results, against: str | None = None) -> IntervalChart:
    """Each policy less `against`, or less the logging policy."""
    names = [name for name in results.ranking if name != against]
    rows = tuple(_difference_row(label(name), results.difference(name, against)) for name in names)
    return IntervalChart(rows, 0.0, f"difference in {unit(results.run)}", Figures.for_results(results), is_signed=True)


def estimators(results: Results) -> IntervalChart:
    rows = tuple(
        _estimate_row(label(estimator), estimates[name], group=label(name))
        for name in results.ranking
        for estimator, estimates in by_estimator(results).items()
    )
    return IntervalChart(rows, results.logging_policy.value, unit(results.run), Figures.for_results(results))


def support(results: Results) -> ShareChart:
    rows = []
    for name in results.ranking:
        estimate = results.estimates[name]
        share = min(max(estimate.diagnostics.get("unsupported_share", 0.0), 0.0), 1.0)
        causes = [label(action) for action, part in estimate.outside_by_action.items() if part >= 0.1 * share][:3]
        through = f", through action {', '.join(causes)}" if causes else ""
        note = f"{share:.1%} outside{through}" if share >= 5e-4 else "stays within the log"
        rows.append(ShareRow(label(name), (1 - share, share), note))
    parts = {"within the log": "#a9c3de", "outside it": "#d9822b"}
    return ShareChart(tuple(rows), parts, "share of the policy's discounted steps")


def weights(results: Results) -> ShareChart:
    """Policies whose estimator fits no weights are left out."""
    rows = []
    for name in results.ranking:
        estimate = results.estimates[name]
        if len(sample := estimate.sampled_weights):
            relative = sample / (np.abs(sample).mean() or 1)
            counts = np.bincount(np.digitize(relative, WEIGHT_EDGES), minlength=len(WEIGHT_BANDS))
            effective = estimate.diagnostics.get("effective_rows")
            note = "" if effective is None else f"worth {effective:,.0f} of {results.run.log.transitions:,} steps"
            rows.append(ShareRow(label(name), tuple((counts / len(sample)).tolist()), note))
    colours = ("#dde3ea", "#a9c3de", "#5b8fc4", "#27588f", "#d9822b")
    return ShareChart(tuple(rows), dict(zip(WEIGHT_BANDS, colours, strict=True)), "share of the logged steps")


def _estimate_row(name: str, estimate: Estimate, group: str = "") -> IntervalRow:
    if estimate.trusted:
        return IntervalRow(name, estimate.value, estimate.interval, "plain", group=group)
    return IntervalRow(name, estimate.value, estimate.interval, "untrusted", "not trusted", group)


def _difference_row(name: str, difference: Difference) -> IntervalRow:
    if not difference.trusted:
        return IntervalRow(name, difference.value, difference.interval, "untrusted", "not trusted")
    tone: Tone = "unsure" if difference.verdict == "cannot tell" else difference.verdict
    return IntervalRow(name, difference.value, difference.interval, tone, difference.verdict)
