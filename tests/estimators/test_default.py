"""The default estimator: which method it picks, and that a wrong model does no harm."""

import numpy as np
import pytest

import offeval as oe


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


@pytest.mark.parametrize("estimator", [None, oe.MinimaxQ(oe.Kernel()), oe.MinimaxW(oe.Kernel())], ids=["default", "q", "w"])
def test_features_that_single_out_rows_do_not_pull_the_value_toward_zero(estimator):
    estimate = oe.evaluate(patients(150), always(1), gamma=0.9, estimator=estimator)
    low, high = estimate.interval
    assert low < 2 / (1 - 0.9 * 0.8) < high
    assert high - low < 5


def test_weights_that_are_not_kept_smooth_do_pull_it():
    unsmoothed = oe.MinimaxQ(oe.Kernel(), ball="log")
    assert oe.evaluate(patients(150), always(1), gamma=0.9, estimator=unsmoothed).value < 5
