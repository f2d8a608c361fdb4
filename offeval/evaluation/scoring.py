"""Scoring an estimator where the policies' true values are known."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import stats

from offeval.arrays import Floats
from offeval.data import Dataset
from offeval.errors import SettingError, check_count
from offeval.estimators import Estimator
from offeval.evaluation.evaluate import compare
from offeval.inference import Estimate
from offeval.problem import Effort


@dataclass(frozen=True, eq=False)
class Task:
    """A log, at least two policies, and what each is truly worth."""

    data: Dataset
    policies: Mapping[str, Any]
    values: Mapping[str, float]
    gamma: float
    standard_errors: Mapping[str, float] = field(default_factory=dict)
    """Of the values that were simulated."""
    horizon: int | None = None


@dataclass(frozen=True)
class Score:
    """`error`, `regret` and `half_width` are shares of the spread: the largest true value less the smallest."""

    error: float
    """The mean absolute error."""
    rank_correlation: float
    regret: float
    coverage: float
    """The share of intervals that hold the truth."""
    trusted: float
    """The share of answers that are trusted."""
    misled: float
    """The share of answers that are trusted although their interval misses the truth."""
    half_width: float
    """The median over the intervals."""
    cpu_seconds: float = 0.0


def score_estimator(
    task: Task, estimator: Estimator | None = None, *, top: int = 1, seed: int = 0, effort: Effort = "default"
) -> Score:
    """Run `compare` on the task's log, and hold its answers against the truth, which the estimator never sees."""
    _true_values(task.policies, task.values, top)  # before the work, not after it
    started = time.process_time()
    estimates = compare(
        task.data, task.policies, gamma=task.gamma, estimator=estimator, horizon=task.horizon, seed=seed, effort=effort
    )
    seconds = time.process_time() - started
    return replace(score(estimates, task.values, task.standard_errors, top=top), cpu_seconds=seconds)


def score(
    estimates: Mapping[str, Estimate],
    values: Mapping[str, float],
    standard_errors: Mapping[str, float] | None = None,
    *,
    top: int = 1,
) -> Score:
    """Score answers that are at hand. An interval holds a simulated truth if it comes within two standard errors."""
    truths = _true_values(estimates, values, top)
    spread = float(np.ptp(truths))
    guesses = np.array([estimate.value for estimate in estimates.values()])
    lows, highs = np.transpose([estimate.interval for estimate in estimates.values()])
    slack = 2 * np.array([(standard_errors or {}).get(name, 0.0) for name in estimates]) + 1e-9 * spread
    is_covered = (lows - slack <= truths) & (truths <= highs + slack)
    is_trusted = np.array([estimate.trusted for estimate in estimates.values()])
    return Score(
        error=float(np.abs(guesses - truths).mean()) / spread,
        rank_correlation=rank_correlation(guesses, truths),
        regret=regret(guesses, truths, top) / spread,
        coverage=float(is_covered.mean()),
        trusted=float(is_trusted.mean()),
        misled=float((is_trusted & ~is_covered).mean()),
        half_width=float(np.median(highs - lows)) / 2 / spread,
    )


def rank_correlation(guesses: Floats, truths: Floats) -> float:
    """Spearman's, with tied values sharing their rank. Guesses that are all alike score 0."""
    return float(stats.spearmanr(guesses, truths).statistic) if np.ptp(guesses) and np.ptp(truths) else 0.0


def regret(guesses: Floats, truths: Floats, top: int = 1) -> float:
    """The best true value, less the best among the `top` highest guesses. A tie goes to the worse policy."""
    return float(truths.max() - truths[np.lexsort((truths, -guesses))[:top]].max())


def _true_values(policies: Mapping[str, Any], values: Mapping[str, float], top: int) -> Floats:
    if missing := [name for name in policies if name not in values]:
        raise SettingError(f"No true value is given for {missing}.")
    truths = np.array([values[name] for name in policies], float)
    if not np.isfinite(truths).all() or len(np.unique(truths)) < 2:
        raise SettingError("Scores are shares of the true values' spread: give at least two finite ones that differ.")
    check_count(top, "top")
    return truths
