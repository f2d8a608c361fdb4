import numpy as np
import pytest
from gymnasium import spaces

from offeval.policies import WeightedActions
from offeval.spaces import Schema

SCHEMA = Schema(spaces.Discrete(3))
PROBS = np.array([[0.5, 0.25, 0.25], [0, 1, 0]])
LISTED = WeightedActions.over_all(SCHEMA, PROBS)
SAMPLED = WeightedActions.equal(np.array([[0, 2, 0, 1], [1, 1, 1, 1]])[..., None])


@pytest.mark.parametrize("choices", [LISTED, SAMPLED])
def test_lists_and_samples_give_the_same_answers(choices):
    np.testing.assert_allclose(choices.probs(SCHEMA), PROBS)
    np.testing.assert_allclose(choices.average(lambda actions: actions * 1.0), [[0.75], [1]])
    np.testing.assert_allclose(choices.expect(np.multiply, np.array([[2.0], [3.0]])), [[1.5], [3]])
    allowed = choices.allowed_by(np.array([[False, True, True], [True, False, True]]), SCHEMA)
    np.testing.assert_allclose(allowed.probs(SCHEMA), [[0, 0.5, 0.5], [0, 1, 0]])
    drawn = choices[np.zeros(5000, int)].draw(np.random.default_rng(0))
    np.testing.assert_allclose(np.bincount(drawn[:, 0]) / 5000, PROBS[0], atol=0.03)
