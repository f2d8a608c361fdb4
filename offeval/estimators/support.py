"""How much of a policy's occupancy lies where the log has nothing like it."""

from dataclasses import dataclass, field

import numpy as np

from offeval.arrays import Bools, Encoded, Floats, Ints, slices
from offeval.estimators.estimator import Visits
from offeval.functions.embedding import Embedding, squared_distances
from offeval.functions.tabular import logged_pairs
from offeval.problem import Problem, Target
from offeval.spaces import Schema

REFERENCE_ROWS = 8192
QUERIES = 2048
USUAL_SHARE = 0.99
"""A pair is outside when it is farther from the log than this share of the log's own pairs are from other episodes."""
RANGE_MARGIN = 0.05


@dataclass(frozen=True, eq=False)
class Outside:
    share: float
    by_action: dict[str, float] = field(default_factory=dict)


def outside_logged_pairs(target: Target, visits: Visits) -> Outside:
    """The discounted chance of reaching a pair that the log lacks, after which nothing is known."""
    problem, indicators = target.problem, logged_pairs(target.problem)
    flows = np.maximum(problem.rows.weights * problem.discounts * visits.onward, 0)
    starts, blocks = problem.start_blocks(indicators.width), problem.blocks(indicators.width)
    sources = [(states, target.start_actions[span], problem.starts.weights[span]) for span, states in starts]
    sources += [(block.next_states, target.next_actions[block.span], flows[block.span]) for block in blocks]
    actions, shares = [], []
    for states, choices, weights in sources:
        rows, columns = np.nonzero((indicators.numbers(states, choices) < 0) & (choices.weights > 0))
        actions.append(choices.per_state[rows, columns])
        shares.append(weights[rows] * choices.weights[rows, columns])
    return _summarise(problem.data.action_schema, np.concatenate(actions), np.concatenate(shares))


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
    """The share of these equally likely pairs that have no near neighbour in the log, beyond the usual share."""
    is_outside = problem.shared("neighbourhoods", lambda: Neighbourhoods.of(problem)).excludes(states, actions)
    # The logging policy itself strays now and then; only the excess is the target's.
    usual = 2 * (1 - USUAL_SHARE)
    excess = max(0.0, is_outside.mean() - usual) / (1 - usual)
    shares = np.full(is_outside.sum(), excess / max(is_outside.sum(), 1))
    return _summarise(problem.data.action_schema, actions[is_outside], shares)


@dataclass(frozen=True, eq=False)
class Neighbourhoods:
    """A sample of logged pairs, with the distance within which the log's own pairs find a neighbour."""

    states: Embedding
    actions: Embedding
    action_weight: float
    points: Floats
    action_range: tuple[Floats, Floats]
    reach: float = np.inf

    @staticmethod
    def of(problem: Problem) -> "Neighbourhoods":
        rows, data, rng = problem.rows, problem.data, problem.rng("support references")
        sample = rows[rng.choice(len(rows), min(REFERENCE_ROWS, len(rows)), replace=False)]
        states = Embedding.fit(data.observation_schema, sample.states)
        actions = Embedding.fit(data.action_schema, sample.actions)
        # Another discrete action is no neighbour, however near the state.
        weight = 30.0 if data.action_schema.is_finite else 1.0
        low, high = rows.actions.min(axis=0).astype(float), rows.actions.max(axis=0).astype(float)
        margin = RANGE_MARGIN * (high - low) + 1e-6 * np.abs(high)
        blank = Neighbourhoods(states, actions, weight, np.zeros(0), (low - margin, high + margin))
        points = blank._embed(sample.states, sample.actions)
        groups = sample.episodes if len(problem.episode_folds) >= 5 else np.arange(len(sample))
        distances = _nearest(points[:QUERIES], points, groups)
        usual = distances[distances < (weight**2 / actions.columns if weight > 1 else np.inf)]
        reach = float(np.quantile(usual, USUAL_SHARE, method="higher")) if len(usual) else 0.0
        return Neighbourhoods(states, actions, weight, points, blank.action_range, reach + 1e-3)

    def excludes(self, states: Encoded, actions: Encoded) -> Bools:
        is_beyond_range = ((actions < self.action_range[0]) | (actions > self.action_range[1])).any(axis=1)
        return is_beyond_range | (_nearest(self._embed(states, actions), self.points) > self.reach)

    def _embed(self, states: Encoded, actions: Encoded) -> Floats:
        action_scale = self.action_weight / self.actions.columns**0.5
        return np.hstack([self.states(states) / self.states.columns**0.5, self.actions(actions) * action_scale])


def _nearest(queries: Floats, points: Floats, groups: Ints | None = None) -> Floats:
    """Squared distances to the nearest point. Given groups, the queries are the first points, and skip their own."""
    nearest = np.empty(len(queries))
    for part in slices(len(queries), len(points)):
        distances = squared_distances(queries[part], points)
        if groups is not None:
            distances[groups[part, None] == groups] = np.inf
        nearest[part] = distances.min(axis=1)
    return nearest


def _summarise(schema: Schema, actions: Encoded, shares: Floats) -> Outside:
    total = float(min(1.0, shares.sum()))
    if not (schema.is_finite and schema.width == 1 and total):
        return Outside(total)
    totals = np.bincount(schema.indices(actions), shares) * total / shares.sum()
    largest = [index for index in np.argsort(-totals, kind="stable")[:10] if totals[index] > 0]
    labels = np.ravel(schema.decode(schema.members(np.array(largest)))).tolist()
    return Outside(total, {str(label): float(totals[index]) for label, index in zip(labels, largest, strict=True)})
