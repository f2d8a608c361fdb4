import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.envs.toy_text import CliffWalkingEnv, FrozenLakeEnv, TaxiEnv
from hypothesis import given
from hypothesis import strategies as st

from offeval import MDP, DataError, Policy
from offeval.errors import PolicyError, SettingError
from offeval_envs import Gridwalk, RandomMDP

random_envs = st.builds(
    RandomMDP,
    states=st.integers(2, 6),
    actions=st.integers(1, 3),
    branching=st.integers(1, 2),
    termination=st.sampled_from([0, 0.3]),
    seed=st.integers(0, 1000),
)
gammas = st.sampled_from([0, 0.5, 0.9])


def iterate(env, gamma, steps, state_values):
    """Value iteration straight from the env's table."""
    q = np.zeros((env.observation_space.n, env.action_space.n))
    for _ in range(steps):
        values = state_values(q)
        for state, action in np.ndindex(q.shape):
            outcomes = env.P[state][action]
            q[state, action] = sum(p * (r + gamma * (not end) * values[to]) for p, to, r, end in outcomes)
    return q


def uniform(mdp):
    return np.full(mdp.shape, 1 / mdp.shape[1])


@given(random_envs, gammas, st.sampled_from([None, 1, 4]))
def test_q_and_value_match_value_iteration(env, gamma, horizon):
    mdp, policy = MDP.from_env(env), env.target_policy
    q = iterate(env, gamma, horizon or 250, lambda q: (policy * q).sum(axis=1))
    np.testing.assert_allclose(mdp.q(policy, gamma, horizon), q, atol=1e-9)
    assert mdp.value(policy, gamma, horizon) == pytest.approx(env.initial_state_distrib @ (policy * q).sum(axis=1))


@pytest.mark.parametrize("make", [FrozenLakeEnv, CliffWalkingEnv, TaxiEnv, Gridwalk, RandomMDP])
def test_optimal_policy_attains_value_iterations_optimum(make):
    env = make()
    mdp, best = MDP.from_env(env), iterate(env, 0.7, 60, lambda q: q.max(axis=1))
    np.testing.assert_allclose(mdp.q(mdp.optimal_policy(0.7), 0.7), best, atol=1e-7)


@pytest.mark.parametrize(("make", "value"), [(FrozenLakeEnv, 14 / 17), (CliffWalkingEnv, -13), (TaxiEnv, 7.93)])
def test_undiscounted_optima_are_the_known_ones(make, value):
    mdp = MDP.from_env(make())
    assert mdp.value(mdp.optimal_policy(1), 1) == pytest.approx(value)


def test_occupancy_is_the_discounted_sum_of_each_steps_distribution():
    env = RandomMDP(termination=0.2)
    policy, expected, states = env.target_policy, 0, env.initial_state_distrib
    for step in range(150):
        pairs, states = states[:, None] * policy, np.zeros(len(states))
        expected += 0.1 * 0.9**step * pairs
        for state, action in np.ndindex(policy.shape):
            for prob, successor, _, terminated in env.P[state][action]:
                states[successor] += pairs[state, action] * prob * (not terminated)
    np.testing.assert_allclose(MDP.from_env(env).occupancy(policy, 0.9), expected)
    assert expected.sum() < 0.5


@given(random_envs, gammas)
def test_weights_give_the_value_and_the_mass_that_holds_under_termination(env, gamma):
    mdp, policy = MDP.from_env(env), env.target_policy
    log = mdp.log_distribution(env.behavior_policy, 20)
    data = mdp.exact_log(log)
    weighted = data.transitions.weights * mdp.w(policy, log, gamma)[data.observations, data.actions]
    assert weighted @ data.rewards / (1 - gamma) == pytest.approx(mdp.value(policy, gamma))
    assert weighted @ (1 - gamma * ~data.terminated) == pytest.approx(1 - gamma)


def test_w_is_infinite_where_the_log_misses_the_target_and_0_where_neither_goes():
    mdp = MDP.from_arrays(np.ones((1, 3, 1)), rewards=1, start=[1])
    np.testing.assert_allclose(mdp.w([[0.5, 0.5, 0]], [[1, 0, 0]], 0.9), [[0.5, np.inf, 0]])


def test_states_that_are_never_reached_have_an_occupancy_of_exactly_0():
    mdp = MDP.from_env(TaxiEnv())
    # Of Taxi's 500 states, 100 have the passenger already delivered.
    assert np.count_nonzero(mdp.occupancy(uniform(mdp), 0.99).sum(axis=1)) == 400


def test_at_gamma_1_occupancy_counts_visits():
    mdp = MDP.from_arrays([[[1]]], rewards=[[2]], start=[1], terminated=[[0.1]])
    assert mdp.occupancy([[1]], 1).item() == pytest.approx(10)
    assert mdp.value([[1]], 1) == pytest.approx(20)


def test_at_gamma_1_an_endless_loop_matters_only_where_it_is_reached():
    stay = np.eye(2)[:, None, :]
    outside = MDP.from_arrays(stay, rewards=1, start=[1, 0], terminated=[[0.5], [0]])
    assert outside.value([[1], [1]], 1) == pytest.approx(2)
    np.testing.assert_allclose(outside.q([[1], [1]], 1), [[2], [np.nan]])
    inside = MDP.from_arrays(stay, rewards=1, start=[0.99, 0.01], terminated=[[0.5], [0]])
    with pytest.raises(SettingError, match="must always end"):
        inside.value([[1], [1]], 1)
    assert inside.value([[1], [1]], 1, horizon=2) == pytest.approx(0.99 * 1.5 + 0.01 * 2)


def test_at_gamma_1_no_policy_is_best_where_a_paying_loop_can_be_reached():
    # In state 1, action 0 loops and pays 1. Every other pair ends the episode, but for the costly way to state 1.
    rules = {"transitions": np.tile([0, 1], (2, 2, 1)), "rewards": [[5, -100], [1, 2]], "start": [1, 0]}
    with pytest.raises(SettingError, match="must always end"):
        MDP.from_arrays(**rules, terminated=[[1, 0], [0, 1]]).optimal_policy(1)
    closed_off = MDP.from_arrays(**rules, terminated=[[1, 1], [0, 1]])
    assert closed_off.value(closed_off.optimal_policy(1), 1) == 5


def test_policies_see_the_labels_of_spaces_with_an_offset():
    env = RandomMDP(states=2)
    env.observation_space, env.action_space = spaces.Discrete(2, start=5), spaces.Discrete(2, start=-1)
    env.P = {state: {action: [(1, 6, state + action, False)] for action in (-1, 0)} for state in (5, 6)}
    env.initial_state_distrib = [1, 0]
    mdp, policy = MDP.from_env(env), Policy.from_function(lambda states: states - 6)
    assert mdp.value(policy, 0.5) == pytest.approx(4 + 6)
    for data in (mdp.sample_log(policy, 1, 3, seed=0), mdp.exact_log(np.ones((2, 2)))):
        np.testing.assert_array_equal(data.rewards, data.observations + data.actions)
        assert set(data.next_observations) == {6}
    np.testing.assert_array_equal(sum(mdp.pairs).reshape(mdp.shape), mdp.mean_rewards)


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (gymnasium.make("Blackjack-v1"), "no transition table"),
        (gymnasium.wrappers.TransformReward(Gridwalk(), lambda reward: -reward), "TransformReward"),
    ],
)
def test_an_env_that_its_table_does_not_describe_is_refused(env, message):
    with pytest.raises(DataError, match=message):
        MDP.from_env(env)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"transitions": [[[1, 0]], [[0.5, 0.4]]]}, "state 1, action 0.*sum to 1"),
        ({"transitions": [[[1.5, -0.5]], [[0, 1]]]}, "state 0, action 0.*below 0"),
        ({"transitions": np.eye(2)}, "transitions has shape"),
        ({"rewards": [1, 2]}, "rewards has shape"),
        ({"rewards": [[0], [np.nan]]}, "state 1, action 0.*finite"),
        ({"start": [0, 0]}, "start needs"),
    ],
)
def test_faulty_arrays_are_named(change, message):
    with pytest.raises(ValueError, match=message):
        MDP.from_arrays(**{"transitions": [[[1, 0]], [[0, 1]]], "rewards": 0, "start": [1, 0]} | change)


def test_faulty_arguments_are_named():
    mdp = MDP.from_env(RandomMDP())
    with pytest.raises(PolicyError, match=r"needs \(5, 2\)"):
        mdp.value([[0.5, 0.5]], 0.9)
    with pytest.raises(SettingError, match="gamma"):
        mdp.value(uniform(mdp), 1.1)
    with pytest.raises(SettingError, match="horizon"):
        mdp.q(uniform(mdp), 0.9, horizon=0)
