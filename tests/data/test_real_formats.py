"""Logs that others made. They are not part of the project, so these tests skip where they are absent."""

import numpy as np
import pytest
from gymnasium import spaces

import offeval as oe


@pytest.mark.parametrize(
    ("path", "rows", "episodes", "cut", "mean_return"),
    [
        ("d3rlpy/cartpole_random_v1.1.0.h5", 99_999, 4_512, 1, 22.2),
        ("d3rlpy/cartpole_v1.1.0.h5", 99_866, 1_582, 134, 63.1),
        ("d3rlpy/pendulum_v1.1.0.h5", 99_500, 500, 500, -180.5),
        ("minari/door/human-v2", 6_729, 25, 25, 802.8),
    ],
)
def test_counts_and_returns(real_logs, path, rows, episodes, cut, mean_return):
    data = oe.load(real_logs / path)
    assert (len(data.logged), len(data.episodes), (~data.episodes.terminated).sum()) == (rows, episodes, cut)
    assert data.episode_returns().mean() == pytest.approx(mean_return, abs=0.05)


def test_minari_door_has_its_spaces_and_final_observations(real_logs):
    data = oe.load(real_logs / "minari/door/human-v2")
    assert (data.observation_space.shape, data.action_space, len(data)) == ((39,), spaces.Box(-1, 1, (28,)), 6_729)


def test_rllib_recsim_starts_and_ends_within_episodes(real_logs):
    data = oe.load(real_logs / "rllib/recsim.json")
    assert (len(data), len(data.episodes), len(data.starts)) == (200, 3, 2)
    assert data.episodes.terminated.tolist() == [True, True, False]
    assert data.action_space == spaces.MultiDiscrete([20, 20])
    np.testing.assert_allclose(data.logged.action_probs[0], 0.00189138, rtol=1e-4)
