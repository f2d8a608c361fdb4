"""Each form of `measure=` gives the solution that its distribution, written as a table, gives."""

import numpy as np
import pytest

import offeval as oe
from offeval.errors import SettingError
from tests.estimators.known_problems import Known

KNOWN = Known()
DATA = KNOWN.mdp.sample_rows(KNOWN.log, rows=300, seed=0, starts=10_000)
ROW_WEIGHTS = np.random.default_rng(0).random(len(DATA))
FEATURES, DISCRIMINATORS = KNOWN.random_features(5, 0), KNOWN.random_features(2, 1)
STATES, ACTIONS = np.array([0, 1, 1, 2, 3, 5, 4]), np.array([1, 0, 0, 1, 1, 0, 0])


def shares(states, actions, weights=None):
    counts = np.bincount(2 * states + actions, weights, 12)
    return counts / counts.sum()


def with_target(states):
    return (np.bincount(states, minlength=6)[:, None] * KNOWN.target).ravel() / len(states)


def fitted(measure, functions=None, **options):
    estimator = oe.MinimaxQ(functions or KNOWN.linear(FEATURES), KNOWN.linear(DISCRIMINATORS), measure, **options)
    return KNOWN.evaluate(estimator, DATA).q(*KNOWN.mdp.pairs)


def by_hand(nu, features=FEATURES):
    """The least ν-norm under the sampled Bellman constraints, from their Lagrangian."""
    phi, psi = features.reshape(6, 2, -1), DISCRIMINATORS[2 * DATA.observations + DATA.actions]
    ahead = np.einsum("sa,sak->sk", KNOWN.target, phi)[DATA.next_observations] * ~DATA.terminated[:, None]
    operator = psi.T @ (phi[DATA.observations, DATA.actions] - KNOWN.gamma * ahead)
    pushed = np.linalg.solve(features.T @ (nu[:, None] * features), operator.T)
    return features @ pushed @ np.linalg.solve(operator @ pushed, psi.T @ DATA.rewards)


LOG, STARTS = shares(DATA.observations, DATA.actions), with_target(DATA.initial_observations)
FORMS = {
    "default": (None, (LOG + STARTS) / 2),
    "log+starts": ("log+starts", (LOG + STARTS) / 2),
    "log": ("log", LOG),
    "starts": ("starts", STARTS),
    "uniform": ("uniform", np.full(12, 1 / 12)),
    "states": (oe.Measure.samples(STATES), with_target(STATES)),
    "plain states": (STATES[:, None], with_target(STATES)),
    "pairs": (oe.Measure.samples(STATES, ACTIONS), shares(STATES, ACTIONS)),
    "plain pairs": ((STATES, ACTIONS), shares(STATES, ACTIONS)),
    "weighted pairs": (oe.Measure.samples(STATES, ACTIONS, range(7)), shares(STATES, ACTIONS, range(7))),
    "rows": (oe.Measure.rows(ROW_WEIGHTS), shares(DATA.observations, DATA.actions, ROW_WEIGHTS)),
    "plain rows": (ROW_WEIGHTS, shares(DATA.observations, DATA.actions, ROW_WEIGHTS)),
    "list of rows": (list(DATA.rewards > 0.3), shares(DATA.observations, DATA.actions, DATA.rewards > 0.3)),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_means_its_distribution(form):
    measure, nu = FORMS[form]
    assert fitted(measure) == pytest.approx(by_hand(nu), abs=1e-8)
    square = oe.Regulariser(lambda x, *_: x**2 / 2, lambda x, *_: x, lambda x, *_: 1)
    assert fitted(measure, regulariser=square) == pytest.approx(by_hand(nu), abs=1e-8)


def test_the_forms_differ():
    solutions = [fitted(FORMS[form][0]) for form in ("log", "starts", "uniform", "states", "pairs", "rows")]
    assert min(np.abs(one - other).max() for n, one in enumerate(solutions) for other in solutions[:n]) > 1e-3


def test_the_target_measure_is_its_estimated_occupancy():
    occupancy = LOG * KNOWN.evaluate(oe.MinimaxW(oe.Tabular()), DATA).w(*KNOWN.mdp.pairs)
    assert fitted("target", oe.Tabular()) == pytest.approx(by_hand(occupancy, np.eye(12)), abs=1e-8)


@pytest.mark.parametrize("functions", [oe.Tabular(), KNOWN.linear(FEATURES)], ids=["tabular", "linear"])
@pytest.mark.parametrize(
    ("measure", "message"),
    [
        (STATES, r"300 transitions.*Measure.samples"),
        (-ROW_WEIGHTS, "0 or more"),
        (0 * ROW_WEIGHTS, "every weight is 0"),
        ((STATES, ACTIONS[:3]), "7 observations but 3 actions"),
        ((STATES + 9, ACTIONS), "not in the space"),
        (oe.Measure.samples(np.zeros(0, int)), "at least one"),
    ],
)
def test_a_measure_that_does_not_fit_the_log_is_refused(measure, message, functions):
    with pytest.raises((SettingError, oe.DataError), match=message):
        KNOWN.evaluate(oe.MinimaxQ(functions, measure=measure), DATA)


@pytest.mark.parametrize("region", [(0.0, 0.3), (0.7, 1.0)])
def test_on_real_valued_states_the_error_is_least_where_the_measure_lies(region):
    """One discriminator, the measure's density times q, suffices for a rich class of functions."""
    states = np.linspace(0, 1, 401)[:, None]
    data = oe.Dataset.from_arrays(
        observations=states, actions=np.zeros(401, int), rewards=1 + states[:, 0] ** 2, terminated=np.ones(401)
    )
    is_inside = (region[0] <= states[:, 0]) & (states[:, 0] <= region[1])
    powers = oe.Linear(lambda s, _: s ** np.arange(3))
    dual = oe.Linear(lambda s, _: (1 + s**2) * (region[0] <= s) * (s <= region[1]))

    def error(measure):
        estimate = oe.evaluate(data, oe.Policy.uniform(), gamma=0.9, estimator=oe.MinimaxQ(powers, dual, measure))
        return np.abs(estimate.q(data.observations, data.actions) - data.rewards)[is_inside].max()

    assert error(states[is_inside]) < 1e-8
    assert error("uniform") > 0.05
