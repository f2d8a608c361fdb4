"""With a horizon, q and w depend on the step."""

import numpy as np
import pytest

import offeval as oe
from offeval.errors import SettingError
from tests.estimators.known_problems import Known, loop, one_hot

HORIZON = 4
CLASSES = {"tabular": oe.Tabular(), "linear": one_hot(6, 2)}


def q_by_step(known):
    return np.array([known.mdp.q(known.target, known.gamma, HORIZON - step).ravel() for step in range(HORIZON)])


def w_by_step(known):
    onward = np.eye(known.log.size) - known.flow / known.log.reshape(-1, 1)
    visits = [known.starts @ np.linalg.matrix_power(onward, step) for step in range(HORIZON)]
    return (1 if known.gamma == 1 else 1 - known.gamma) * np.array(visits) / known.log.ravel()


@pytest.mark.parametrize("prior", [None, 3.0])
@pytest.mark.parametrize(("gamma", "termination"), [(0.9, 0.1), (1, 0), (0, 0)])
@pytest.mark.parametrize("functions", CLASSES)
@pytest.mark.parametrize("kind", [oe.MinimaxQ, oe.MinimaxW])
def test_both_functions_are_exact_at_every_step(kind, functions, gamma, termination, prior):
    known = Known(gamma=gamma, termination=termination)
    estimate = known.evaluate(kind(CLASSES[functions], prior=prior), horizon=HORIZON)
    for fitted, exact in ((estimate.q, q_by_step(known)), (estimate.w, w_by_step(known))):
        np.testing.assert_allclose([fitted(*known.mdp.pairs, step) for step in range(HORIZON)], exact, atol=1e-8)
    returns = [estimate.diagnostics[name] for name in ("j_q", "j_w", "j_dr")]
    assert returns == pytest.approx([known.mdp.value(known.target, gamma, HORIZON)] * 3, abs=1e-8)


def test_the_doubly_robust_return_survives_either_wrong_function():
    known, tabular = Known(), oe.Tabular()
    truth = known.mdp.value(known.target, known.gamma, HORIZON)
    for estimator in (oe.DoublyRobust(7.0, oe.MinimaxW(tabular)), oe.DoublyRobust(oe.MinimaxQ(tabular), 7.0)):
        assert known.evaluate(estimator, horizon=HORIZON).value == pytest.approx(truth, abs=1e-8)


def test_a_fit_by_step_serves_as_a_prior_for_the_same_horizon_only():
    known = Known()
    exact = known.evaluate(oe.MinimaxQ(oe.Tabular()), horizon=HORIZON)
    poor = oe.MinimaxQ(known.linear(known.random_features(2, 0)), prior=exact)
    assert known.evaluate(poor, horizon=HORIZON).value == pytest.approx(exact.value, abs=1e-8)
    with pytest.raises(SettingError, match="horizon of 4"):
        known.evaluate(poor, horizon=3)


def test_a_long_horizon_gives_the_unlimited_value():
    known = Known()
    assert known.evaluate(oe.MinimaxQ(oe.Tabular()), horizon=300).value == pytest.approx(known.value, abs=1e-8)


def test_the_unsupported_share_counts_the_steps_of_the_horizon_only():
    policy = oe.Policy.from_table([[0.9, 0.1]])
    estimate = oe.evaluate(loop(), policy, gamma=1, horizon=3, estimator=oe.MinimaxQ(oe.Tabular()))
    assert estimate.diagnostics["unsupported_share"] == pytest.approx(1 - 0.9**3)
    assert estimate.diagnostics["prior_share"] == pytest.approx(1 - 0.9**3)


@pytest.mark.parametrize("step", [-1, HORIZON])
def test_a_step_outside_the_horizon_is_refused(step):
    estimate = Known().evaluate(oe.MinimaxQ(oe.Tabular()), horizon=HORIZON)
    with pytest.raises(SettingError, match="step"):
        estimate.q([0], [0], step)
