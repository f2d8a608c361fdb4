"""Small logs whose episodes are easy to misread, with their right values under default settings."""

import numpy as np
import pytest
from gymnasium import spaces

import offeval as oe
from offeval.data import Episode, Episodes

UNIFORM = oe.Policy.uniform()


@pytest.fixture(params=[int, float], ids=["integers", "reals"])
def seen(request):
    """Turns state numbers into observations: labels, or a quantity."""
    return lambda states: np.asarray(states, request.param)


def episode(observations, rewards, terminated, actions=None):
    return Episode(observations, np.zeros(len(rewards), int) if actions is None else actions, rewards, terminated)


def log_of(*episodes, starts=None):
    return oe.Dataset.from_episodes(Episodes.from_list(episodes), starts)


def value(data, gamma, policy=UNIFORM, **options):
    return oe.evaluate(data, policy, gamma=gamma, **options).value


def near(expected):
    return pytest.approx(expected, rel=0.01)


def pairs(data):
    return list(zip(data.observations.ravel().tolist(), data.next_observations.ravel().tolist(), strict=True))


def test_a_time_limit_is_not_an_ending(seen):
    data = log_of(episode(seen([0] * 4), [1, 1, 1], terminated=False))
    assert value(data, 0.9) == near(10)
    assert value(data, 0.9, horizon=3) == near(2.71)


def test_a_cut_row_needs_its_final_observation(seen):
    assert len(log_of(episode(seen([0, 1, 2, 3]), [0, 0, 1], terminated=False))) == 3
    data = log_of(episode(seen([0, 1, 2]), [0, 0, 1], terminated=False))
    assert len(data) == 2
    [unused] = [f for f in oe.evaluate(data, UNIFORM, gamma=0.9).findings if f.code == "unused-rows"]
    assert unused.message.startswith("1 row")


def test_no_row_joins_two_episodes(seen):
    data = log_of(episode(seen([0, 1, 2]), [1, 1], True), episode(seen([10, 11]), [5], True))
    assert pairs(data) == [(0, 1), (1, 2), (10, 11)]
    assert value(data, 0.5) == near((1.5 + 5) / 2)


def test_a_jump_without_a_flag_is_refused(seen):
    rows = {"observations": seen([0, 1, 50]), "next_observations": seen([1, 2, 51]), "terminated": [0, 0, 1]}
    with pytest.raises(oe.DataError, match=r"row 1\b.*from_transitions"):
        oe.Dataset.from_arrays(**rows, actions=[0, 0, 0], rewards=[1, 1, 1])


def test_only_the_given_start_counts(seen):
    pieces = episode(seen([0, 1, 2]), [1, 2], False), episode(seen([2, 3, 4]), [4, 8], True)
    assert value(log_of(*pieces, starts=seen([0])), 0.5) == near(4)
    assert value(log_of(*pieces), 0.5) == near(6)


def test_the_last_reward_counts(seen):
    assert value(log_of(episode(seen([0, 1, 2]), [1, 10], terminated=True)), 0.5) == near(6)


def test_lost_final_observations_do_not_make_endings_look_common(seen):
    lengths = np.random.default_rng(0).geometric(0.1, 2000)
    data = log_of(*(episode(seen([0] * min(n, 3)), [1] * min(n, 3), terminated=n <= 3) for n in lengths))
    low, high = oe.evaluate(data, UNIFORM, gamma=0.9).interval
    assert 4.6 < low < 1 / (1 - 0.9 * 0.9) < high
    without_cut_rows = 1 / (1 - 0.9 * (1 - data.terminated.mean()))
    assert without_cut_rows == pytest.approx(4.48, abs=0.15)


def test_shuffled_tuples_give_the_value_of_their_episodes(seen):
    rng = np.random.default_rng(0)
    walks = [np.r_[0, rng.integers(3, size=8)] for _ in range(60)]
    data = log_of(*(episode(seen(walk), walk[:-1] + 1.0, terminated=bool(walk[-1])) for walk in walks))
    order = rng.permutation(len(data))
    fields = ("observations", "actions", "rewards", "next_observations", "terminated")
    shuffled = {name: getattr(data, name)[order] for name in fields}
    loose = oe.Dataset.from_transitions(**shuffled, initial_observations=data.initial_observations)
    assert value(loose, 0.9) == near(value(data, 0.9))


def test_a_missing_final_observation_shifts_no_later_episode(seen):
    data = log_of(
        episode(seen([0, 1, 2]), [1, 2], False), episode(seen([3, 4]), [3, 4], False), episode(seen([5, 6]), [5], False)
    )
    assert pairs(data) == [(0, 1), (1, 2), (3, 4), (5, 6)]
    assert data.rewards.tolist() == [1, 2, 3, 5]


def test_a_last_episode_without_a_flag_is_kept_as_cut(seen):
    data = oe.Dataset.from_arrays(
        observations=seen([0, 1, 1]),
        actions=[0, 0, 0],
        rewards=[2, 1, 1],
        next_observations=seen([5, 1, 1]),
        terminated=[1, 0, 0],
    )
    assert (len(data), len(data.initial_observations)) == (3, 2)
    assert value(data, 0.9) == near((2 + 10) / 2)


ESTIMATORS = {
    "default": lambda functions: None,
    "q": oe.MinimaxQ,
    "w": oe.MinimaxW,
    "doubly robust": lambda functions: oe.DoublyRobust(oe.MinimaxQ(functions), oe.MinimaxW(functions)),
    **{name: getattr(oe.estimators, name) for name in ("LSTDQ", "MQL", "MWL", "DualDICE", "BestDICE")},
}


@pytest.mark.parametrize("functions", [oe.Tabular(), oe.Kernel()], ids=["tabular", "kernel"])
@pytest.mark.parametrize("name", ESTIMATORS)
def test_episodes_of_different_lengths_keep_different_values(seen, name, functions):
    short = episode(seen([0, 1, 9]), [-1] * 2, True, actions=[0] * 2)
    long = episode(seen([0, 2, 3, 4, 9]), [-1] * 4, True, actions=[1] * 4)
    policies = {str(a): oe.Policy.from_function(lambda states, a=a: np.full(len(states), a)) for a in (0, 1)}
    result = oe.compare(log_of(short, long), policies, gamma=0.5, estimator=ESTIMATORS[name](functions))
    assert [result["0"].value, result["1"].value] == near([-1.5, -1.875])


def test_one_step_with_a_continuous_action():
    actions = np.linspace(0, 1, 101)
    data = oe.Dataset.from_arrays(
        observations=np.zeros(101),
        actions=actions,
        rewards=actions,
        terminated=np.ones(101),
        action_space=spaces.Box(0, 1, (), np.float64),
    )
    assert value(data, 0.9, oe.Policy.from_function(lambda states: np.full(len(states), 0.3))) == near(0.3)
