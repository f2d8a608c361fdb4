"""How much of a policy's occupancy lies where the log has nothing like it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import chain

import numpy as np

from offeval.arrays import Bools, Encoded, Floats
from offeval.estimators.propensities import Habits
from offeval.estimators.visits import RowVisits, Visits
from offeval.functions.embedding import Embedding, nearest_points
from offeval.functions.tabular import PairIndicators, logged_pairs
from offeval.policies import WeightedActions
from offeval.problem import Problem, States, Target
from offeval.spaces import Schema

QUERIES = 2048
FIRST_REFERENCES = 8192
USUAL_SHARE = 0.99
"""Near is the distance within which this share of logged pairs find one of the first references in another episode."""
MOST_REFERENCES = 2**16
MOST_REFERENCE_CELLS = 2**24
FEWEST_GROUPS = 5
DISCRETE_ACTION_SCALE = 30.0
"""So large that another discrete action is no neighbour, however near the state."""
RANGE_MARGIN = 0.05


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


@dataclass(frozen=True, eq=False)
class Neighbourhoods:
    """Logged pairs in random order, with the distance that counts as near."""

    embed: Callable[[Encoded, Encoded], Floats]
    points: Floats
    reach: float
    action_range: tuple[Floats, Floats]

    @staticmethod
    def of(problem: Problem) -> "Neighbourhoods":
        rows, data, rng = problem.rows, problem.data, problem.rng("support references")
        count = min(len(rows), MOST_REFERENCES, MOST_REFERENCE_CELLS // data.observation_schema.width)
        sample = rows[rng.choice(len(rows), count, replace=False)]
        states = Embedding.fit(data.observation_schema, sample.states)
        actions = Embedding.fit(data.action_schema, sample.actions)
        action_scale = (DISCRETE_ACTION_SCALE if data.action_schema.is_finite else 1) / actions.columns**0.5

        def embed(pair_states: Encoded, pair_actions: Encoded) -> Floats:
            return np.hstack([states(pair_states) / states.columns**0.5, actions(pair_actions) * action_scale])

        points = embed(sample.states, sample.actions)
        groups = sample.episodes if len(problem.episode_folds) >= FEWEST_GROUPS else np.arange(count)
        _, usual = nearest_points(points[:QUERIES], points[:FIRST_REFERENCES], groups[:FIRST_REFERENCES])
        usual = usual[usual < (action_scale**2 if data.action_schema.is_finite else np.inf)]
        reach = float(np.quantile(usual, USUAL_SHARE, method="higher")) if len(usual) else 0.0
        low, high = rows.actions.min(axis=0).astype(float), rows.actions.max(axis=0).astype(float)
        margin = RANGE_MARGIN * (high - low) + 1e-6 * np.abs(high)
        return Neighbourhoods(embed, points, reach + 1e-3, (low - margin, high + margin))

    def excludes(self, states: Encoded, actions: Encoded) -> Bools:
        queries, is_far = self.embed(states, actions), np.ones(len(states), bool)
        for start in range(0, len(self.points), FIRST_REFERENCES):  # most queries are settled by the first few
            _, distances = nearest_points(queries[is_far], self.points[start : start + FIRST_REFERENCES])
            is_far[is_far] = distances > self.reach
        return is_far | ((actions < self.action_range[0]) | (actions > self.action_range[1])).any(axis=1)


def _summarise(schema: Schema, actions: Encoded, shares: Floats) -> Outside:
    total = float(min(1.0, shares.sum()))
    if not (schema.is_finite and schema.width == 1 and total):
        return Outside(total)
    totals = np.bincount(schema.indices(actions), shares) * total / shares.sum()
    largest = [index for index in np.argsort(-totals, kind="stable")[:10] if totals[index] > 0]
    labels = np.ravel(schema.decode(schema.members(np.array(largest)))).tolist()
    return Outside(total, {str(label): float(totals[index]) for label, index in zip(labels, largest, strict=True)})
