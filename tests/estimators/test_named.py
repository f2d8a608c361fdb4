"""Each named setting against its textbook form, written out on the rows of a sampled log."""

import cvxpy as cp
import numpy as np
import pytest

import offeval as oe
from offeval.estimators import LSTDQ, MQL, MWL, BestDICE, DualDICE
from tests.estimators.known_problems import Known

KNOWN = Known(seed=1, termination=0)
DATA = KNOWN.mdp.sample_log(KNOWN.env.behavior_policy, episodes=20, max_steps=15, seed=0)
FEW, MANY = (np.c_[np.ones(12), KNOWN.random_features(count, count)] for count in (2, 6))
GAMMA, ROWS = KNOWN.gamma, len(DATA)


def logged(features):
    return features[2 * DATA.observations + DATA.actions]


def under_target(features, states):
    return np.einsum("sa,sak->sk", KNOWN.target, features.reshape(6, 2, -1))[states]


def differences(features):
    return logged(features) - GAMMA * under_target(features, DATA.next_observations)


def inflow(features):
    return (1 - GAMMA) * under_target(features, DATA.initial_observations).mean(axis=0)


def fitted(estimator, role):
    return getattr(KNOWN.evaluate(estimator, DATA), role)(DATA.observations, DATA.actions)


@pytest.mark.parametrize("units", [1, np.logspace(-5, 5, 7)], ids=["like units", "unlike units"])
def test_lstdq_solves_the_projected_bellman_equation(units):
    alpha = np.linalg.solve(logged(MANY).T @ differences(MANY), logged(MANY).T @ DATA.rewards)
    assert fitted(LSTDQ(KNOWN.linear(MANY * units)), "q") == pytest.approx(logged(MANY) @ alpha, abs=1e-8)


def test_mql_minimises_the_kernel_loss():
    kernel, gaps = logged(MANY) @ logged(MANY).T, differences(FEW)
    alpha = np.linalg.solve(gaps.T @ kernel @ gaps, gaps.T @ kernel @ DATA.rewards)
    assert fitted(MQL(KNOWN.linear(FEW), KNOWN.linear(MANY)), "q") == pytest.approx(logged(FEW) @ alpha, abs=1e-8)


def test_mwl_minimises_the_imbalance():
    beta = np.linalg.lstsq(differences(MANY).T @ logged(FEW) / ROWS, inflow(MANY))[0]
    estimator, w = MWL(KNOWN.linear(FEW), KNOWN.linear(MANY)), logged(FEW) @ beta
    assert fitted(estimator, "w") == pytest.approx(w, abs=1e-8)
    assert KNOWN.evaluate(estimator, DATA).value == pytest.approx(w @ DATA.rewards / ROWS / (1 - GAMMA))


def test_dualdice_gives_the_bellman_residual_of_its_own_minimiser():
    """ν minimises ½ E (ν − γPν)² − (1 − γ) E ν(s₀, π), and the weights are ν − γPν."""
    cells = logged(np.eye(12))
    residuals = cells @ np.linalg.lstsq(cells, differences(FEW))[0]
    nu = np.linalg.solve(residuals.T @ residuals / ROWS, inflow(FEW))
    assert fitted(DualDICE(oe.Tabular(), KNOWN.linear(FEW)), "w") == pytest.approx(residuals @ nu, abs=1e-8)


def test_bestdice_solves_its_constrained_programme():
    discriminators = KNOWN.random_features(5, 0)
    w = logged(np.eye(12)) @ cp.Variable(12)
    constraints = [differences(discriminators).T @ w / ROWS == inflow(discriminators), w >= 0, cp.sum(w) == ROWS]
    cp.Problem(cp.Maximize((DATA.rewards @ w - cp.sum_squares(w) / 2) / ROWS), constraints).solve(cp.SCS, eps=1e-11)
    assert fitted(BestDICE(oe.Tabular(), KNOWN.linear(discriminators)), "w") == pytest.approx(w.value, abs=1e-6)


def test_on_a_table_all_give_the_value_of_the_log_s_own_model():
    estimators = [named(oe.Tabular()) for named in (LSTDQ, MQL, MWL, DualDICE, BestDICE)]
    result = oe.compare(DATA, {"a": oe.Policy.from_table(KNOWN.target)}, gamma=GAMMA, estimator=estimators)
    cells = np.eye(12)
    q = np.linalg.solve(logged(cells).T @ differences(cells), logged(cells).T @ DATA.rewards)
    values = {estimates["a"].estimator: estimates["a"].value for estimates in (result, *result.others.values())}
    names = [f"{name}(Tabular)" for name in ("LSTDQ", "MQL", "MWL", "DualDICE", "BestDICE")]
    assert values == pytest.approx(dict.fromkeys(names, inflow(cells) @ q / (1 - GAMMA)), abs=1e-6)
