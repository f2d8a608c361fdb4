"""With exact expectations, any error that is left is the estimator's own."""

from functools import cache

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st

import offeval as oe
from offeval_envs import Gridwalk
from tests.estimators.known_problems import Known, one_hot

TABULAR = oe.Tabular()
Q, W = oe.MinimaxQ(TABULAR), oe.MinimaxW(TABULAR)
ESTIMATORS = {"q": Q, "w": W, "doubly robust": oe.DoublyRobust(Q, W)}
TAXI = next(name for name in gymnasium.registry if name.startswith("Taxi"))


def exactly(expected):
    return pytest.approx(expected, rel=0, abs=1e-8)


@cache
def covered(name):
    """An MDP, a target, and a log distribution that holds every pair."""
    mdp = oe.MDP.from_env(Gridwalk() if name == "Gridwalk" else gymnasium.make(name))
    target = 0.8 * mdp.optimal_policy(0.9) + 0.2 / mdp.shape[1]
    log = np.random.default_rng(0).uniform(1, 3, mdp.shape)
    return mdp, target, log / log.sum()


def assert_exact(estimate, mdp, target, log, gamma):
    assert estimate.q(*mdp.pairs) == exactly(mdp.q(target, gamma).ravel())
    assert estimate.w(*mdp.pairs) == exactly(mdp.w(target, log, gamma).ravel())
    returns = [estimate.value, *(estimate.diagnostics[name] for name in ("j_q", "j_w", "j_dr"))]
    assert returns == exactly([mdp.value(target, gamma)] * 4)


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize(
    ("name", "gamma"),
    [("Gridwalk", 0.9), ("Gridwalk", 0.99), ("FrozenLake-v1", 0.99), ("FrozenLake-v1", 1), (TAXI, 0.99), (TAXI, 1)],
)
def test_functions_and_returns_are_exact(name, gamma, estimator):
    mdp, target, log = covered(name)
    policy = oe.Policy.from_table(target)
    estimate = oe.evaluate(mdp.exact_log(log), policy, gamma=gamma, estimator=ESTIMATORS[estimator])
    assert_exact(estimate, mdp, target, log, gamma)


@pytest.mark.parametrize("kind", [oe.MinimaxQ, oe.MinimaxW])
@pytest.mark.parametrize(("name", "gamma"), [("Gridwalk", 0.99), ("FrozenLake-v1", 1)])
def test_the_dense_solve_is_as_exact(name, gamma, kind):
    mdp, target, log = covered(name)
    policy = oe.Policy.from_table(target)
    estimate = oe.evaluate(mdp.exact_log(log), policy, gamma=gamma, estimator=kind(one_hot(*mdp.shape)))
    assert_exact(estimate, mdp, target, log, gamma)


@pytest.mark.parametrize("estimator", [None, Q, W], ids=["default", "q", "w"])
def test_gridwalk_from_its_own_behaviour(estimator):
    env = Gridwalk()
    mdp = oe.MDP.from_env(env)
    log = mdp.log_distribution(env.behavior_policy, max_steps=100)
    estimate = oe.evaluate(mdp.exact_log(log), oe.Policy.from_table(env.target_policy), gamma=0.9, estimator=estimator)
    is_logged = log.ravel() > 0
    assert estimate.q(*mdp.pairs)[is_logged] == exactly(mdp.q(env.target_policy, 0.9).ravel()[is_logged])
    assert estimate.w(*mdp.pairs) == pytest.approx(mdp.w(env.target_policy, log, 0.9).ravel(), rel=1e-9, abs=1e-8)
    assert estimate.value == exactly(mdp.value(env.target_policy, 0.9))


@settings(max_examples=15)
@given(st.integers(0, 1000), st.sampled_from([(0.0, 0.0), (0.5, 0.0), (0.99, 0.1), (1.0, 0.2)]))
def test_the_doubly_robust_return_survives_either_wrong_function(seed, setting):
    known = Known(seed, gamma=setting[0], termination=setting[1])
    wrong = 5 + known.random_features(1, 0).reshape(known.mdp.shape)
    wrong_q, wrong_w = known.evaluate(oe.DoublyRobust(wrong, W)), known.evaluate(oe.DoublyRobust(Q, wrong))
    assert [wrong_q.value, wrong_w.value] == exactly([known.value] * 2)
    both_wrong = known.evaluate(oe.DoublyRobust(wrong, wrong))
    for value in (wrong_q.diagnostics["j_q"], wrong_w.diagnostics["j_w"], both_wrong.value):
        assert value != pytest.approx(known.value, abs=1e-4)


@settings(max_examples=15)
@given(st.integers(0, 1000))
def test_the_three_returns_coincide_on_one_linear_class(seed):
    known = Known(seed)
    functions = known.linear(known.random_features(4, 0))
    data = known.mdp.sample_log(known.env.behavior_policy, episodes=30, max_steps=20, seed=seed)
    q, w = oe.MinimaxQ(functions), oe.MinimaxW(functions)
    first, *others = (known.evaluate(estimator, data) for estimator in (q, w, oe.DoublyRobust(q, w)))
    for other in others:
        assert (other.value, *other.interval) == pytest.approx((first.value, *first.interval), rel=1e-7)


def test_weights_sum_to_less_than_one_where_episodes_end():
    known = Known(termination=0.3)
    w = known.fitted_w(W)
    assert known.log.ravel() @ w < 0.5
    assert known.flow.sum(axis=1) @ w == exactly(1 - known.gamma)


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("gamma", [0, 0.9, 1])
def test_a_one_step_log_gives_the_means_of_its_cells(gamma, estimator):
    rng = np.random.default_rng(0)
    states, actions, rewards = rng.integers(3, size=90), rng.integers(2, size=90), rng.normal(size=90)
    data = oe.Dataset.from_arrays(observations=states, actions=actions, rewards=rewards, terminated=np.ones(90))
    target = rng.dirichlet([1, 1], 3)
    means = np.array([[rewards[(states == s) & (actions == a)].mean() for a in range(2)] for s in range(3)])
    estimate = oe.evaluate(data, oe.Policy.from_table(target), gamma=gamma, estimator=ESTIMATORS[estimator])
    assert estimate.value == exactly((target * means).sum(axis=1)[states].mean())


SPACES = {
    "offset": (spaces.Discrete(4, start=-2), lambda i: i - 2),
    "box": (spaces.Box(-9, 9, (2,)), lambda i: np.c_[i, i**2].astype(np.float32)),
    "multi-discrete": (spaces.MultiDiscrete([2, 2], start=[1, 5]), lambda i: np.c_[i // 2 + 1, i % 2 + 5]),
    "multi-binary": (spaces.MultiBinary(2), lambda i: np.c_[i // 2, i % 2]),
    "labels": (oe.Labels(["none", "low", "high", "all"]), lambda i: np.array(["none", "low", "high", "all"])[i]),
    "tuple": (spaces.Tuple([spaces.Discrete(2), spaces.Discrete(5)]), lambda i: (i // 2, i % 2)),
    "dict": (
        spaces.Dict(kind=spaces.Discrete(2), size=spaces.Box(0, 1, (1,))),
        lambda i: {"kind": i // 2, "size": (i % 2)[:, None].astype(np.float32)},
    ),
}


@pytest.mark.parametrize("functions", [TABULAR, oe.Kernel()], ids=["tabular", "kernel"])
@pytest.mark.parametrize("kind", [oe.MinimaxQ, oe.MinimaxW])
@pytest.mark.parametrize("name", SPACES)
def test_every_space_serves_for_observations_and_actions(name, kind, functions):
    """The action names the next state and pays its number; the target always names state 2."""
    space, member = SPACES[name]
    states, actions = np.divmod(np.arange(16), 4)
    data = oe.Dataset.from_transitions(
        observations=member(states),
        actions=member(actions),
        rewards=states + actions,
        next_observations=member(actions),
        terminated=np.zeros(16),
        initial_observations=member(np.array([1])),
        observation_space=space,
        action_space=space,
    )
    policy = oe.Policy.from_function(lambda batch: member(np.full(oe.spaces.batch_length(batch), 2)))
    estimate = oe.evaluate(data, policy, gamma=0.5, estimator=kind(functions))
    tolerance = 1e-9 if functions is TABULAR else 0.01
    assert estimate.value == pytest.approx(3 + 4, rel=tolerance)
    assert estimate.q(member(states), member(actions)) == pytest.approx(states + 1.5 * actions + 3, rel=tolerance)


def test_the_units_of_features_do_not_matter():
    known = Known()
    features = known.random_features(12, 0) * np.logspace(-8, 8, 12)
    assert known.fitted_q(oe.MinimaxQ(known.linear(features))) == exactly(known.q)
    assert known.fitted_w(oe.MinimaxW(known.linear(features))) == exactly(known.w)


def test_redundant_features_do_not_matter():
    known = Known()
    features = known.random_features(20, 0) * (np.arange(20) != 3)
    assert known.fitted_q(oe.MinimaxQ(known.linear(features))) == exactly(known.q)
