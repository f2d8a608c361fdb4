import numpy as np
import pytest
import torch
from gymnasium import spaces

import offeval as oe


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
