"""What the theory promises of the two problems."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import offeval as oe
from offeval import truth
from offeval.errors import SettingError, SolveError
from tests.estimators.known_problems import Known, loop, one_hot

CLASSES = {"tabular": oe.Tabular(), "linear": one_hot(6, 2)}
COSH = oe.Regulariser(lambda x, *_: np.cosh(x), lambda x, *_: np.sinh(x), lambda x, *_: np.cosh(x))
SLOPES = {"quadratic": (None, lambda x: x), "cosh": (COSH, np.sinh)}


def dual(known, role, measure, slope=None):
    """w* of the value problem, or q* of the weight problem."""
    closed_form = truth.optimal_w_discriminator if role == "q" else truth.optimal_q_discriminator
    return closed_form(known.mdp, known.target, known.log, known.gamma, measure.reshape(6, 2), slope).ravel()


def minimax(role, *arguments, **options):
    return (oe.MinimaxQ if role == "q" else oe.MinimaxW)(*arguments, **options)


@pytest.mark.parametrize("bound", [None, 1e6])
@pytest.mark.parametrize("shape", SLOPES)
@pytest.mark.parametrize("functions", CLASSES)
@pytest.mark.parametrize("role", ["q", "w"])
def test_the_duals_equal_their_closed_forms(role, functions, shape, bound):
    known, (regulariser, slope) = Known(), SLOPES[shape]
    nu, prior = known.random_distribution(0), known.random_features(1, 1).reshape(6, 2)
    estimator = minimax(role, CLASSES[functions], None, known.measure(nu), prior, regulariser=regulariser, bound=bound)
    expected = dual(known, role, nu, lambda function: slope(function - prior))
    assert known.evaluate(estimator).discriminator(*known.mdp.pairs) == pytest.approx(expected, rel=1e-7)


def test_the_default_measures_are_those_of_the_closed_forms():
    known = Known()
    setting = known.mdp, known.target, known.log, known.gamma
    for kind, closed_form in (
        (oe.MinimaxQ, truth.optimal_w_discriminator),
        (oe.MinimaxW, truth.optimal_q_discriminator),
    ):
        solved = known.evaluate(kind(oe.Tabular())).discriminator(*known.mdp.pairs)
        assert solved == pytest.approx(closed_form(*setting).ravel(), rel=1e-8)


@pytest.mark.parametrize("role", ["q", "w"])
def test_a_bound_that_binds_is_the_norm_of_the_discriminator(role):
    known = Known()
    solved = known.evaluate(minimax(role, oe.Tabular(), bound=0.5)).discriminator(*known.mdp.pairs)
    assert known.log.ravel() @ solved**2 == pytest.approx(0.5**2)


@settings(max_examples=15)
@given(st.integers(0, 1000), st.sampled_from(["q", "w"]))
def test_one_discriminator_makes_the_function_exact_under_its_measure(seed, role):
    known = Known(seed)
    exact, fitted = (known.q, known.fitted_q) if role == "q" else (known.w, known.fitted_w)
    nu = known.random_distribution(0) * (np.arange(12) % 3 == 0)
    nu /= nu.sum()
    discriminators = known.linear(dual(known, role, nu))

    def error(measure):
        return np.sqrt(nu @ (fitted(minimax(role, oe.Tabular(), discriminators, measure)) - exact) ** 2)

    assert error(known.measure(nu)) < 1e-8
    assert min(error("none"), error("log")) > 1e-3


def test_the_discriminator_does_not_stand_in_for_the_weights():
    known = Known()
    estimate = known.evaluate(oe.MinimaxQ(oe.Tabular()))
    assert estimate.w(*known.mdp.pairs) == pytest.approx(known.w)
    assert np.abs(estimate.discriminator(*known.mdp.pairs) - known.w).min() > 1


def test_the_mass_constraint_is_right_under_termination():
    known = Known(termination=0.3)
    assert known.fitted_w(oe.MinimaxW(oe.Tabular(), fix_mass=True)) == pytest.approx(known.w, abs=1e-6)
    shrunk, fixed = (known.fitted_w(oe.MinimaxW(oe.Tabular(), bound=0.01, fix_mass=on)) for on in (False, True))
    assert known.flow.sum(axis=1) @ shrunk < 0.5 * (1 - known.gamma)
    assert known.flow.sum(axis=1) @ fixed == pytest.approx(1 - known.gamma)


def test_the_sign_is_imposed_on_rare_pairs_of_a_long_log():
    known = Known()
    log = np.where(np.arange(12) < 6, 1, 1e-4)
    data = known.mdp.sample_rows((log / log.sum()).reshape(6, 2), rows=50_000, seed=0)
    features = np.c_[np.ones(12), known.random_features(2, 0)]
    free, held = (
        known.evaluate(oe.MinimaxW(known.linear(features), nonnegative=on), data).w(*known.mdp.pairs)
        for on in (False, True)
    )
    assert free.min() < -0.01
    # Weights that had been raised to 0 after the solve would lie outside the class.
    assert features @ np.linalg.lstsq(features, held)[0] == pytest.approx(held, abs=1e-7)


def test_constraints_that_no_function_meets_are_an_error():
    known = Known()
    signs = known.linear((-1.0) ** np.arange(12))
    with pytest.raises(SolveError, match="constraints"):
        known.evaluate(oe.MinimaxW(signs, nonnegative=True, fix_mass=True))


def test_a_regulariser_must_be_convex_and_match_its_derivatives():
    known = Known()
    classes = known.linear(known.random_features(7, 0)), known.linear(known.random_features(3, 1))
    concave = oe.Regulariser(lambda x, *_: -(x**2), lambda x, *_: -2 * x, lambda x, *_: -2)
    with pytest.raises(SettingError, match="strongly convex"):
        known.evaluate(oe.MinimaxQ(*classes, regulariser=concave))
    mismatched = oe.Regulariser(lambda x, *_: (x + 9) ** 2, COSH.slope, COSH.curvature)
    with pytest.raises(SolveError, match="derivatives"):
        known.evaluate(oe.MinimaxQ(*classes, regulariser=mismatched))


@pytest.mark.parametrize(
    "options",
    [
        {"functions": None},
        {"functions": oe.Tabular},
        {"discriminators": "tabular"},
        {"measure": "everywhere"},
        {"measure": 3},
        {"measure": ([0], [0], [1])},
        {"measure": "none", "regulariser": COSH},
        {"bound": 0},
        {"bound": math.nan},
        {"ball": "round"},
        {"penalty": -1},
    ],
)
def test_bad_settings_are_refused_at_once(options):
    with pytest.raises(SettingError, match=next(iter(options))):
        oe.MinimaxQ(**{"functions": oe.Tabular(), **options})


@pytest.mark.parametrize("kind", [oe.MinimaxQ, oe.MinimaxW])
def test_a_prior_that_fits_the_log_leaves_the_weights_and_the_interval_whole(kind):
    """With one state, the kernel's default prior is already the answer."""
    data = loop(np.random.default_rng(0).random(2000), action_count=1)
    kernel, table = (
        oe.evaluate(data, oe.Policy.uniform(), gamma=0.5, estimator=kind(functions))
        for functions in (oe.Kernel(), oe.Tabular())
    )
    assert kernel.w([0], [0]) == pytest.approx([1], rel=0.01)
    assert kernel.scores.standard_error == pytest.approx(table.scores.standard_error, rel=0.01)


@pytest.mark.parametrize("role", ["q", "w"])
def test_a_bound_that_biases_the_value_is_not_trusted(role):
    known = Known()
    data = known.mdp.sample_rows(known.log, rows=5000, seed=0)
    tight, loose = (known.evaluate(minimax(role, oe.Tabular(), bound=bound), data) for bound in (2, 1000))
    assert tight.interval[1] < known.value
    assert "held-back" in [finding.code for finding in tight.findings]
    assert (tight.trusted, loose.trusted) == (False, True)


def test_the_doubly_robust_return_corrects_a_bound():
    known = Known()
    data = known.mdp.sample_rows(known.log, rows=5000, seed=0)
    estimate = known.evaluate(oe.DoublyRobust(oe.MinimaxQ(oe.Tabular(), bound=2), oe.MinimaxW(oe.Tabular())), data)
    assert estimate.interval[0] < known.value < estimate.interval[1]
    assert estimate.trusted
