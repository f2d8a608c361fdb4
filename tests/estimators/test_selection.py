import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import offeval as oe
from offeval.errors import SettingError
from offeval.estimators.selection_losses import bvft, pairwise
from offeval_envs import RandomMDP

GAMMA = 0.9


def random_problem(seed):
    env = RandomMDP(states=6, termination=0.05, seed=seed)
    mdp = oe.MDP.from_env(env)
    return env, mdp, oe.Policy.from_table(env.target_policy), mdp.q(env.target_policy, GAMMA)


@given(st.integers(0, 999))
def test_the_pairwise_loss_is_its_formula_written_out(seed):
    rng = np.random.default_rng(seed)
    (values, following), rewards = rng.normal(size=(2, 4, 30)), rng.normal(size=30)

    def against(i, j):
        h, later = values[i] - values[j], following[i] - following[j]
        return np.mean(-h * (rewards + following[i] - values[i])) - max(0, np.mean(h * (h - later))) / 4

    expected = [max(against(i, j) for j in range(4)) for i in range(4)]
    assert pairwise(values, following, rewards, np.full(30, 1 / 30)) == pytest.approx(expected)


def test_bvft_sees_an_error_only_where_a_rival_splits_the_rows():
    rewards, weights = np.array([0.0, 0, 2, 2]), np.full(4, 0.25)
    flat, exact = np.ones(4), rewards
    assert bvft(np.array([flat]), np.zeros((1, 4)), rewards, weights) == pytest.approx([0])
    assert bvft(np.array([flat, exact]), np.zeros((2, 4)), rewards, weights) == pytest.approx([1, 0])


@pytest.mark.parametrize("method", ["pairwise", "bvft"])
@given(st.integers(0, 999))
def test_the_true_q_wins_on_a_log_without_noise(method, seed):
    _, mdp, policy, q = random_problem(seed)
    noise = np.random.default_rng(seed).normal(size=q.shape)
    candidates = {"noisy": q + 0.3 * noise, "high": q + 1, "scaled": 0.8 * q, "wild": 1e6 * noise, "true": q}
    data = mdp.exact_log(np.full(mdp.shape, 1 / 12))
    assert oe.select_q(data, policy, candidates, gamma=GAMMA, method=method).best == "true"


def test_squared_td_error_prefers_a_flat_q_where_transitions_are_random():
    coin = oe.MDP.from_arrays(np.full((2, 1, 2), 0.5), [[0], [1]], [0.5, 0.5])
    policy, data = oe.Policy.uniform(), coin.exact_log([[0.5], [0.5]])
    q = coin.q(policy, GAMMA)
    candidates = {"true": q, "flat": (q + q.mean()) / 2}
    picks = [oe.select_q(data, policy, candidates, gamma=GAMMA, method=m).best for m in ("td", "pairwise", "bvft")]
    assert picks == ["flat", "true", "true"]


def test_a_tie_of_the_pairwise_loss_goes_to_bvft():
    """The log holds only 0 → 1. An error of 1 at state 0 and of 2 at state 1 has h (h − γh′) < 0."""
    data = oe.Dataset.from_transitions(
        observations=[0], actions=[0], rewards=[1], next_observations=[1], terminated=[False], initial_observations=[0]
    )
    candidates = {"wrong": np.array([[2.0], [2]]), "true": np.array([[1.0], [0]])}
    selection = oe.select_q(data, oe.Policy.uniform(), candidates, gamma=GAMMA)
    assert selection.losses == {"wrong": 0, "true": 0}
    assert selection.ranking == ("true", "wrong")


def test_estimators_are_judged_on_episodes_that_they_did_not_see():
    """Every state is seen once and rewards are noise: a table fits its own rows exactly, and predicts nothing."""
    rewards = np.random.default_rng(0).normal(5, 1, 300)
    data = oe.Dataset.from_arrays(
        observations=np.arange(300), actions=np.zeros(300, int), rewards=rewards, terminated=np.ones(300, bool)
    )
    policy, table = oe.Policy.uniform(), oe.MinimaxQ(oe.Tabular())
    constant = oe.MinimaxQ(oe.Linear(lambda states, actions: np.ones((len(states), 1))))
    assert oe.select_q(data, policy, {"table": table, "constant": constant}, gamma=1).best == "constant"
    fitted = {name: oe.evaluate(data, policy, gamma=1, estimator=e) for name, e in [("table", table), ("c", constant)]}
    assert oe.select_q(data, policy, fitted, gamma=1).best == "table"


@pytest.mark.parametrize(
    ("candidates", "method", "message"),
    [({}, "bvft", "at least one"), ({"a": 0}, "mse", "method must"), ({"a": np.ones(3)}, "td", "Candidate 'a'")],
)
def test_bad_settings_are_named(candidates, method, message):
    _, mdp, policy, _ = random_problem(0)
    with pytest.raises(SettingError, match=message):
        oe.select_q(mdp.exact_log(np.full(mdp.shape, 1 / 12)), policy, candidates, gamma=GAMMA, method=method)
