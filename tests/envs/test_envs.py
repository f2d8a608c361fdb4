import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from offeval import MDP
from offeval_envs import Graph, Gridwalk, RandomMDP

NAMES = ["offeval/Graph-v0", "offeval/Gridwalk-v0", "offeval/RandomMDP-v0"]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", NAMES)
def test_env_passes_gymnasiums_checker_and_has_two_policies(name):
    env = gymnasium.make(name).unwrapped
    check_env(env)
    for table in (env.target_policy, env.behavior_policy):
        assert table.shape == (env.observation_space.n, env.action_space.n)
        np.testing.assert_allclose(table.sum(axis=1), 1)


def test_steps_follow_the_table():
    env, draws = RandomMDP(states=3, termination=0.3), 4000
    env.reset(seed=0)
    seen = []
    for _ in range(draws):
        env.state = 1
        seen.append(env.step(0)[:3])
    for prob, *outcome in env.P[1][0]:
        assert seen.count(tuple(outcome)) / draws == pytest.approx(prob, abs=4 * np.sqrt(prob / draws))


def test_gridwalks_target_goes_right_then_down_and_stays_at_the_goal():
    env = gymnasium.make("offeval/Gridwalk-v0")
    env.reset(seed=0)
    env.unwrapped.state = state = 37
    steps = []
    for _ in range(100):
        steps.append(env.step(env.unwrapped.target_policy[state].argmax()))
        state = steps[-1][0]
    states, rewards, terminated, truncated, _ = zip(*steps, strict=True)
    assert states[:10] == (38, 39, 49, 59, 69, 79, 89, 99, 99, 99)
    assert rewards[:10] == pytest.approx([1 / 9, 1 / 8, 1 / 7, 1 / 6, 1 / 5, 1 / 4, 1 / 3, 1 / 2, 1, 1])
    assert not any(terminated)
    assert truncated.index(True) == 99


def test_gridwalk_starts_in_the_upper_half_and_has_55_distinct_values():
    env = Gridwalk()
    np.testing.assert_allclose(env.initial_state_distrib, np.repeat([1 / 50, 0], 50))
    # One for each distance to the goal and each way in which a move can change it: 18 + 18 + 19.
    values = np.sort(MDP.from_env(env).q(env.target_policy, 0.9), axis=None)
    assert 1 + (np.diff(values) > 1e-9).sum() == 55


def test_graph_pays_by_action_and_ends_after_its_length():
    env = Graph(length=3)
    assert env.reset(seed=0)[0] == 0
    assert [env.step(action)[:3] for action in (0, 1, 0)] == [(1, 1, False), (4, -1, False), (5, 1, True)]


@pytest.mark.parametrize(("length", "probability"), [(10, 0.1246), (100, 0.1246), (10, 0.9)])
def test_graphs_value_is_a_geometric_sum(length, probability):
    env = Graph(length)
    expected = (2 * probability - 1) * (1 - 0.98**length) / 0.02
    assert MDP.from_env(env).value(env.policy(probability), 0.98) == pytest.approx(expected)


def test_random_mdp_depends_on_its_seed_alone():
    assert RandomMDP(seed=1).P == RandomMDP(seed=1).P != RandomMDP(seed=2).P


@pytest.mark.parametrize("termination", [0, 0.2, 1])
def test_random_mdp_branches_and_ends_as_asked(termination):
    env = RandomMDP(states=100, actions=3, branching=4, termination=termination)
    pairs = [outcomes for by_action in env.P.values() for outcomes in by_action.values()]
    assert {len({outcome[1] for outcome in outcomes}) for outcomes in pairs} == {4}
    endings = [sum(prob for prob, *_, terminated in outcomes if terminated) for outcomes in pairs]
    assert np.mean(endings) == pytest.approx(termination, rel=0.05)


@pytest.mark.parametrize(
    ("make", "name", "value"), [(Graph, "length", 0), (Gridwalk, "size", 1), (RandomMDP, "branching", 9)]
)
def test_impossible_settings_are_named(make, name, value):
    with pytest.raises(ValueError, match=name):
        make(**{name: value})
