"""The three returns that a value function and a weight function give, and each episode's share of their error."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from offeval.arrays import Floats
from offeval.estimators.estimator import Visits
from offeval.estimators.moments import sums_by
from offeval.functions import PairFunction
from offeval.functions.bellman import bellman_errors, by_step
from offeval.inference import Finding, Scores
from offeval.inference.scores import centred
from offeval.problem import Problem, Target


@dataclass(frozen=True, eq=False)
class Returns:
    from_q: float
    from_w: float
    doubly_robust: float
    influence: Floats
    visits: Visits
    bellman_error: float
    """The root mean square of δ(q) under the log, noise included."""

    @property
    def diagnostics(self) -> dict[str, float]:
        return {"j_q": self.from_q, "j_w": self.from_w, "j_dr": self.doubly_robust, "td_error": self.bellman_error}


def start_values(target: Target, q: PairFunction) -> Floats:
    """q(s₀, π) for each start."""
    blocks = target.problem.start_blocks(q.width)
    return np.concatenate([q.expected(states, target.start_actions[span])[:, 0] for span, states in blocks])


def returns_of(target: Target, qs: Sequence[PairFunction], ws: Sequence[PairFunction]) -> Returns:
    """Given one q and one w they serve all rows. Given one of each for every fold, a row meets those of its fold."""
    problem, weights = target.problem, target.problem.rows.weights
    total, onward, corrections, squared_errors = (np.empty(len(problem.rows)) for _ in range(4))
    for block in problem.blocks(max(qs[0].width, ws[0].width)):
        errors = bellman_errors(target, qs[block.fold % len(qs)], block)
        visits = by_step(problem, ws[block.fold % len(ws)].logged(block)) / problem.weight_scale
        total[block.span] = visits.sum(axis=1)
        onward[block.span] = problem.one_step_earlier(visits).sum(axis=1)
        corrections[block.span] = (visits * errors).sum(axis=1)
        squared_errors[block.span] = errors[:, 0] ** 2
    at_starts = _held_out_start_values(target, qs)
    from_q, correction = float(problem.starts.weights @ at_starts), float(weights @ corrections)
    return Returns(
        from_q=from_q,
        from_w=float(weights @ (total * problem.rows.rewards)),
        doubly_robust=from_q + correction,
        # A mean over rows is a ratio: a long episode adds to the count of rows as well as to their sum.
        influence=influence_of(problem, at_starts, corrections - correction),
        visits=Visits(total, onward),
        bellman_error=float(np.sqrt(weights @ squared_errors)),
    )


def check_agreement(scores: Scores, returns: Returns) -> tuple[Finding, ...]:
    """The interval is that of the doubly robust return, so it says little of a value that lies far from that."""
    if abs(scores.value - returns.doubly_robust) <= max(3 * scores.standard_error, 0.01 * abs(scores.value)):
        return ()
    message = f"The fit is held back from the log's equations: correcting for that gives {returns.doubly_robust:.4g}."
    advice = "Raise the bound, drop a constraint, or choose a richer class."
    return (Finding("held-back", message, advice, blocks_trust=True),)


def influence_of(problem: Problem, at_starts: Floats, at_rows: Floats) -> Floats:
    """Each unit's share of the error of (the mean over starts) + (the mean over rows)."""
    starts, rows = problem.starts, problem.rows
    start_errors = starts.weights * (at_starts - starts.weights @ at_starts)
    by_unit = sums_by(problem.row_units, rows.weights * at_rows, len(problem.episode_folds))
    if starts.episodes is None:
        return np.concatenate([centred(by_unit), centred(start_errors)])
    by_unit[starts.episodes] += start_errors
    return centred(by_unit)


def _held_out_start_values(target: Target, qs: Sequence[PairFunction]) -> Floats:
    values, episodes = np.array([start_values(target, q) for q in qs]), target.problem.starts.episodes
    if len(qs) == 1 or episodes is None:
        return values.mean(axis=0)
    return values[target.problem.episode_folds[episodes], np.arange(len(episodes))]
