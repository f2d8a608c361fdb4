import numpy as np
import pytest
from gymnasium import spaces

import offeval as oe
from offeval.data.summary import ActionCount, Spread, summarize

TABLE = {
    "episode": [0, 0, 1, 2],
    "obs": [0, 1, 0, 0],
    "action": ["b", "a", "b", "b"],
    "reward": [1, 2, 6, 0],
    "next_obs": [1, 2, 1, np.nan],
    "terminated": [0, 1, 0, 0],
}


def test_counts_endings_and_coverage():
    summary = summarize(oe.Dataset.from_table(TABLE, action_space=oe.Labels(["b", "a", "c"])))
    episodes = summary.episodes
    assert (summary.steps, summary.transitions, summary.starts) == (4, 3, 3)
    assert (episodes.count, episodes.terminated, episodes.cut, episodes.cut_without_final) == (3, 1, 1, 1)
    assert episodes.returns == Spread(3, pytest.approx(6**0.5), 0, 3, 6)
    assert summary.actions.counts == (ActionCount("b", 3, 0.75), ActionCount("a", 1, 0.25), ActionCount("c", 0, 0))
    assert (summary.actions.never_taken, summary.actions.pairs_seen, summary.actions.pairs_possible) == (1, 2, 6)
    assert [unusable.rows for unusable in summary.unusable] == [("row 3",)]


def test_continuous_actions_give_ranges():
    coverage = summarize(oe.Dataset.from_table({**TABLE, "action": [0.5, 1, 2, 0.5]})).actions
    assert (coverage.counts, coverage.never_taken) == ((), None)
    assert (coverage.ranges["action"].low, coverage.ranges["action"].high) == (0.5, 2)


def test_loose_tuples_with_a_vast_action_space():
    data = oe.Dataset.from_transitions(
        observations=[0, 0],
        actions=[[7] * 30] * 2,
        rewards=[1, 1],
        next_observations=[0, 0],
        terminated=[0, 0],
        initial_observations=[0],
        action_space=spaces.MultiDiscrete([10] * 30),
    )
    summary = summarize(data)
    assert summary.episodes is None
    assert [taken.count for taken in summary.actions.counts] == [2]
    assert summary.actions.never_taken == 10**30 - 1
