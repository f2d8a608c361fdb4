import numpy as np
import pytest
from scipy import stats

from offeval import MDP
from offeval_envs import RandomMDP

ENV = RandomMDP(states=4, termination=0.2)
PROBLEM = MDP.from_env(ENV)
SHARES = np.arange(8).reshape(4, 2) / 28


def pair_sums(data, values=1):
    sums = np.zeros(PROBLEM.shape)
    np.add.at(sums, (data.observations, data.actions), data.transitions.weights * values)
    return sums


def test_exact_log_has_the_asked_shares_and_no_bellman_error():
    data, q = PROBLEM.exact_log(SHARES), PROBLEM.q(ENV.target_policy, 0.9)
    values = (ENV.target_policy * q).sum(axis=1)
    errors = data.rewards + 0.9 * ~data.terminated * values[data.next_observations] - q[data.observations, data.actions]
    np.testing.assert_allclose(pair_sums(data), SHARES)
    np.testing.assert_allclose(pair_sums(data, errors), 0, atol=1e-12)
    assert data.starts.weights @ values[data.initial_observations] == pytest.approx(
        PROBLEM.value(ENV.target_policy, 0.9)
    )


def test_sampled_rows_and_starts_have_the_tables_frequencies():
    data = PROBLEM.sample_rows(SHARES, 20_000, seed=0, starts=3000)
    observed, expected = [], []
    for state, action in zip(*np.nonzero(SHARES), strict=True):
        is_pair = (data.observations == state) & (data.actions == action)
        for prob, successor, reward, terminated in ENV.P[state][action]:
            is_outcome = (data.next_observations == successor) & (data.rewards == reward)
            observed.append((is_pair & is_outcome & (data.terminated == terminated)).sum())
            expected.append(20_000 * SHARES[state, action] * prob)
    assert stats.chisquare(observed, expected).pvalue > 0.001
    assert stats.chisquare(np.bincount(data.initial_observations), 3000 * ENV.initial_state_distrib).pvalue > 0.001


def test_sampled_episodes_have_the_exact_return_and_shares():
    data = PROBLEM.sample_log(ENV.behavior_policy, episodes=20_000, max_steps=6, seed=0)
    returns = data.episode_returns(0.9)
    assert returns.mean() == pytest.approx(PROBLEM.value(ENV.behavior_policy, 0.9, 6), abs=4 * stats.sem(returns))
    np.testing.assert_allclose(
        pair_sums(data) / len(data), PROBLEM.log_distribution(ENV.behavior_policy, 6), atol=0.005
    )


def test_sampled_episodes_are_chains_of_possible_steps_cut_at_the_limit():
    data = PROBLEM.sample_log(ENV.behavior_policy, episodes=100, max_steps=6, seed=0)
    steps = zip(data.observations, data.actions, data.next_observations, data.rewards, data.terminated, strict=True)
    for state, action, *outcome in steps:
        assert tuple(outcome) in [possible[1:] for possible in ENV.P[state][action]]
    assert set(data.episodes.lengths[~data.episodes.terminated]) == {6}
    np.testing.assert_allclose(data.transitions.action_probs, ENV.behavior_policy[data.observations, data.actions])


def test_a_seed_fixes_the_log():
    first, same, other = (PROBLEM.sample_log(ENV.behavior_policy, 5, 9, seed).rewards.tolist() for seed in (1, 1, 2))
    assert first == same != other
