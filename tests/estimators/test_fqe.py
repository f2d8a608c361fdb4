"""Fitted Q evaluation on fixed features. Its neural side is in test_neural.py."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import offeval as oe
from offeval.errors import SettingError
from offeval_envs import RandomMDP
from tests.estimators.known_problems import loop, one_hot, table_features

ALWAYS_0 = oe.Policy.from_table([[1.0, 0.0]])
PAYS_1 = loop([1.0] * 50)


def codes(estimate):
    return {finding.code for finding in estimate.findings if finding.blocks_trust}


def random_problem(seed, episodes=100):
    env = RandomMDP(5, 2, termination=0.1, seed=seed)
    mdp = oe.MDP.from_env(env)
    data = mdp.sample_log(np.full(mdp.shape, 0.5), episodes=episodes, max_steps=15, seed=seed)
    return mdp, data, oe.Policy.from_table(env.target_policy)


@pytest.mark.parametrize("functions", [oe.Tabular(), one_hot(1, 2)], ids=["tabular", "linear"])
def test_50_backups_are_too_few_and_the_default_reaches_100(functions):
    early = oe.evaluate(PAYS_1, ALWAYS_0, gamma=0.99, estimator=oe.FQE(functions, backups=50))
    assert early.value == pytest.approx(100 * (1 - 0.99**50))
    assert not early.trusted
    assert "not-converged" in codes(early)
    assert early.interval[1] == pytest.approx(100)

    default = oe.evaluate(PAYS_1, ALWAYS_0, gamma=0.99, estimator=oe.FQE(functions))
    assert default.value == pytest.approx(100)
    assert default.trusted


@given(seed=st.integers(0, 1000), gamma=st.sampled_from([0, 0.5, 0.95, 1]), horizon=st.sampled_from([None, 1, 7]))
def test_tabular_fqe_is_the_unregularised_minimax_solution(seed, gamma, horizon):
    mdp, data, policy = random_problem(seed)
    methods = [oe.FQE(oe.Tabular()), oe.MinimaxQ(oe.Tabular(), measure="none")]
    fqe, minimax = (oe.evaluate(data, policy, gamma=gamma, horizon=horizon, estimator=each) for each in methods)
    assert fqe.q(*mdp.pairs) == pytest.approx(minimax.q(*mdp.pairs), abs=1e-6)
    assert fqe.w(*mdp.pairs) == pytest.approx(minimax.w(*mdp.pairs), abs=1e-5)
    assert fqe.interval == pytest.approx(minimax.interval, abs=1e-5)


@pytest.mark.parametrize("backups", [1, 3, 40])
def test_linear_backups_are_least_squares_on_the_rows(backups):
    mdp, data, policy = random_problem(0)
    table, rows = np.random.default_rng(0).normal(size=(5, 2, 3)), data.transitions
    logged = table[rows.states[:, 0], rows.actions[:, 0]]
    following = np.einsum("sa,sad->sd", mdp.table(policy), table)[rows.next_states[:, 0]]
    x = np.zeros(3)
    for _ in range(backups):
        x = np.linalg.lstsq(logged, rows.rewards + 0.9 * ~rows.terminated * (following @ x))[0]
    estimate = oe.evaluate(data, policy, gamma=0.9, estimator=oe.FQE(table_features(table), backups=backups))
    assert estimate.q(*mdp.pairs) == pytest.approx((table @ x).ravel())


@pytest.mark.parametrize("functions", [oe.Tabular(), one_hot(1, 2), oe.Kernel()], ids=["tabular", "linear", "kernel"])
def test_a_rare_large_reward_is_valued_at_its_mean(functions):
    estimate = oe.evaluate(loop([1000.0] + [0.0] * 999), ALWAYS_0, gamma=0.9, estimator=oe.FQE(functions))
    assert estimate.value == pytest.approx(10, rel=1e-3)


@pytest.mark.parametrize("prior", [None, -5.0])
def test_an_unseen_pair_stays_at_the_prior(prior):
    policy = oe.Policy.from_table([[0.99, 0.01]])
    estimate = oe.evaluate(PAYS_1, policy, gamma=0.9, estimator=oe.FQE(oe.Tabular(), prior=prior))
    assert estimate.q([0], [1]) == pytest.approx([prior or 0])
    assert estimate.value == pytest.approx((0.99 + 0.01 * (prior or 0)) / (1 - 0.9 * 0.99))


def test_backups_that_diverge_are_not_trusted():
    """The log holds only a step from a feature of 1 to a feature of 2, so each backup multiplies q by 2γ."""
    steps = {"observations": [0] * 50, "actions": [0] * 50, "rewards": [1.0] * 50, "next_observations": [1] * 50}
    data = oe.Dataset.from_transitions(**steps, terminated=[False] * 50, initial_observations=[0])
    estimator = oe.FQE(table_features(np.array([[[1.0]], [[2.0]]])))
    policy = oe.Policy.from_table([[1.0], [1.0]])
    stable, unstable = (oe.evaluate(data, policy, gamma=gamma, estimator=estimator) for gamma in (0.25, 0.9))
    assert stable.value == pytest.approx(2, rel=1e-3)
    assert "not-converged" not in codes(stable)
    assert {"not-converged", "out-of-range"} <= codes(unstable)


def test_intervals_count_the_error_of_fitting():
    """All episodes start in one state, so the spread of q over the starts would give intervals of no width."""
    mdp = oe.MDP.from_env(RandomMDP(4, 2, termination=0.1, seed=0))
    policy, covered = oe.Policy.from_table(np.tile([0.8, 0.2], (4, 1))), 0
    truth = mdp.q(policy, 0.9)[0] @ [0.8, 0.2]
    for seed in range(60):
        rows = mdp.sample_rows(np.full(mdp.shape, 1 / 8), rows=800, seed=seed).transitions
        data = oe.Dataset.from_transitions(
            observations=rows.states[:, 0],
            actions=rows.actions[:, 0],
            rewards=rows.rewards,
            next_observations=rows.next_states[:, 0],
            terminated=rows.terminated,
            initial_observations=[0],
        )
        low, high = oe.evaluate(data, policy, gamma=0.9, estimator=oe.FQE(oe.Tabular())).interval
        covered += low <= truth <= high
        assert high - low < 0.5 * truth
    assert covered >= 52


def test_bad_settings_are_refused():
    with pytest.raises(SettingError, match="must be a class"):
        oe.FQE(oe.Tabular)
    with pytest.raises(SettingError, match="backups must be"):
        oe.FQE(oe.Tabular(), backups=0)
    with pytest.raises(SettingError, match="takes as many backups"):
        oe.evaluate(PAYS_1, ALWAYS_0, gamma=0.9, horizon=10, estimator=oe.FQE(oe.Tabular(), backups=5))
