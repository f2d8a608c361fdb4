"""Episodes that every format's tests write, and the transitions that a reader must find in them."""

from typing import NamedTuple

import numpy as np
import pytest
from gymnasium import spaces

import offeval as oe
from offeval.data import Episode, Episodes
from offeval.spaces import leaves

OBSERVATIONS, ACTIONS = spaces.Box(-9, 9, (3,), np.float32), spaces.Discrete(3)


class Rows(NamedTuple):
    observations: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    next_observations: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    episode_ids: np.ndarray
    steps: np.ndarray
    action_probs: np.ndarray


def make_episodes(lengths=(3, 5, 1, 5, 2, 4, 2, 3, 1, 2, 4, 3), limit=5, seed=0):
    """Episodes that reach `limit` are cut, and the others terminate. Twelve, so that "10" sorts before "2"."""
    rng = np.random.default_rng(seed)
    return [
        Episode(
            observations=rng.uniform(-9, 9, (length + 1, 3)).astype(np.float32),
            actions=rng.integers(3, size=length),
            rewards=rng.integers(-8, 8, length) / 4,
            terminated=length < limit,
            action_probs=rng.uniform(0.1, 1, length),
        )
        for length in lengths
    ]


def as_rows(episodes):
    def rows(number, episode):
        steps = np.arange(len(episode.rewards))
        is_last = steps == steps[-1]
        ended, cut = is_last & episode.terminated, is_last & (not episode.terminated)
        seen, ids = episode.observations, np.full(len(steps), number)
        return seen[:-1], episode.actions, episode.rewards, seen[1:], ended, cut, ids, steps, episode.action_probs

    return Rows(*map(np.concatenate, zip(*(rows(*item) for item in enumerate(episodes)), strict=True)))


def as_dataset(episodes, observation_space=OBSERVATIONS, action_space=ACTIONS):
    joined = Episodes.from_list(episodes, observation_space=observation_space, action_space=action_space)
    return oe.Dataset.from_episodes(joined)


def minari_dataset(episodes, storage, observation_space=OBSERVATIONS):
    """Written by Minari itself, as tests/log-v0 in its store."""
    minari, buffers = pytest.importorskip("minari"), []
    for episode in episodes:
        is_last = np.arange(len(episode.rewards)) == len(episode.rewards) - 1
        flags = {"terminations": is_last & episode.terminated, "truncations": is_last}
        infos = {"log_prob": [0.0, *np.log(episode.action_probs)]}
        fields = {key: getattr(episode, key) for key in ("observations", "actions", "rewards")}
        buffers.append(minari.data_collector.EpisodeBuffer(**fields, **flags, infos=infos))
    return minari.create_dataset_from_buffers(
        "tests/log-v0", buffers, observation_space=observation_space, action_space=ACTIONS, data_format=storage
    )


def sb3_buffer(streams, size=100, is_dict=False, **options):
    """A buffer with one env for each list of episodes."""
    buffers = pytest.importorskip("stable_baselines3.common.buffers")
    space = spaces.Dict(x=OBSERVATIONS) if is_dict else OBSERVATIONS
    kind = buffers.DictReplayBuffer if is_dict else buffers.ReplayBuffer
    buffer = kind(size, space, ACTIONS, "cpu", n_envs=len(streams), **options)
    columns = (np.stack(column, axis=1) for column in zip(*map(as_rows, streams), strict=True))
    for seen, action, reward, following, terminated, truncated, *_ in zip(*columns, strict=True):
        pair = ({"x": seen}, {"x": following}) if is_dict else (seen, following)
        buffer.add(*pair, action, reward, terminated | truncated, [{"TimeLimit.truncated": cut} for cut in truncated])
    return buffer


def assert_holds(data, episodes, has_finals=True):
    """Without final observations, the last row of a cut episode counts in its return but is no transition."""
    rows = as_rows(episodes)
    is_kept = ~rows.truncated | has_finals
    goes_on = ~rows.terminated[is_kept]
    np.testing.assert_array_equal(data.observations, rows.observations[is_kept])
    np.testing.assert_array_equal(data.actions, rows.actions[is_kept])
    np.testing.assert_array_equal(data.rewards, rows.rewards[is_kept])
    np.testing.assert_array_equal(data.terminated, rows.terminated[is_kept])
    np.testing.assert_array_equal(data.next_observations[goes_on], rows.next_observations[is_kept][goes_on])
    np.testing.assert_array_equal(data.initial_observations, rows.observations[rows.steps == 0])
    np.testing.assert_array_equal(data.episode_returns(), [episode.rewards.sum() for episode in episodes])


def assert_same(data, other):
    assert (data.observation_space, data.action_space) == (other.observation_space, other.action_space)
    for name in ("observations", "actions", "rewards", "next_observations", "terminated", "initial_observations"):
        for mine, theirs in zip(leaves(getattr(data, name)), leaves(getattr(other, name)), strict=True):
            np.testing.assert_array_equal(mine, theirs, err_msg=name)
    np.testing.assert_equal(data.logged.masks, other.logged.masks)
    np.testing.assert_allclose(*(np.array(d.logged.action_probs, float) for d in (data, other)))
