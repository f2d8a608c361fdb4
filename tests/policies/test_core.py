import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st

import offeval as oe
from offeval.errors import PolicyError, SettingError

SPACES = spaces.Discrete(2), spaces.Discrete(3, start=1)


def always(action):
    return oe.Policy.from_function(lambda observations: np.full(len(observations), action))


def log(observations, **ending):
    rows = len(observations)
    ending = ending or {"terminated": np.ones(rows, bool)}
    return oe.Dataset.from_arrays(
        observations=observations, actions=np.arange(rows) % 2, rewards=np.ones(rows), **ending
    )


@pytest.mark.parametrize("row", [[0.5, 0.6], [-0.1, 1.1], [np.nan, 1]])
def test_rows_that_are_no_distribution_are_refused(row):
    with pytest.raises(PolicyError, match="sum to 1"):
        oe.Policy.from_probs(lambda _: [row]).probs([0])


@settings(derandomize=True, max_examples=20, deadline=None)
@given(st.lists(st.tuples(st.integers(1, 3), st.floats(0, 1)), max_size=30))
def test_deep_mixtures_are_exact(steps):
    policy, expected = oe.Policy.uniform(), np.full(3, 1 / 3)
    for action, rate in steps:
        policy = oe.Policy.mixture([policy, always(action)], [1 - rate, rate])
        expected = (1 - rate) * expected + rate * np.eye(3)[action - 1]
    policy = policy.on(*SPACES)
    choices = policy.weighted_actions(np.array([[0], [1]]), np.random.default_rng(0), 1)
    np.testing.assert_allclose(choices.probs(policy.action_schema), [expected] * 2, atol=1e-12)


def test_mixture_samples_stay_with_their_rows():
    policy = oe.Policy.mixture([oe.Policy.from_function(np.positive), oe.Policy.from_function(np.negative)], [0.8, 0.2])
    observations = np.arange(1.0, 5001)
    actions = policy.sample(observations, np.random.default_rng(0))
    assert (np.abs(actions) == observations).all()
    assert (actions > 0).mean() == pytest.approx(0.8, abs=0.02)
    with pytest.raises(SettingError, match="sum 1"):
        oe.Policy.mixture([policy, policy], [1, 1])


def test_uniform_density_may_exceed_one_and_needs_bounds():
    policy = oe.Policy.uniform().on(SPACES[0], spaces.Box(0, 0.25, (1,)))
    np.testing.assert_allclose(np.exp(policy.log_prob([0, 0], [[0.1], [0.3]])), [4, 0])
    with pytest.raises(PolicyError, match="bounds"):
        policy.on(SPACES[0], spaces.Box(0, np.inf, (1,))).sample([0], np.random.default_rng(0))


def test_columns_are_matched_to_the_actions_that_they_name(tmp_path):
    path = tmp_path / "log.csv"
    path.write_text("obs,action,reward,terminated,pi_low,pi_high\n0.5,low,1,1,0.9,0.1\n1.5,high,2,1,0.3,0.7\n")
    policy = oe.Policy.from_columns(data := oe.load(path, keep=["pi_*"]), "pi_*")
    np.testing.assert_allclose(policy.probs(data.observations), [[0.1, 0.9], [0.7, 0.3]])
    assert not policy.epsilon_greedy(0.1).is_known_everywhere


def test_equal_observations_that_differ_are_refused_or_pooled():
    data = log([0, 0, 1, 0])
    with pytest.raises(PolicyError, match=r"row 3.*row 0 has the same observation"):
        oe.Policy.from_columns(data, [0, 0, 1, 1])
    pooled = oe.Policy.from_columns(data, [0, 0, 1, 1], average=True)
    np.testing.assert_allclose(pooled.probs([0, 1]), [[2 / 3, 1 / 3], [0, 1]])


def test_a_final_observation_has_no_answer_unless_the_nearest_is_asked_for():
    data = log([0.0, 1.0], next_observations=[1.0, 1.2], truncated=[False, True])
    with pytest.raises(PolicyError, match="no row has the observation"):
        oe.Policy.from_columns(data, [0, 1]).probs([1.2])
    assert oe.Policy.from_columns(data, [0, 1], nearest=True).probs([1.2]).tolist() == [[0, 1]]
