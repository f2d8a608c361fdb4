"""Measuring a gain: on a part of the log that had no say in choosing the policy, unless the log has no noise."""

from dataclasses import replace
from typing import TypeAlias

import numpy as np

from offeval.arrays import Floats
from offeval.estimators import Default, Estimator, Fit
from offeval.estimators.assessment import estimate
from offeval.estimators.checks import check_ending
from offeval.estimators.model_based import CRITIC, Model
from offeval.estimators.returns import returns_of
from offeval.improvement.log_oracle import LogOracle
from offeval.improvement.masks import with_masks_in_policy
from offeval.improvement.oracle import ROUNDING
from offeval.improvement.simulation import SimulatedOracle, needs_model
from offeval.improvement.table import CautiousTable, fits_in_a_table
from offeval.inference import Difference, Estimate, Finding, Scores
from offeval.problem import Problem, Target

Judgement: TypeAlias = tuple[Difference, tuple[Finding, ...]]

MODEL = Model(correction=True)
FEW_ROWS = {"few-effective-rows", "few-episodes"}
NOISELESS = Finding(
    "noiseless",
    "Each logged pair always had the same outcome, so outcomes were taken as certain and no episode was held out.",
    "If they are in fact random, the gain may be chance: log each pair several times.",
)
MODEL_DISSENTS = Finding(
    "model-dissents",
    "The judge shows a gain, but in the model that it learned from the held-out part, the new policy loses.",
    blocks_trust=True,
)


def measured_gain(new: LogOracle, old: LogOracle, problem: Problem, judge: Estimator | None) -> Judgement:
    """The two policies' difference, fitted afresh on `problem`, with the doubts about it."""
    choosing, targets = old.target.problem, [Target.of(problem, oracle.policy) for oracle in (new, old)]
    if judge is None and needs_model(choosing):
        return _in_model(list(map(with_masks_in_policy, targets)), new, old)
    return _by_estimator(targets, new, old, judge or (CautiousTable() if fits_in_a_table(choosing) else Default()))


def plain_gain(new: LogOracle, old: LogOracle) -> Judgement:
    """Without noise a step loses in no state, so which starts were logged bears on the gain's size, not its sign."""
    exact, visits = new.scores - old.scores, [oracle.fit.visits for oracle in (new, old)]
    endless = next(filter(None, (check_ending(new.target.problem, each) for each in visits if each)), None)
    if endless:
        return Difference.of(exact, new.level, trusted=False), (endless, NOISELESS)
    if not exact.interval(new.level)[0] > 0:
        return Difference(exact.value, exact.interval(new.level), True, "cannot tell"), (NOISELESS,)
    sampled = CautiousTable().fit(new.target).scores - CautiousTable().fit(old.target).scores
    low, high = replace(exact, influence=sampled.influence).interval(new.level)
    return Difference(exact.value, (max(low, 0.0), high), True, "better"), (NOISELESS,)


def _in_model(targets: list[Target], new: LogOracle, old: LogOracle) -> Judgement:
    answers = [estimate(target, MODEL, old.level) for target in targets]
    scores = _with_strays(targets[0], answers[0]) - _with_strays(targets[1], answers[1])
    if isinstance(new, SimulatedOracle):
        # A delicate policy fails from a few starts, and tiny errors of a model decide from which. The held-out part may
        # show neither, so the interval also reaches over what the other starts and their own model give.
        other = (new.scores - old.scores).interval(new.level)
        scores = scores.with_doubt((np.subtract(other, scores.interval(new.level)) * [-1, 1]).clip(0))
    return _verdict(scores, answers, set())


def _with_strays(target: Target, answer: Estimate) -> Scores:
    """Runs that leave the log may do as badly or as well as the policy does anywhere within it."""
    values = CRITIC.solve(target).q.logged(target.problem.sample)
    reach = answer.diagnostics["unsupported_share"] * np.ptp(np.append(values, 0))
    return MODEL.fit_once(target).scores.with_doubt(np.full(2, reach))


def _by_estimator(targets: list[Target], new: LogOracle, old: LogOracle, judge: Estimator) -> Judgement:
    fits, answers = [judge.fit_once(each) for each in targets], [estimate(each, judge, new.level) for each in targets]
    counted = set() if targets[0].problem.discounts.any() else FEW_ROWS  # no error builds up in one-step episodes
    scores = answers[0].scores - answers[1].scores
    if isinstance(judge, CautiousTable):
        counted, scores = FEW_ROWS | {"unsupported"}, fits[0].scores - fits[1].scores
    if all(fit.w is not None and fit.outside is None for fit in fits):
        # On few rows a solve leaves residuals that are too small. Those of the q that never saw these rows are not.
        influence = _influence(new, targets[0], fits[0]) - _influence(old, targets[1], fits[1])
        scores = max(scores, replace(scores, influence=influence), key=lambda each: each.standard_error)
    return _verdict(scores, answers, counted)


def _verdict(scores: Scores, answers: list[Estimate], counted: set[str]) -> Judgement:
    """`counted` holds the codes of findings whose doubt is already in the scores."""
    findings = [
        replace(finding, message=f"The {name} policy, on the held-out part: {finding.message}")
        for name, answer in zip(("new", "starting"), answers, strict=True)
        for finding in answer.findings
        if finding.blocks_trust and finding.code not in counted
    ]
    in_model = [answer.diagnostics.get("model_value", np.nan) for answer in answers]
    if scores.value > 0 and in_model[0] < in_model[1]:
        findings.append(MODEL_DISSENTS)
    return Difference.of(scores, answers[0].level, not findings, ROUNDING * abs(answers[1].value)), tuple(findings)


def _influence(chooser: LogOracle, target: Target, fit: Fit) -> Floats:
    assert fit.w is not None
    return returns_of(target, [chooser.q_function.function], [fit.w]).influence
