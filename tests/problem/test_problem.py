import numpy as np
import pytest

import offeval as oe
from offeval.errors import PolicyError, SettingError
from offeval.problem import Problem, Target
from offeval.problem.blocks import States
from offeval.problem.memory import PASSING_ARRAYS, Allowance, Workspace
from offeval.problem.widening import targets_on
from tests.estimators.known_problems import Known, loop, one_hot

KNOWN = Known()


def log(episodes, steps=10):
    return KNOWN.mdp.sample_log(KNOWN.env.behavior_policy, episodes, steps, seed=0)


@pytest.mark.parametrize(
    "options",
    [
        *({"gamma": gamma} for gamma in (-0.1, 1.1, np.nan, "0.9", None, 1)),
        *({"horizon": horizon} for horizon in (0, 2.5, True, 10**9)),
        {"seed": -1},
        {"effort": "heroic"},
    ],
    ids=str,
)
def test_bad_settings_are_named(options):
    with pytest.raises(SettingError, match=next(iter(options))):
        Problem(loop(), **{"gamma": 0.9, **options})


def test_a_log_with_no_usable_row_is_refused():
    data = oe.Dataset.from_arrays(observations=[0, 1], actions=[0, 0], rewards=[1, 1], truncated=[1, 1])
    with pytest.raises(oe.DataError, match="no row has a known successor"):
        Problem(data, 0.9)


@pytest.mark.parametrize("width", [1, 2**16])
def test_blocks_hold_each_row_once_and_keep_an_episode_in_one_fold(width):
    problem = Problem(log(120), 0.9)
    blocks = problem.blocks(width)
    assert np.sort(np.concatenate([problem.row_places[block.span] for block in blocks])).tolist() == list(
        range(len(problem.data))
    )
    memberships = {(episode, block.fold) for block in blocks for episode in block.rows.episodes}
    assert np.bincount([fold for _, fold in memberships]).tolist() == [30] * 4
    assert problem.row_steps.tolist() == problem.data.episodes.steps[problem.row_places].tolist()


def test_few_episodes_are_not_split():
    assert Problem(log(99), 0.9).folds == 1


@pytest.mark.parametrize("functions", [oe.Tabular(), one_hot(6, 2)], ids=["tabular", "linear"])
def test_the_size_of_blocks_does_not_change_the_answer(functions, monkeypatch):
    estimator, data = oe.DoublyRobust(oe.MinimaxQ(functions), oe.MinimaxW(functions)), log(120)
    whole = KNOWN.evaluate(estimator, data)
    monkeypatch.setattr("offeval.problem.problem.BLOCK_CELLS", 256)
    assert KNOWN.evaluate(estimator, data).interval == pytest.approx(whole.interval, rel=1e-10)


def test_past_the_allowance_only_the_latest_arrays_are_kept():
    states = States(np.zeros((1, 1)), Workspace(allowance=Allowance(100)))
    arrays = [states.keep(key, lambda: np.zeros(10)) for key in range(2 + PASSING_ARRAYS)]
    assert list(states._kept) == [0, *range(2, 2 + PASSING_ARRAYS)]
    assert all(states.keep(key, list) is arrays[key] for key in states._kept)


def test_along_an_episode_a_costly_row_is_computed_once_for_each_state():
    asked = []

    def squares(matrix):
        asked.extend(matrix[:, 0])
        return matrix**2

    states = States(np.array([[1], [2], [7], [8]]), following=States(np.array([[2], [3], [8], [9]])))
    assert states.by_row("squares", squares)[:, 0].tolist() == [1, 4, 49, 64]
    assert sorted(asked) == [1, 2, 3, 7, 8, 9]


def test_a_policy_is_not_asked_about_terminal_states():
    data = oe.Dataset.from_arrays(observations=[0], actions=[0], rewards=[1], next_observations=[1], terminated=[1])
    only_in_0 = oe.Policy.from_function(lambda states: np.array([{0: 0}[state] for state in states]))
    assert Target.of(Problem(data, 0.9), only_in_0).next_actions.weights.tolist() == [[1]]


def test_an_inferred_action_space_grows_but_a_declared_one_does_not():
    always_5 = {"five": oe.Policy.from_function(lambda states: np.full(len(states), 5))}
    inferred = oe.Dataset.from_arrays(observations=[0, 0], actions=[0, 2], rewards=[1, 1], terminated=[1, 1])
    widened = targets_on(Problem(inferred, 0.9), always_5)["five"].problem.data
    assert (widened.action_schema.size, widened.actions.tolist()) == (3, [0, 2])
    with pytest.raises(PolicyError, match="five"):
        targets_on(Problem(loop(), 0.9), always_5)
