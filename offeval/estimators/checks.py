"""The checks that every answer goes through. Each gives a finding in plain words, or nothing."""

import numpy as np

from offeval.arrays import Floats, add_up
from offeval.estimators.bounds import value_bounds
from offeval.estimators.support import Outside
from offeval.estimators.visits import RowVisits, Visits
from offeval.functions.embedding import Embedding
from offeval.inference import Finding, Scores
from offeval.problem import Problem, Target

MOST_UNSUPPORTED = 0.1
MAIN_CAUSE = 0.7
FEWEST_EFFECTIVE_ROWS = 30
FEWEST_STARTS = 30
MOST_IMBALANCE = 0.3
ENDLESS = 1e7


def imbalance(target: Target, visits: Visits) -> float:
    """The largest gap, in standard deviations, between the actions that the weights describe and the policy's own.

    True weights leave none: what flows into an action, from the starts and from earlier rows, also flows out.
    """
    problem = target.problem
    sample = problem.sample.rows.actions
    embed = problem.shared("action embedding", lambda: Embedding.fit(problem.data.action_schema, sample))
    gaps = add_up(visits.over_shards(target, _net_flows, embed))
    for span, _ in problem.start_blocks(embed.size):
        gaps += problem.starts.weights[span] @ target.start_actions[span].average(embed)
    spreads = np.maximum(embed(sample).std(axis=0), 0.5)
    return float(np.abs(gaps / spreads).max() / max(abs(visits.mass), 1))


def _net_flows(shard: Target, visits: RowVisits, embed: Embedding) -> Floats:
    gaps = np.zeros(embed.size)
    for block in shard.problem.blocks(embed.size):
        flows = block.rows.weights * block.discounts * visits.onward[block.span]
        gaps += flows @ shard.next_actions[block.span].average(embed)
        gaps -= (block.rows.weights * visits.total[block.span]) @ embed(block.rows.actions)
    return gaps


def check_support(outside: Outside) -> Finding | None:
    if outside.share < 1e-4:
        return None
    culprit = next((action for action, share in outside.by_action.items() if share > MAIN_CAUSE * outside.share), None)
    return Finding(
        "unsupported",
        f"{100 * outside.share:.3g}% of the policy's occupancy lies outside the log"
        + ("." if culprit is None else f", mostly through action {culprit}.")
        + " That share of the answer rests on the prior or on extrapolation, not on data.",
        "Log more of what this policy does, or keep it closer to the logging policy.",
        blocks_trust=outside.share > MOST_UNSUPPORTED,
    )


def check_effective_rows(rows: float) -> Finding | None:
    if rows >= FEWEST_EFFECTIVE_ROWS:
        return None
    return Finding(
        "few-effective-rows",
        f"The answer rests on few rows: the effective sample size is {rows:.3g}.",
        "Log more episodes, above all of what this policy does.",
        blocks_trust=True,
    )


def check_balance(gap: float) -> Finding | None:
    if gap <= MOST_IMBALANCE:
        return None
    return Finding(
        "unbalanced",
        f"The weights fail the balance check: the reweighted log's actions are {gap:.2g} standard deviations "
        "from the policy's own.",
        "Try a richer class for the weights, or log more of what this policy does.",
        blocks_trust=True,
    )


def check_ending(problem: Problem, visits: Visits) -> Finding | None:
    if problem.gamma < 1 or abs(visits.mass) < ENDLESS:
        return None
    return Finding(
        "never-ends",
        "Judging by the log, some of this policy's episodes never end, so with gamma = 1 its return may be unbounded.",
        "Lower gamma, or set a horizon.",
        blocks_trust=True,
    )


def check_range(problem: Problem, value: float) -> Finding | None:
    low, high = value_bounds(problem)
    finite = [abs(bound) for bound in (low, high) if np.isfinite(bound)]
    slack = 0.05 * (high - low if len(finite) == 2 else 0) + 0.01 * max(finite, default=0) + 1e-9
    if low - slack <= value <= high + slack:
        return None
    return Finding(
        "out-of-range",
        f"The value {value:.4g} is outside the range that the logged rewards allow, {low:.4g} to {high:.4g}.",
        "Do not use it. Try the default estimator, or log more of what this policy does.",
        blocks_trust=True,
    )


def check_episodes(problem: Problem, scores: Scores) -> Finding | None:
    """Starts that the user supplied, or that never vary, need no sample of them."""
    starts = problem.starts
    if len(starts) >= FEWEST_STARTS or starts.episodes is None or not scores.standard_error > 1e-9 * abs(scores.value):
        return None
    if len(starts) > 1 and (starts.states == starts.states[0]).all():
        return None
    return Finding(
        "few-episodes",
        f"The log has too few episodes ({len(starts)}) to show how they start and how much they vary.",
        f"Log at least {FEWEST_STARTS}, or pass the start states as initial_observations.",
        blocks_trust=True,
    )


def notes_on_log(problem: Problem) -> list[Finding]:
    """What was assumed in reading the log, and the rows that could not be used."""
    origin = problem.data.origin
    return [Finding("assumed", sentence) for sentence in origin.assumptions] + [
        Finding("unused-rows", f"{len(skipped.rows):,} row(s) could not be used: {skipped.reason}.")
        for skipped in origin.skipped
    ]
