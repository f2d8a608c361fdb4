"""Measuring a gain on a part of the log that had no say in choosing the policy."""

from dataclasses import replace

import numpy as np

from offeval.estimators.assessment import estimate
from offeval.estimators.returns import returns_of
from offeval.improvement.cpi import ROUNDING
from offeval.improvement.log_oracle import LogOracle
from offeval.improvement.oracle import difference
from offeval.improvement.table import CautiousTable
from offeval.inference import Difference, Finding, Scores
from offeval.problem import Problem, Target
from offeval.problem.problem import FEWEST_UNITS

IN_THE_INTERVAL = {"few-effective-rows", "few-episodes"}
"""Findings that do not block a gain, since its interval already widens for them."""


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


def measured_gain(new: LogOracle, old: LogOracle, problem: Problem) -> tuple[Difference, tuple[Finding, ...]]:
    """The two policies' difference, fitted afresh on `problem`, with the doubts about it."""
    fresh = [replace(oracle, target=Target.of(problem, oracle.policy)) for oracle in (new, old)]
    scores = fresh[0].scores - fresh[1].scores
    if all(oracle.fit.w is not None for oracle in fresh):
        # On few rows a fit leaves residuals that are too small. Those of the q that never saw these rows are not.
        unseen = _influence(new, fresh[0]) - _influence(old, fresh[1])
        scores = max(scores, replace(scores, influence=unseen.influence), key=lambda each: each.standard_error)
    findings = (*_doubts(fresh[0], "new"), *_doubts(fresh[1], "starting"))
    return difference(scores, new.level, not findings, ROUNDING * abs(fresh[1].scores.value)), findings


def _influence(chooser: LogOracle, fresh: LogOracle) -> Scores:
    assert fresh.fit.w is not None
    return Scores(0.0, returns_of(fresh.target, [chooser.q_function.function], [fresh.fit.w]).influence)


def _doubts(oracle: LogOracle, name: str) -> list[Finding]:
    counted = IN_THE_INTERVAL | ({"unsupported"} if isinstance(oracle.estimator, CautiousTable) else set())
    return [
        replace(finding, message=f"The {name} policy, on the held-out part: {finding.message}")
        for finding in estimate(oracle.target, oracle.estimator, oracle.level).findings
        if finding.blocks_trust and finding.code not in counted
    ]
