import numpy as np
import pytest
from scipy import special, stats

import offeval as oe
from offeval.errors import SettingError
from offeval.estimators.importance.behaviour_model import estimated_log_probs
from offeval.problem import Problem

ROWS = 3000
STATES = np.random.default_rng(0).uniform(-2, 2, (ROWS, 2))


def estimated(observations, actions):
    rows = len(actions)
    data = oe.Dataset.from_arrays(
        observations=observations, actions=actions, rewards=np.zeros(rows), terminated=np.ones(rows, bool)
    )
    return estimated_log_probs(Problem(data, 1))


@pytest.mark.parametrize(
    ("observations", "chances"),
    [
        (STATES, special.expit(2 * np.sin(2 * STATES[:, 0]))),
        (STATES, np.full(ROWS, 0.2)),
        (np.arange(ROWS) % 4, np.array([0.1, 0.9, 0.5, 0.3])[np.arange(ROWS) % 4]),
    ],
    ids=["curved", "constant", "named states"],
)
def test_discrete_probabilities_are_recovered(observations, chances):
    actions = 1 * (np.random.default_rng(1).random(ROWS) < chances)
    truth = np.where(actions, chances, 1 - chances)
    assert np.abs(np.exp(estimated(observations, actions)) - truth).mean() < 0.04


@pytest.mark.parametrize("noise", [stats.norm(0, 0.3), stats.uniform(0, 2)], ids=["Gaussian", "uniform"])
def test_densities_are_recovered(noise):
    drawn = noise.rvs(ROWS, random_state=1)
    log_probs = estimated(STATES, (STATES[:, 0] + drawn)[:, None])
    assert np.median(np.abs(log_probs - noise.logpdf(drawn))) < 0.08


def test_a_row_is_not_judged_by_a_model_that_saw_it():
    """Each state is logged twice, with actions that are coin tosses. Counting the row itself would give 3/4."""
    actions = np.random.default_rng(1).integers(2, size=ROWS)
    assert np.exp(estimated(np.arange(ROWS) // 2, actions)).mean() == pytest.approx(0.5, abs=0.01)


def test_clipped_actions_and_tiny_logs_are_refused():
    with pytest.raises(SettingError, match="pile up on a bound"):
        estimated(STATES, STATES[:, :1].clip(-1, 1))
    with pytest.raises(SettingError, match="fewer than 8 rows"):
        estimated([0, 0, 0], [0, 1, 0])
