"""The default estimator: which method it picks, and that a wrong model does no harm."""

import numpy as np
import pytest

import offeval as oe
import offeval_envs
from offeval.errors import SettingError
from offeval.estimators import Default, Model


def always(action):
    return oe.Policy.from_function(lambda observations: np.full(len(observations), action))


def patients(episodes):
    """Two features that tell episodes apart and matter for nothing. Action 1 pays 2; a step ends with chance 0.2."""
    rng = np.random.default_rng(0)
    lengths = rng.geometric(0.2, episodes)
    ids = np.arange(episodes).repeat(lengths)
    observations = np.column_stack([rng.normal(0, 0.3, len(ids)), rng.uniform(30, 90, episodes)[ids]])
    actions = rng.integers(3, size=len(ids))
    return oe.Dataset.from_arrays(
        observations=observations,
        actions=actions,
        rewards=np.array([1, 2, 6])[actions],
        terminated=np.diff(ids, append=episodes) > 0,
    )


@pytest.mark.parametrize(
    "estimator", [None, oe.MinimaxQ(oe.Kernel()), oe.MinimaxW(oe.Kernel())], ids=["default", "q", "w"]
)
def test_features_that_single_out_rows_do_not_pull_the_value_toward_zero(estimator):
    estimate = oe.evaluate(patients(150), always(1), gamma=0.9, estimator=estimator)
    low, high = estimate.interval
    assert low < 2 / (1 - 0.9 * 0.8) < high
    assert high - low < 5


def test_weights_that_are_not_kept_smooth_do_pull_it():
    unsmoothed = oe.MinimaxQ(oe.Kernel(), ball="log")
    assert oe.evaluate(patients(150), always(1), gamma=0.9, estimator=unsmoothed).value < 5


def method_of(estimate):
    [finding] = [finding for finding in estimate.findings if finding.code == "method"]
    return finding.message


def test_a_table_pools_what_an_action_is_worth_across_states():
    env = offeval_envs.Graph(length=10)
    mdp, target = oe.MDP.from_env(env), oe.Policy.from_table(env.policy(0.9))
    data, truth = mdp.sample_log(env.policy(0.1), episodes=50, max_steps=10, seed=0), mdp.value(target, 0.98)
    pooled = oe.evaluate(data, target, gamma=0.98)
    assert pooled.value == pytest.approx(truth, rel=1e-4)
    assert "states repeat" in method_of(pooled)
    assert oe.evaluate(data, target, gamma=0.98, estimator=Default(prior=False)).value < 0.8 * truth


def test_a_pair_whose_only_row_loops_is_not_taken_for_a_trap():
    """Every step ends with chance 0.5 and then pays 1, whatever the action: all policies are worth about 1."""
    rows = np.arange(201)
    states, ends = rows % 4 // 2, rows % 2 == 1  # the last row is the only one with action 1 in state 0
    data = oe.Dataset.from_transitions(
        observations=states,
        actions=(rows == 200) | ((states == 1) & (rows % 8 < 4)),
        rewards=ends,
        next_observations=states,
        terminated=ends,
        initial_observations=[0],
    )
    assert oe.evaluate(data, always(1), gamma=0.99).value > 0.9
    assert oe.evaluate(data, always(1), gamma=0.99, estimator=oe.MinimaxQ(oe.Tabular())).value == pytest.approx(0)


def switches(episodes=300, steps=10):
    """Two switches flip together at random, and a step pays 1 while they agree. The model flips each on its own."""
    rng = np.random.default_rng(0)
    both = rng.integers(2, size=(episodes, steps + 1))
    path = np.stack([both, both, rng.normal(size=both.shape)], axis=2)
    path[:, 0, 1] = rng.integers(2, size=episodes)
    now = path[:, :-1].reshape(-1, 3)
    return oe.Dataset.from_arrays(
        observations=now,
        actions=rng.integers(2, size=len(now)),
        rewards=now[:, 0] == now[:, 1],
        next_observations=path[:, 1:].reshape(-1, 3),
        episode_ids=np.arange(episodes).repeat(steps),
    )


def test_a_wrong_model_is_found_out_and_does_no_harm():
    estimators = {"default": Default(), "model": Model()}
    result = oe.compare(switches(), {"one": always(1)}, gamma=0.9, estimator=estimators, effort="quick")
    truth, default, model = 0.5 + 9, result["one"], result.others["model"]["one"]
    assert model.value == pytest.approx(5, rel=0.1)
    assert model.interval[0] < truth < model.interval[1]
    assert default.value == pytest.approx(truth, rel=0.02)
    assert default.diagnostics["kernel_share"] == 1
    assert "0% of the weight" in method_of(default)


def test_a_log_too_small_for_a_model_says_so():
    assert "fewer than 200 rows" in method_of(oe.evaluate(patients(20), always(1), gamma=0.9))
    with pytest.raises(SettingError, match="fewer than 200 rows"):
        oe.evaluate(patients(20), always(1), gamma=0.9, estimator=Model())


def bandit(contexts, actions, rewards):
    return oe.Dataset.from_arrays(
        observations=contexts, actions=actions, rewards=rewards, terminated=[True] * len(rewards)
    )


def test_a_bandit_with_many_actions_is_not_blurred():
    rng = np.random.default_rng(0)
    tastes, contexts, actions = rng.normal(size=(10, 20)), rng.normal(size=(2000, 10)), rng.integers(20, size=2000)
    data = bandit(contexts, actions, (contexts @ tastes)[np.arange(2000), actions] + rng.normal(size=2000))
    best, truth = (
        oe.Policy.from_function(lambda seen: (seen @ tastes).argmax(axis=1)),
        (contexts @ tastes).max(axis=1).mean(),
    )
    estimate = oe.evaluate(data, best, gamma=0.9, effort="quick")
    assert estimate.interval[0] < truth < estimate.interval[1] < 1.5 * truth
    smooth = oe.evaluate(data, best, gamma=0.9, effort="quick", estimator=oe.MinimaxQ(oe.Kernel()))
    assert smooth.value < 0.8 * truth


@pytest.mark.parametrize("kind", [int, float])
def test_a_deterministic_log_does_not_support_other_actions_among_many_features(kind):
    contexts = np.random.default_rng(0).normal(size=(1000, 20))
    logging = oe.Policy.from_function(lambda seen: (seen[:, 0] > 0).astype(int) if kind is int else seen[:, 0])
    data = bandit(contexts, logging.sample(contexts, None), contexts[:, 1])
    result = oe.compare(data, {"same": logging, "other": always(kind(1))}, gamma=0.9, effort="quick")
    assert result["same"].diagnostics["unsupported_share"] == 0
    assert result["other"].diagnostics["unsupported_share"] > 0.3


def pushed(episodes=100, steps=20):
    """x′ = 0.8 x + 0.1 (2a − 1) + noise pays x, from x near 0. Always pushing up, step t pays 0.5 (1 − 0.8ᵗ)."""
    rng = np.random.default_rng(0)
    actions, path = rng.integers(2, size=(episodes, steps)), np.zeros((episodes, steps + 1, 2))
    path[:, 0] = rng.normal(0, 0.1, (episodes, 2))
    for step in range(steps):
        path[:, step + 1] = (
            0.8 * path[:, step] + 0.1 * (2 * actions[:, step, None] - 1) + rng.normal(0, 0.3, (episodes, 2))
        )
    return oe.Dataset.from_arrays(
        observations=path[:, :-1].reshape(-1, 2),
        actions=actions.ravel(),
        rewards=path[:, :-1, 0].ravel(),
        next_observations=path[:, 1:].reshape(-1, 2),
        episode_ids=np.arange(episodes).repeat(steps),
    )


@pytest.mark.parametrize(("gamma", "horizon"), [(0.999, None), (1, 50)])
def test_the_kernel_solve_neither_shrinks_nor_explodes_over_many_steps(gamma, horizon):
    steps = np.arange(horizon or 20_000)
    estimate = oe.evaluate(pushed(), always(1), gamma=gamma, horizon=horizon, estimator=oe.MinimaxQ(oe.Kernel(200)))
    assert estimate.value == pytest.approx(gamma**steps @ (0.5 * (1 - 0.8**steps)), rel=0.3)
