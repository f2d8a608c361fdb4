"""The three returns that a value function and a weight function give, and each episode's share of their error."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from offeval.arrays import Floats
from offeval.estimators.matrices import sums_by
from offeval.estimators.visits import RowVisits, Visits, row_visits
from offeval.functions import PairFunction
from offeval.functions.bellman import bellman_errors
from offeval.functions.pair_functions import RowFunction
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


def returns_of(target: Target, qs: Sequence[PairFunction], ws: Sequence[RowFunction]) -> Returns:
    """Given one q and one w they serve all rows. Given one of each for every fold, a row meets those of its fold."""
    problem = target.problem
    # In memory the one pass also fills in each row's visits. A stream keeps them only for its sample.
    at_rows = row_visits(problem, ws) if problem.is_streamed else RowVisits.blank(problem)
    parts = target.over_shards(_sums_in, qs, ws, None if problem.is_streamed else at_rows)
    sums, corrections, shares = map(np.concatenate, zip(*parts, strict=True))
    from_w, squared_error, mass, onward_mass, squared_mass = sums.sum(axis=0).tolist()
    at_starts = _held_out_start_values(target, qs)
    from_q, correction = float(problem.starts.weights @ at_starts), float(corrections.sum())
    return Returns(
        from_q=from_q,
        from_w=from_w,
        doubly_robust=from_q + correction,
        # A mean over rows is a ratio: a long episode adds to the count of rows as well as to their sum.
        influence=_influence(problem, at_starts, corrections - correction * shares),
        visits=Visits(at_rows.total, at_rows.onward, ws, mass, onward_mass, mass**2 / max(squared_mass, 1e-300)),
        bellman_error=squared_error**0.5,
    )


def _sums_in(
    shard: Target, qs: Sequence[PairFunction], ws: Sequence[RowFunction], visits: RowVisits | None
) -> tuple[Floats, Floats, Floats]:
    """A row of sums for each block; then each unit's part of the correction, and its share of the log."""
    problem, sums = shard.problem, []
    corrections, visits = np.empty(len(problem.rows)), visits or RowVisits.blank(problem)
    for block in problem.blocks(max(qs[0].width, ws[0].width)):
        errors = bellman_errors(shard, qs[block.fold % len(qs)], block)
        by_step = visits.fill(problem, ws, block)
        total, onward = (block.rows.weights * part[block.span] for part in (visits.total, visits.onward))
        corrections[block.span] = block.rows.weights * (by_step * errors).sum(axis=1)
        squared_error = block.rows.weights @ errors[:, 0] ** 2
        sums.append([total @ block.rows.rewards, squared_error, total.sum(), onward @ block.discounts, total @ total])
    units, least = problem.row_units, len(problem.episode_folds)
    return np.array(sums), sums_by(units, corrections, least), sums_by(units, problem.rows.weights, least)


def check_agreement(scores: Scores, returns: Returns) -> tuple[Finding, ...]:
    """The interval is that of the doubly robust return, so it says little of a value that lies far from that."""
    if abs(scores.value - returns.doubly_robust) <= max(3 * scores.standard_error, 0.01 * abs(scores.value)):
        return ()
    message = f"The fit is held back from the log's equations: correcting for that gives {returns.doubly_robust:.4g}."
    advice = "Raise the bound, drop a constraint, or choose a richer class."
    return (Finding("held-back", message, advice, blocks_trust=True),)


def influence_of(problem: Problem, at_starts: Floats, at_rows: Floats) -> Floats:
    """Each unit's share of the error of (the mean over starts) + (the mean over rows)."""
    by_unit = sums_by(problem.row_units, problem.rows.weights * at_rows, len(problem.episode_folds))
    return _influence(problem, at_starts, by_unit)


def _influence(problem: Problem, at_starts: Floats, by_unit: Floats) -> Floats:
    starts = problem.starts
    start_errors = starts.weights * (at_starts - starts.weights @ at_starts)
    if starts.episodes is None:
        return np.concatenate([centred(by_unit), centred(start_errors)])
    by_unit[starts.episodes] += start_errors
    return centred(by_unit)


def _held_out_start_values(target: Target, qs: Sequence[PairFunction]) -> Floats:
    values, episodes = np.array([start_values(target, q) for q in qs]), target.problem.starts.episodes
    if len(qs) == 1 or episodes is None:
        return values.mean(axis=0)
    return values[target.problem.episode_folds[episodes], np.arange(len(episodes))]
