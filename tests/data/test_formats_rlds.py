import numpy as np
import pytest

import offeval as oe
from tests.data.known_episodes import as_rows, assert_holds, make_episodes

EPISODES = make_episodes()


def steps_of(episode):
    length = len(episode.rewards)
    return [
        {
            "observation": episode.observations[step],
            "action": episode.actions[step] if step < length else 99,
            "reward": episode.rewards[step] if step < length else np.nan,
            "action_prob": episode.action_probs[step] if step < length else 0,
            "discount": float(not (episode.terminated and step == length - 1)),
            "is_first": step == 0,
            "is_last": step == length,
            "is_terminal": step == length and episode.terminated,
        }
        for step in range(length + 1)
    ]


def batched(steps):
    return {key: np.array([step[key] for step in steps]) for key in steps[0]}


@pytest.mark.parametrize(
    "arrange",
    [
        lambda runs: [{"steps": steps} for steps in runs],
        lambda runs: ({"steps": iter(steps)} for steps in runs),
        lambda runs: [{"steps": batched(steps)} for steps in runs],
        lambda runs: (step for steps in runs for step in steps),
        lambda runs: [{key: step[key] for key in step if key != "is_terminal"} for steps in runs for step in steps],
    ],
)
def test_each_arrangement_gives_the_episodes(arrange):
    assert_holds(data := oe.load(arrange(map(steps_of, EPISODES))), EPISODES)
    np.testing.assert_array_equal(data.logged.action_probs, as_rows(EPISODES).action_probs)


def test_invalid_and_empty_episodes_are_left_out_and_counted():
    first, second = map(steps_of, EPISODES[:2])
    data = oe.load([{"steps": first, "invalid": True}, {"steps": second}, {"steps": second[-1:]}])
    assert_holds(data, EPISODES[1:2])
    assert [part.rows.tolist() for part in data.origin.skipped] == [[0, 1, 2, 3], [10]]


def test_a_stream_may_start_and_stop_within_episodes():
    data = oe.load([step for episode in EPISODES[:2] for step in steps_of(episode)][1:-2])
    assert data.episodes.lengths.tolist() == [2, 4]
    assert (len(data), len(data.starts)) == (5, 1)


def test_one_episode_without_a_final_observation_shifts_no_other():
    first, second = map(steps_of, EPISODES[1:4:2])
    np.testing.assert_array_equal(oe.load(first[:-1] + second).observations[4:], EPISODES[3].observations[:-1])


@pytest.mark.parametrize(
    "nest", [lambda size: (np.ones(2), np.ones(size)), lambda size: {"z": np.ones(size), "a": 0.5}]
)
def test_nested_observations(nest):
    first = {"observation": nest(5), "action": 0, "reward": 3, "is_first": True, "is_last": False}
    data = oe.load([first, {"observation": nest(5), "is_first": False, "is_last": True, "is_terminal": True}])
    assert (type(data.observations), len(data.observations), data.episode_returns()) == (type(nest(5)), 2, [3])


def test_faults_are_named():
    steps = steps_of(EPISODES[0])
    del steps[1]["reward"]
    with pytest.raises(oe.DataError, match="no 'reward'"):
        oe.load(steps)
    with pytest.raises(oe.DataError, match="is_first"):
        oe.load(iter([{"obs": 1}]))
