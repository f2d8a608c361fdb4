import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

import offeval as oe
from offeval.errors import SettingError
from offeval.functions.kernel import KernelFeatures
from offeval.improvement import ExactOracle
from offeval.improvement.rules import menu_table
from offeval_envs import RandomMDP

GAMMA = 0.9


def problem(seed=0, termination=0.1):
    env = RandomMDP(5, 3, termination=termination, seed=seed)
    return oe.MDP.from_env(env), env.target_policy, env.behavior_policy


def noiseless_oracle(mdp, policy, **options):
    return oe.advantage_oracle(mdp.exact_log(np.ones(mdp.shape)), policy, gamma=GAMMA, **options)


@given(st.integers(0, 1000), st.sampled_from([0, 0.2]))
def test_the_performance_difference_identity(seed, termination):
    mdp, old, new = problem(seed, termination)
    for oracle in (ExactOracle.of(mdp, old, GAMMA), noiseless_oracle(mdp, old)):
        gain = mdp.occupancy(new, GAMMA).ravel() @ oracle.advantage(*mdp.pairs) / (1 - GAMMA)
        assert gain == pytest.approx(mdp.value(new, GAMMA) - mdp.value(old, GAMMA), abs=1e-8)


@pytest.mark.parametrize("estimator", [None, oe.MinimaxQ(oe.Tabular()), oe.FQE(oe.Tabular())])
def test_the_policy_advantage_is_the_slope_of_the_value(estimator):
    mdp, old, new = problem()
    slope = (mdp.value(old + 1e-6 * (new - old), GAMMA) - mdp.value(old, GAMMA)) / 1e-6
    for oracle in (ExactOracle.of(mdp, old, GAMMA), noiseless_oracle(mdp, old, estimator=estimator)):
        assert oracle.policy_advantage(new).value == pytest.approx((1 - GAMMA) * slope, rel=1e-3)
        assert oracle.policy_advantage(old).interval == pytest.approx((0, 0), abs=1e-9)


def test_the_policy_advantage_s_interval_covers_without_being_wide():
    mdp, old, new = problem()
    truth = ExactOracle.of(mdp, old, GAMMA).policy_advantage(new).value
    logs = (mdp.sample_log(new, 150, 30, seed) for seed in range(100))
    answers = [oe.advantage_oracle(log, old, gamma=GAMMA).policy_advantage(new) for log in logs]
    lows, highs = np.transpose([answer.interval for answer in answers])
    assert np.mean((lows <= truth) & (truth <= highs)) >= 0.88
    assert np.mean(highs - lows) / 2 < 2.5 * np.std([answer.value for answer in answers])


def test_w_is_the_occupancy_over_the_log():
    mdp, policy, _ = problem()
    truth = mdp.w(policy, np.ones(mdp.shape), GAMMA)
    assert noiseless_oracle(mdp, policy).w(*mdp.pairs) == pytest.approx(truth.ravel())


def test_tensors_get_tensors_back():
    torch = pytest.importorskip("torch")
    mdp, policy, _ = problem()
    oracle, (states, actions) = noiseless_oracle(mdp, policy), mdp.pairs
    answer = oracle.advantage(torch.tensor(states), torch.tensor(actions))
    assert answer.dtype == torch.float32
    assert answer.numpy() == pytest.approx(oracle.advantage(states, actions), abs=1e-5)


def test_an_unseen_pair_is_worth_its_state_not_zero():
    data = oe.Dataset.from_arrays(
        observations=[0] * 4, actions=[0] * 4, rewards=[-1] * 4, terminated=[1] * 4, action_space=spaces.Discrete(2)
    )
    assert oe.advantage_oracle(data, oe.Policy.uniform(), gamma=GAMMA).q([0], [1]) == pytest.approx(-1)


@pytest.fixture
def smooth_log():
    """One step that pays x a."""
    x, a = np.random.default_rng(0).uniform(-1, 1, (2, 300, 1))
    space = spaces.Box(-1, 1, (1,))
    return oe.Dataset.from_arrays(
        observations=x, actions=a, rewards=(x * a)[:, 0], terminated=[1] * 300, action_space=space
    )


def test_a_new_policy_reuses_the_features(smooth_log):
    oracle = oe.advantage_oracle(smooth_log, oe.Policy.uniform(), gamma=GAMMA)
    other = oracle.about(oe.Policy.from_function(lambda x: x))
    assert other.v([[0.5]]) == pytest.approx(0.25, abs=0.01)
    assert other.advantage([[0.5]], [[-0.5]]) == pytest.approx(-0.5, abs=0.01)
    assert oracle.policy_advantage(other.policy).value == pytest.approx((1 - GAMMA) / 3, rel=0.1)
    assert other.q_function.function.features is oracle.q_function.function.features


def test_the_kernel_s_shortcut_agrees_with_q_pair_by_pair(smooth_log):
    oracle = oe.advantage_oracle(smooth_log, oe.Policy.uniform(), gamma=GAMMA, measure="log")
    states, menu = np.linspace(-1, 1, 7)[:, None], np.array([[-0.5], [0.2], [0.9]])
    assert isinstance(oracle.q_function.function.features, KernelFeatures)
    slow = oracle.q(states.repeat(3, axis=0), np.tile(menu, (7, 1))).reshape(7, 3)
    assert menu_table(oracle.q_function.function, states, menu) == pytest.approx(slow, abs=2e-3)


def test_an_advantage_through_an_action_that_was_never_logged_is_not_trusted():
    x, actions = np.linspace(-1, 1, 200)[:, None], np.arange(200) % 2
    data = oe.Dataset.from_arrays(
        observations=x, actions=actions, rewards=actions, terminated=[1] * 200, action_space=spaces.Discrete(3)
    )
    always = [oe.Policy.from_function(lambda x, action=action: np.full(len(x), action)) for action in range(3)]
    oracle = oe.advantage_oracle(data, always[0], gamma=GAMMA)
    logged, unseen = map(oracle.policy_advantage, always[1:])
    assert (logged.verdict, unseen.verdict, unseen.trusted) == ("better", "cannot tell", False)


def test_an_unknown_measure_is_refused_also_for_a_table():
    mdp, policy, _ = problem()
    with pytest.raises(SettingError, match="measure"):
        noiseless_oracle(mdp, policy, measure="everywhere")


def test_an_estimator_without_q_is_refused():
    mdp, policy, behavior = problem()
    oracle = oe.advantage_oracle(
        mdp.sample_log(behavior, 30, 5, 0), policy, gamma=GAMMA, estimator=oe.ImportanceSampling()
    )
    with pytest.raises(SettingError, match="fits no q"):
        oracle.v([0])
