"""How much of a policy's occupancy lies where the log has nothing like it."""

from dataclasses import dataclass, field
from itertools import chain

import numpy as np

from offeval.arrays import Encoded, Floats
from offeval.estimators.neighbourhoods import QUERIES, USUAL_SHARE, Neighbourhoods
from offeval.estimators.propensities import Habits
from offeval.estimators.visits import RowVisits, Visits
from offeval.functions.tabular import PairIndicators, logged_pairs
from offeval.policies import WeightedActions
from offeval.problem import Problem, States, Target
from offeval.spaces import Schema


@dataclass(frozen=True, eq=False)
class Outside:
    share: float
    by_action: dict[str, float] = field(default_factory=dict)


def outside_logged_pairs(target: Target, visits: Visits) -> Outside:
    """The discounted chance of reaching a pair that the log lacks, after which nothing is known."""
    problem, indicators = target.problem, logged_pairs(target.problem)
    leaks = [
        _leaks(indicators, states, target.start_actions[span], problem.starts.weights[span])
        for span, states in problem.start_blocks(indicators.width)
    ]
    leaks += chain.from_iterable(visits.over_shards(target, _leaks_after_rows, indicators))
    return _summarise(problem.data.action_schema, *map(np.concatenate, zip(*leaks, strict=True)))


def _leaks_after_rows(shard: Target, visits: RowVisits, indicators: PairIndicators) -> list[tuple[Encoded, Floats]]:
    flows = np.maximum(shard.problem.rows.weights * shard.problem.discounts * visits.onward, 0)
    return [
        _leaks(indicators, block.next_states, shard.next_actions[block.span], flows[block.span])
        for block in shard.problem.blocks(indicators.width)
    ]


def _leaks(logged: PairIndicators, states: States, choices: WeightedActions, flows: Floats) -> tuple[Encoded, Floats]:
    """The actions by which the flows into these states leave the log, and how much leaves by each."""
    shares = np.where(logged.numbers(states, choices) < 0, choices.weights, 0)
    if choices.is_shared:
        return choices.actions[0], flows @ shares
    rows, columns = np.nonzero(shares)
    return choices.actions[rows, columns], flows[rows] * shares[rows, columns]


def outside_neighbourhoods(target: Target, visits: Visits | None) -> Outside:
    """The share of the policy's pairs that have no near neighbour in the log, one step from where the log goes."""
    problem, rng = target.problem, target.problem.rng("support queries")
    flows = problem.rows.weights * problem.discounts * (1 if visits is None else visits.onward.clip(0))
    if visits is None:
        flows = flows / max(1 - flows.sum(), 1e-3)
    chances = np.r_[problem.starts.weights, flows]
    drawn = np.sort(rng.choice(len(chances), QUERIES, p=chances / chances.sum()))
    starts, rows = drawn[drawn < len(problem.starts)], drawn[drawn >= len(problem.starts)] - len(problem.starts)
    states = np.concatenate([problem.starts.states[starts], problem.rows.next_states[rows]])
    actions = np.concatenate([target.start_actions[starts].draw(rng), target.next_actions[rows].draw(rng)])
    return outside_among(problem, states, actions)


def outside_among(problem: Problem, states: Encoded, actions: Encoded) -> Outside:
    """The share of these equally likely pairs that the log has nothing like, beyond the usual share."""
    is_outside = problem.shared("neighbourhoods", lambda: Neighbourhoods.of(problem)).excludes(states, actions)
    if habits := Habits.of(problem):  # among many features, distance hides the few that decided the logged action
        is_outside |= habits.excludes(states, actions)
    # The logging policy itself strays now and then; only the excess is the target's.
    usual = 1.5 * (1 - USUAL_SHARE)
    excess = max(0.0, is_outside.mean() - usual) / (1 - usual)
    shares = np.full(is_outside.sum(), excess / max(is_outside.sum(), 1))
    return _summarise(problem.data.action_schema, actions[is_outside], shares)


def _summarise(schema: Schema, actions: Encoded, shares: Floats) -> Outside:
    total = float(min(1.0, shares.sum()))
    if not (schema.is_finite and schema.width == 1 and total):
        return Outside(total)
    totals = np.bincount(schema.indices(actions), shares) * total / shares.sum()
    largest = [index for index in np.argsort(-totals, kind="stable")[:10] if totals[index] > 0]
    labels = np.ravel(schema.decode(schema.members(np.array(largest)))).tolist()
    return Outside(total, {str(label): float(totals[index]) for label, index in zip(labels, largest, strict=True)})
