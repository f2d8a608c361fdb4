from dataclasses import dataclass

import numpy as np
import pytest
from scipy import sparse

import offeval as oe
from offeval.errors import SettingError
from offeval.estimators.matrices import dense
from offeval.policies import WeightedActions
from offeval.problem import Problem, States, Target
from tests.estimators.known_problems import Known

KNOWN = Known()
CLASSES = {"tabular": oe.Tabular(), "linear": KNOWN.linear(KNOWN.random_features(3, 0)), "kernel": oe.Kernel()}
STATES, ACTIONS = (part[:, None] for part in KNOWN.mdp.pairs)


def feature_map(functions, data=KNOWN.data):
    return functions.feature_map(Target.of(Problem(data, 0.9), oe.Policy.uniform()), "q")


@pytest.mark.parametrize("name", CLASSES)
def test_expected_features_are_the_average_of_those_of_the_pairs(name):
    features, states = feature_map(CLASSES[name]), States(STATES[::2])
    by_pair = dense(features.at(STATES, ACTIONS)).reshape(6, 2, -1)
    exact = WeightedActions.over_all(KNOWN.data.action_schema, np.tile([0.25, 0.75], (6, 1)))
    sampled = WeightedActions.equal(np.tile([[1], [0], [1], [1]], (6, 1, 1)))
    for choices in (exact, sampled):
        np.testing.assert_allclose(dense(features.expected(states, choices)), [0.25, 0.75] @ by_pair, atol=1e-6)


@pytest.mark.parametrize("largest_lookup", [0, 100])
def test_a_table_has_one_feature_for_each_logged_pair_and_none_for_others(largest_lookup, monkeypatch):
    monkeypatch.setattr("offeval.functions.tabular.LARGEST_LOOKUP", largest_lookup)
    is_logged = np.isin(np.arange(12), [0, 3, 4, 5, 10])
    features = feature_map(oe.Tabular(), KNOWN.mdp.exact_log(is_logged.reshape(6, 2) / 5))
    np.testing.assert_array_equal(dense(features.at(STATES, ACTIONS)), np.eye(12)[:, is_logged])


def test_a_large_table_stays_sparse_or_is_refused():
    states = np.arange(20_000)
    data = oe.Dataset.from_arrays(observations=states, actions=0 * states, rewards=states, terminated=states >= 0)
    assert oe.evaluate(data, oe.Policy.uniform(), gamma=1, estimator=oe.MinimaxQ(oe.Tabular())).value == pytest.approx(
        states.mean()
    )
    with pytest.raises(SettingError, match="8,192"):
        oe.evaluate(data, oe.Policy.uniform(), gamma=1, estimator=oe.MinimaxQ(oe.Tabular(), bound=1))


def test_features_may_be_sparse_and_come_from_an_object_with_no_hash():
    @dataclass
    class Lookup:
        table: np.ndarray

        def __call__(self, observations, actions):
            return sparse.csr_array(self.table[2 * observations + actions])

    assert KNOWN.fitted_q(oe.MinimaxQ(oe.Linear(Lookup(np.eye(12))))) == pytest.approx(KNOWN.q)


@pytest.mark.parametrize(
    "features",
    [
        lambda s, a: s,
        lambda s, a: np.ones((1, 3)),
        lambda s, a: np.ones((len(s), 0)),
        lambda s, a: np.eye(s.max() + 1)[s],
        lambda s, a: np.where(s == 3, np.nan, 1)[:, None],
    ],
    ids=["flat", "one row", "no columns", "changing columns", "NaN"],
)
def test_bad_features_are_refused(features):
    with pytest.raises(SettingError, match="Linear features must"):
        KNOWN.evaluate(oe.MinimaxQ(oe.Linear(features)))


def test_a_fitted_function_checks_its_arguments():
    estimate = KNOWN.evaluate(oe.MinimaxQ(oe.Tabular()))
    assert estimate.q(np.zeros(0, int), np.zeros(0, int)).shape == (0,)
    with pytest.raises(oe.DataError, match="2 observations but 1 actions"):
        estimate.q([0, 1], [0])
    with pytest.raises(oe.DataError, match="not in the space"):
        estimate.q([6], [0])
