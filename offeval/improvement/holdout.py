"""Measuring a gain: on a part of the log that had no say in choosing the policy, unless the log has no noise."""

from dataclasses import replace
from typing import TypeAlias

import numpy as np

from offeval.arrays import Floats
from offeval.estimators import Default, Estimator, Fit
from offeval.estimators.assessment import estimate
from offeval.estimators.checks import check_ending
from offeval.estimators.returns import returns_of
from offeval.improvement.log_oracle import LogOracle
from offeval.improvement.masks import with_masks_in_policies
from offeval.improvement.oracle import ROUNDING, difference
from offeval.improvement.table import CautiousTable, fits_in_a_table
from offeval.inference import Difference, Finding
from offeval.model import obstacle_to_modelling
from offeval.problem import Problem, Target
from offeval.problem.problem import FEWEST_UNITS

Judgement: TypeAlias = tuple[Difference, tuple[Finding, ...]]

SHORT_SIGHTED = 0.1
"""Where the next step counts for no more than this on average, q is little more than a regression on rewards."""
FEW_ROWS = {"few-effective-rows", "few-episodes"}
NOISELESS = Finding(
    "noiseless",
    "Each logged pair always had the same outcome, so outcomes were taken as certain and no episode was held out.",
    "If they are in fact random, the gain may be chance: log each pair several times.",
)
MODEL_DISSENTS = Finding(
    "model-dissents",
    "Only the kernel solve shows a gain. In the model that was learned from the held-out part, the new policy loses.",
    blocks_trust=True,
)


def split(problem: Problem, share: float) -> tuple[Problem, Problem] | None:
    """The part that chooses and the part that measures; None where the log has too few rows for two.

    With few episodes it goes by row, as Bellman errors are uncorrelated along an episode.
    """
    data = problem.data
    if data.episodes is not None and len(data.episodes) < FEWEST_UNITS:
        rows = replace(data.transitions, episodes=np.arange(len(data)))
        data = replace(data, logged=rows, episodes=None, origin=replace(data.origin, rows=None, kept={}))
    if data.episodes is None or len(data.starts) < len(data.episodes):  # so that neither part is left without starts
        data = replace(data, starts=replace(data.starts, episodes=None))
    units = problem.rng("held out").permutation(np.unique(data.transitions.episodes[data.transitions.weights > 0]))
    count = round(share * len(units))
    if not 2 <= count <= len(units) - 2:
        return None
    parts = data.subset(units[count:]), data.subset(units[:count])
    if problem.gamma == 1 and not all(part.terminated.any() for part in parts):
        return None
    return replace(problem, data=parts[0]), replace(problem, data=parts[1])


def measured_gain(new: LogOracle, old: LogOracle, problem: Problem, judge: Estimator | None) -> Judgement:
    """The two policies' difference, fitted afresh on `problem`, with the doubts about it."""
    targets = [Target.of(problem, oracle.policy) for oracle in (new, old)]
    if judge or fits_in_a_table(old.target.problem):
        return _judged(new, old, targets, judge or CautiousTable())
    default = Default()
    gain, findings = judgement = _judged(new, old, targets, default)
    if gain.verdict != "better" or problem.mean_discount <= SHORT_SIGHTED or _has_model(targets, default):
        return judgement
    # A kernel solve must not judge its own choice: on any part of the log it errs in the same direction.
    if problem.rows.masks is not None:
        targets = with_masks_in_policies(problem, [new.policy, old.policy])
        if _has_model(targets, default):
            second = _judged(new, old, targets, default)
            return min(judgement, second, key=lambda each: (each[0].verdict == "better", each[0].interval[0]))
    reason = obstacle_to_modelling(targets[1]) or "the observations do not suit one"
    message = f"No model could check the gain on the held-out part, since {reason}. Unchecked, it may well be a loss."
    unchecked = Finding("no-model", message, "Log more episodes, or name a judge that you trust.", blocks_trust=True)
    return replace(gain, trusted=False, verdict="cannot tell"), (*findings, unchecked)


def plain_gain(new: LogOracle, old: LogOracle) -> Judgement:
    """Without noise a step loses in no state, so which starts were logged bears on the gain's size, not its sign."""
    exact, visits = new.scores - old.scores, [oracle.fit.visits for oracle in (new, old)]
    endless = next(filter(None, (check_ending(new.target.problem, each) for each in visits if each)), None)
    if endless:
        return difference(exact, new.level, trusted=False), (endless, NOISELESS)
    if not exact.interval(new.level)[0] > 0:
        return Difference(exact.value, exact.interval(new.level), True, "cannot tell"), (NOISELESS,)
    sampled = CautiousTable().fit(new.target).scores - CautiousTable().fit(old.target).scores
    low, high = replace(exact, influence=sampled.influence).interval(new.level)
    return Difference(exact.value, (max(low, 0.0), high), True, "better"), (NOISELESS,)


def _has_model(targets: list[Target], judge: Estimator) -> bool:
    return all("model_value" in judge.fit_once(target).diagnostics for target in targets)


def _judged(new: LogOracle, old: LogOracle, targets: list[Target], judge: Estimator) -> Judgement:
    fits, answers = zip(*((judge.fit_once(each), estimate(each, judge, new.level)) for each in targets), strict=True)
    # These doubts are in a cautious table's own interval. In one-step episodes no error builds up from few rows.
    counted = FEW_ROWS if not targets[0].problem.discounts.any() else set()
    scores = answers[0].scores - answers[1].scores
    if isinstance(judge, CautiousTable):
        counted, scores = FEW_ROWS | {"unsupported"}, fits[0].scores - fits[1].scores
    if all(fit.w is not None and fit.occupancy is None for fit in fits):
        # On few rows a solve leaves residuals that are too small. Those of the q that never saw these rows are not.
        influence = _influence(new, targets[0], fits[0]) - _influence(old, targets[1], fits[1])
        scores = max(scores, replace(scores, influence=influence), key=lambda each: each.standard_error)
    findings = [
        replace(finding, message=f"The {name} policy, on the held-out part: {finding.message}")
        for name, answer in zip(("new", "starting"), answers, strict=True)
        for finding in answer.findings
        if finding.blocks_trust and finding.code not in counted
    ]
    in_model = [fit.diagnostics.get("model_value", np.nan) for fit in fits]
    if scores.value > 0 and in_model[0] < in_model[1]:
        findings.append(MODEL_DISSENTS)
    return difference(scores, new.level, not findings, ROUNDING * abs(answers[1].value)), tuple(findings)


def _influence(chooser: LogOracle, target: Target, fit: Fit) -> Floats:
    assert fit.w is not None
    return returns_of(target, [chooser.q_function.function], [fit.w]).influence
