"""Buffers and files that d3rlpy itself makes, and exports that d3rlpy itself reads."""

from dataclasses import replace

import numpy as np
import pytest
from gymnasium import spaces

import offeval as oe
from offeval.data import ExportWarning, to_d3rlpy
from offeval.errors import SettingError
from tests.data.known_episodes import as_dataset, as_rows, assert_holds, make_episodes

d3rlpy = pytest.importorskip("d3rlpy")
EPISODES = make_episodes()
ROWS = as_rows(EPISODES)


def buffer_of(observations=ROWS.observations, actions=ROWS.actions, **options):
    return d3rlpy.dataset.MDPDataset(observations, actions, ROWS.rewards, ROWS.terminated, ROWS.truncated, **options)


def dumped(buffer, path):
    with path.open("w+b") as file:
        buffer.dump(file)
    return path


def test_a_buffer_its_episodes_and_its_file(tmp_path):
    buffer = buffer_of()
    for source in (buffer, buffer.episodes, dumped(buffer, tmp_path / "log.h5")):
        assert_holds(data := oe.load(source), EPISODES, has_finals=False)
        assert len(data) == buffer.transition_count


def test_tuple_observations(tmp_path):
    buffer = buffer_of([ROWS.observations[:, :2], ROWS.observations[:, 2:]])
    for source in (buffer, dumped(buffer, tmp_path / "log.h5")):
        np.testing.assert_array_equal(np.hstack(oe.load(source).observations), ROWS.observations[~ROWS.truncated])


def test_a_declared_number_of_actions_is_kept_and_a_guess_is_not():
    assert oe.load(buffer_of(action_size=7)).action_space == spaces.Discrete(7)
    set_points = buffer_of(actions=20.0 + ROWS.actions)
    assert set_points.dataset_info.action_size == 23
    assert isinstance(oe.load(set_points).action_space, spaces.Box)


def transitions_in(buffer):
    picked = [buffer.transition_picker(*buffer.buffer[place]) for place in range(buffer.transition_count)]
    fields = ("observation", "action", "reward", "next_observation", "terminal")
    return [np.array([getattr(transition, field) for transition in picked]) for field in fields]


@pytest.mark.filterwarnings("error::offeval.data.ExportWarning")
def test_d3rlpy_finds_every_transition_in_an_export():
    data = as_dataset([replace(episode, action_probs=None) for episode in EPISODES])
    observations, actions, rewards, following, terminal = transitions_in(buffer := to_d3rlpy(data))
    np.testing.assert_array_equal(observations, ROWS.observations)
    np.testing.assert_array_equal(np.c_[actions, rewards, terminal], np.c_[ROWS.actions, ROWS.rewards, ROWS.terminated])
    np.testing.assert_array_equal(following[~ROWS.terminated], ROWS.next_observations[~ROWS.terminated])
    assert_holds(oe.load(buffer), EPISODES)


def test_categories_are_exported_one_hot_and_losses_are_named():
    space = spaces.Dict(z=spaces.Discrete(3, start=1), a=spaces.Box(0, 9, (1,)))
    tuples = {
        "observations": {"z": [1, 3], "a": [[5.0], [6.0]]},
        "actions": ["high", "low"],
        "rewards": [1, 2],
        "next_observations": {"z": [2, 1], "a": [[7.0], [8.0]]},
        "terminated": [False, False],
        "initial_observations": {"z": [1], "a": [[0.0]]},
        "observation_space": space,
        "action_space": oe.Labels(["none", "low", "high"]),
    }
    with pytest.warns(ExportWarning, match="start states.*probabilities"):
        buffer = to_d3rlpy(oe.Dataset.from_transitions(**tuples, action_probs=[0.5, 0.5]))
    observations, actions, _, following, _ = transitions_in(buffer)
    assert observations.tolist() == [[1, 0, 0, 5], [0, 0, 1, 6]]
    assert following.tolist() == [[0, 1, 0, 7], [1, 0, 0, 8]]
    assert (actions.tolist(), buffer.dataset_info.action_size) == ([[2], [1]], 3)
    with pytest.raises(SettingError, match="weights"):
        to_d3rlpy(oe.Dataset.from_transitions(**tuples, weights=[1, 2]))
