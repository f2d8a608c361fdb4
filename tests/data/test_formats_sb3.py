"""Replay buffers that Stable-Baselines3 itself fills."""

import gymnasium
import numpy as np
import pytest

import offeval as oe
from tests.data.known_episodes import as_rows, assert_holds, make_episodes, sb3_buffer

sb3 = pytest.importorskip("stable_baselines3")
EPISODES = make_episodes()


def test_one_env_and_several():
    assert_holds(oe.load(sb3_buffer([EPISODES])), EPISODES)
    other = make_episodes([5] * 7, seed=1)
    assert_holds(oe.load(sb3_buffer([EPISODES, other])), EPISODES + other)


def test_dict_observations():
    np.testing.assert_array_equal(oe.load(sb3_buffer([EPISODES], is_dict=True)).observations["x"], as_rows(EPISODES)[0])


def test_a_full_ring_starts_at_its_oldest_row():
    data = oe.load(sb3_buffer([EPISODES], size=30))
    np.testing.assert_array_equal(data.observations, as_rows(EPISODES).observations[5:])
    np.testing.assert_array_equal(data.initial_observations, [episode.observations[0] for episode in EPISODES[2:]])


def test_buffers_that_keep_no_timeouts():
    assert_holds(oe.load(sb3_buffer([EPISODES], handle_timeout_termination=False)), EPISODES)
    compact = {"handle_timeout_termination": False, "optimize_memory_usage": True}
    assert_holds(oe.load(sb3_buffer([EPISODES], **compact)), EPISODES, has_finals=False)
    rows = as_rows(EPISODES)
    data = oe.load(sb3_buffer([EPISODES], size=34, **compact))
    np.testing.assert_array_equal(data.observations, rows.observations[2:][~rows.truncated[2:]])


def test_a_learners_buffer_equals_a_recording_of_its_env(tmp_path):
    with oe.Recorder(gymnasium.make("Pendulum-v1", max_episode_steps=7), tmp_path / "log.jsonl") as env:
        model = sb3.SAC("MlpPolicy", env, buffer_size=100, policy_kwargs={"net_arch": [4]}, seed=0, device="cpu")
        model.learn(10).learn(10)  # the second call resets the env without a flag
    data, recorded = oe.load(model.replay_buffer), oe.load(env.path)
    assert data.episodes.lengths.tolist() == recorded.episodes.lengths.tolist() == [7, 3, 7, 3]
    assert not data.terminated.any()
    assert np.abs(recorded.actions).max() > 1
    for name in ("observations", "actions", "rewards", "next_observations", "initial_observations"):
        np.testing.assert_allclose(getattr(data, name), getattr(recorded, name), atol=1e-5)
    with pytest.raises(oe.DataError, match=r"model\.replay_buffer"):
        oe.load(model)


def test_a_buffer_without_timeouts_whose_episodes_all_stop_alike_needs_a_time_limit():
    alike = make_episodes([5] * 3)
    buffer = sb3_buffer([alike], handle_timeout_termination=False)
    with pytest.raises(oe.DataError, match=r"ambiguous.*time_limit=5"):
        oe.load(buffer)
    assert_holds(oe.load(buffer, time_limit=5), alike)
