"""Whether the log holds a pair that is near a given one."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from offeval.arrays import Bools, Encoded, Floats
from offeval.functions.distances import nearest_points
from offeval.functions.embedding import Embedding
from offeval.problem import Problem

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
