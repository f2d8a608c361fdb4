from dataclasses import replace

import numpy as np
import pytest
import torch
from gymnasium import spaces
from scipy import stats

import offeval as oe
from offeval.data import Episode, Episodes
from offeval.errors import PolicyError
from offeval.policies.gaussian import GaussianPolicy


def one_step_value(policy, actions, rewards, observation=0, **options):
    rows = len(actions)
    data = oe.Dataset.from_arrays(
        observations=[observation] * rows, actions=actions, rewards=rewards, terminated=[True] * rows, **options
    )
    return oe.evaluate(data, policy, gamma=0.9).value


@pytest.mark.parametrize(("is_scaled", "value"), [(True, 0), (False, 1)])
def test_a_policy_sees_its_input_normalised(is_scaled, value):
    d3rlpy = pytest.importorskip("d3rlpy")
    scaler = d3rlpy.preprocessing.StandardObservationScaler(np.array([11.0]), np.ones(1)) if is_scaled else None
    encoder = d3rlpy.models.VectorEncoderFactory([1])
    algorithm = d3rlpy.algos.DQNConfig(observation_scaler=scaler, encoder_factory=encoder).create()
    algorithm.create_impl((1,), 2)
    # Q(0) = 0.5 and Q(1) = relu(input)
    for parameter, values in zip(
        algorithm.impl.q_function.parameters(), [[[1]], [0], [[0], [1]], [0.5, 0]], strict=True
    ):
        parameter.data = torch.tensor(values, dtype=torch.float32)
    estimate = one_step_value(oe.as_policy(algorithm), [0, 1] * 20, [0, 1] * 20, observation=10)
    assert estimate == pytest.approx(value, abs=0.01)


def test_uniform_is_over_the_allowed_actions():
    options = {"action_masks": [[True, False, True]] * 40, "action_space": spaces.Discrete(3)}
    assert one_step_value(oe.Policy.uniform(), [0, 2] * 20, [1, 3] * 20, **options) == pytest.approx(2, rel=0.01)


def test_a_fixed_continuous_action_is_worth_its_reward():
    policy, logged = oe.Policy.from_function(lambda batch: np.full(len(batch), 0.3)), np.linspace(0, 1, 101)
    assert one_step_value(policy, logged, logged) == pytest.approx(0.3, rel=0.01)


def test_columns_lose_only_the_rows_that_lead_to_a_final_observation():
    # The observation counts the steps. A fifth of the episodes end at each step, and the rest are cut after two.
    lengths, ends = [1] * 5 + [2] * 20, [True] * 9 + [False] * 16
    episodes = [Episode(np.arange(n + 1), [0] * n, [1] * n, end) for n, end in zip(lengths, ends, strict=True)]
    data = oe.Dataset.from_episodes(Episodes.from_list(episodes))
    unstored = [replace(episode, observations=episode.observations[:-1]) for episode in episodes]
    reference = oe.Dataset.from_episodes(Episodes.from_list(unstored))
    np.testing.assert_array_equal(data.without_cut_finals("").logged.weights, reference.logged.weights)
    policy = oe.Policy.from_columns(data, np.zeros(len(data), int))
    for target in policy, policy.epsilon_greedy(0.1):
        estimate = oe.evaluate(data, target, gamma=0.5)
        assert estimate.value == pytest.approx(oe.evaluate(reference, oe.Policy.uniform(), gamma=0.5).value)
        assert any("16 row(s)" in finding.message and "columns" in finding.message for finding in estimate.findings)


@pytest.mark.parametrize("is_declared", [True, False])
def test_importance_sampling_of_a_clipped_gaussian_on_unclipped_draws(is_declared):
    drawn = stats.norm.ppf((np.arange(2000) + 0.5) / 2000)
    data = oe.Dataset.from_arrays(
        observations=np.zeros(2000, int),
        actions=drawn[:, None],
        rewards=drawn.clip(-1, 1),
        terminated=np.ones(2000),
        action_probs=stats.norm.pdf(drawn),
        action_space=spaces.Box(-1, 1, (1,)) if is_declared else None,
    )
    moments = lambda batch: (np.full((len(batch), 1), 0.8), np.full((len(batch), 1), 0.5))  # noqa: E731
    policy = GaussianPolicy(moments, -np.ones(1), np.ones(1), is_squashed=False)
    options = {"gamma": 0.9, "estimator": oe.ImportanceSampling()}
    if is_declared:
        assert oe.evaluate(data, policy, **options).value == pytest.approx((0.8 + drawn / 2).clip(-1, 1).mean(), 0.01)
    else:
        with pytest.raises(PolicyError, match="declare the env's Box"):
            oe.evaluate(data, policy, **options)
