"""Measuring a gain on a part of the log that had no say in choosing the policy."""

from dataclasses import replace

import numpy as np

from offeval.arrays import Floats
from offeval.estimators import Default, Estimator, Fit
from offeval.estimators.assessment import estimate
from offeval.estimators.returns import returns_of
from offeval.improvement.cpi import ROUNDING
from offeval.improvement.log_oracle import LogOracle
from offeval.improvement.oracle import difference
from offeval.improvement.table import CautiousTable, fits_in_a_table
from offeval.inference import Difference, Finding
from offeval.problem import Problem, Target
from offeval.problem.problem import FEWEST_UNITS

FEW_ROWS = {"few-effective-rows", "few-episodes"}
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


def measured_gain(
    new: LogOracle, old: LogOracle, problem: Problem, judge: Estimator | None
) -> tuple[Difference, tuple[Finding, ...]]:
    """The two policies' difference, fitted afresh on `problem`, with the doubts about it.

    A kernel solve must not judge its own choice: on any part of the log it errs in the same direction.
    """
    judge = judge or (CautiousTable() if fits_in_a_table(old.target.problem) else Default())
    targets = [Target.of(problem, oracle.policy) for oracle in (new, old)]
    fits, answers = zip(*((judge.fit_once(each), estimate(each, judge, new.level)) for each in targets), strict=True)
    # These doubts are in a cautious table's own interval. In one-step episodes no error builds up from few rows.
    counted = FEW_ROWS if not problem.discounts.any() else set()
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
