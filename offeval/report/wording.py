"""Numbers and verdicts in plain words, the same in every medium."""

import math
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from offeval.inference import Estimate, Finding
from offeval.report.records import Results, Run
from offeval.text import printable

LOGGING_POLICY = "logging policy"
MOST_NAMED = 3
ABOUT_THE_LOG = ("assumed", "unused-rows")


@dataclass(frozen=True)
class Figures:
    """Writes values to one precision: about two digits of a typical interval's half-width."""

    decimals: int
    digits: int = 4
    """Significant digits, for figures so large or small that they need an exponent."""

    @staticmethod
    def of(estimates: Iterable[Estimate]) -> "Figures":
        estimates = list(estimates)
        typical = [estimate for estimate in estimates if estimate.trusted] or estimates
        size = statistics.median(abs(estimate.value) for estimate in typical) or 1.0
        reach = statistics.median((estimate.interval[1] - estimate.interval[0]) / 2 for estimate in typical)
        resolution = reach if 1e-9 * size < reach < size / 10 else size / 10
        last_place = math.floor(math.log10(resolution)) - 1
        return Figures(max(0, -last_place), math.floor(math.log10(size)) - last_place + 1)

    @staticmethod
    def for_results(results: Results) -> "Figures":
        return Figures.of([*results.estimates.values(), results.logging_policy])

    def __call__(self, value: float, signed: bool = False) -> str:
        is_plain = self.decimals <= 9 and abs(value) < 1e10
        return format(value, ("+z" if signed else "z") + (f",.{self.decimals}f" if is_plain else f".{self.digits}g"))

    def span(self, interval: tuple[float, float], signed: bool = False) -> str:
        return f"{self(interval[0], signed)} to {self(interval[1], signed)}"


def percent(level: float) -> str:
    return f"{100 * level:.6g}%"


def label(name: object) -> str:
    return printable(str(name))


def unit(run: Run) -> str:
    """What a value counts, to follow a number."""
    if run.horizon == 1 or run.gamma == 0:
        return "reward in the first step"
    if run.log.episodes and run.log.episodes.terminated == run.log.steps:
        return "reward per decision"
    discounted = "discounted " if run.gamma < 1 else ""
    return f"{discounted}reward " + (f"over the first {run.horizon:,} steps" if run.horizon else "per episode")


def meaning(run: Run) -> str:
    """The unit, explained."""
    discount = f", where each step counts {run.gamma:.10g} times as much as the one before" if run.gamma < 1 else ""
    steps = f"in the first {run.horizon:,} steps of" if run.horizon else "over"
    return f"A policy's value is the total reward that it can expect {steps} an episode{discount}."


def conclusion(results: Results) -> tuple[str, ...]:
    """The verdict as a sentence, and then what qualifies it."""
    trusted = [name for name in results.ranking if results.estimates[name].trusted]
    untrusted = [name for name in results.ranking if not results.estimates[name].trusted]
    if not trusted:
        subject = listed(untrusted) if len(untrusted) == 1 else f"any of the {len(untrusted)} policies"
        reason = next(finding for finding in results.estimates[untrusted[0]].findings if finding.blocks_trust)
        example = "" if len(untrusted) == 1 else f"Take {listed(untrusted[:1])}. "
        return f"This log cannot tell what {subject} is worth.", example + label(reason.message)
    sentences = [_headline(results, results.winner or trusted[0])]
    if results.winner and len(trusted) > 1:
        rivals = [name for name in trusted if name != results.winner]
        close = [name for name in rivals if results.difference(results.winner, name).verdict != "better"]
        beaten = listed(rivals) if len(rivals) <= MOST_NAMED else f"the other {len(rivals)} trusted policies"
        sentences.append(f"The log cannot separate it from {listed(close)}." if close else f"It also beats {beaten}.")
    if not results.logging_policy.trusted:
        sentences.append("The log cannot support a value for the policy that made it.")
    if untrusted:
        sentences.append(f"The log cannot support an answer for {listed(untrusted)}.")
    return tuple(sentences)


def _headline(results: Results, name: str) -> str:
    figures, gain, count = Figures.for_results(results), results.difference(name), len(results.estimates)
    own, units, level = "the policy that made the log", unit(results.run), percent(results.logging_policy.level)
    if results.verdict == "cannot tell":
        change = f"{figures(gain.value, True)} {units} ({level} interval {figures.span(gain.interval, True)})"
        if count == 1:
            return f"This log cannot tell whether '{label(name)}' is better than {own}: the difference is {change}."
        by_luck = gain.trusted and gain.interval[0] > 0
        return (
            f"This log cannot tell whether any policy is better than {own}: the leader, '{label(name)}', differs by "
            + (f"{change}, which the best of {count} could reach by luck." if by_luck else f"{change}.")
        )
    low, high = sorted(map(abs, gain.interval))
    amount = f"{figures(abs(gain.value))} {units} ({level} interval {figures.span((low, high))})"
    if results.verdict == "worse" and count > 1:
        return f"Every policy is worse than {own}: the closest, '{label(name)}', by {amount}."
    return f"'{label(name)}' is {results.verdict} than {own}, by {amount}."


def listed(names: Sequence[object]) -> str:
    labels = [f"'{label(name)}'" for name in names]
    if len(labels) > MOST_NAMED + 1:
        labels[MOST_NAMED:] = [f"{len(labels) - MOST_NAMED} others"]
    return " and ".join(filter(None, [", ".join(labels[:-1]), labels[-1]]))


@dataclass(frozen=True)
class FindingGroup:
    """Findings of one kind, which share their advice."""

    code: str
    advice: str
    blocks_trust: bool
    cases: list[tuple[str, str]]
    """Whom each concerns, and what was seen."""


def grouped_findings(results: Results) -> list[FindingGroup]:
    """Each finding once. Those that block trust come first."""
    subjects: dict[Finding, list[str]] = {}
    for name in results.ranking:
        for finding in results.estimates[name].findings:
            subjects.setdefault(finding, []).append(name)

    def concerned(finding: Finding, names: list[str]) -> str:
        if finding.code in ABOUT_THE_LOG:
            return "the log"
        return "all policies" if len(names) == len(results.estimates) > 1 else ", ".join(map(label, names))

    found = [(concerned(finding, names), finding) for finding, names in subjects.items()]
    groups: dict[tuple[str, str, bool], list[tuple[str, str]]] = {}
    for subject, finding in [*found, *((LOGGING_POLICY, finding) for finding in results.logging_policy.findings)]:
        groups.setdefault((finding.code, finding.advice, finding.blocks_trust), []).append((subject, finding.message))
    return sorted((FindingGroup(*kind, cases) for kind, cases in groups.items()), key=lambda g: not g.blocks_trust)
