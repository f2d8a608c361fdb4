"""Priors, and what happens where the log is silent."""

import numpy as np
import pytest

import offeval as oe
from offeval.errors import SettingError
from tests.estimators.known_problems import Known, loop, one_hot

KNOWN = Known()
Q, W = KNOWN.q.reshape(6, 2), KNOWN.w.reshape(6, 2)
POOR = KNOWN.linear(KNOWN.random_features(2, 0))
NEARLY_ALWAYS_0 = oe.Policy.from_table([[0.99, 0.01]])
UNSEEN_SHARE = 0.01 / (1 - 0.9 * 0.99)
either_table = pytest.mark.parametrize("functions", [oe.Tabular(), one_hot(1, 2)], ids=["tabular", "one-hot"])


def on_the_loop(estimator, policy=NEARLY_ALWAYS_0):
    return oe.evaluate(loop([1.0] * 50), policy, gamma=0.9, estimator=estimator)


@pytest.mark.parametrize("form", ["table", "list", "function", "estimate", "method"])
@pytest.mark.parametrize("role", ["q", "w"])
def test_an_exact_prior_in_any_form_mends_a_poor_class(role, form):
    kind, table = (oe.MinimaxQ, Q) if role == "q" else (oe.MinimaxW, W)
    earlier = KNOWN.evaluate(kind(oe.Tabular()))
    forms = {"table": table, "list": table.tolist(), "function": lambda s, a: table[s, a], "estimate": earlier}
    estimate = KNOWN.evaluate(kind(POOR, prior=forms.get(form, getattr(earlier, role))))
    assert getattr(estimate, role)(*KNOWN.mdp.pairs) == pytest.approx(table.ravel(), abs=1e-8)
    assert estimate.value == pytest.approx(KNOWN.value, abs=1e-8)
    assert KNOWN.evaluate(kind(POOR)).value != pytest.approx(KNOWN.value, abs=0.1)


@pytest.mark.parametrize("bound", [None, 0.01])
@pytest.mark.parametrize("functions", [oe.Tabular(), one_hot(6, 2), oe.Kernel()], ids=["tabular", "linear", "kernel"])
def test_an_exact_prior_needs_no_coverage(functions, bound):
    only_1, always_0 = np.tile([0, 1 / 6], (6, 1)), np.tile([1.0, 0], (6, 1))
    data, exact = KNOWN.mdp.exact_log(only_1), KNOWN.mdp.q(always_0, 0.9)
    estimator = oe.MinimaxQ(functions, prior=exact, bound=bound)
    estimate = oe.evaluate(data, oe.Policy.from_table(always_0), gamma=0.9, estimator=estimator)
    assert estimate.q(*KNOWN.mdp.pairs) == pytest.approx(exact.ravel(), abs=1e-5)
    assert estimate.value == pytest.approx(KNOWN.mdp.value(always_0, 0.9), abs=1e-5)
    assert estimate.diagnostics["unsupported_share"] == 1
    assert not estimate.trusted


def test_a_wrong_prior_leaves_no_trace_where_the_log_speaks():
    wrong = 100 * KNOWN.random_features(1, 0).reshape(6, 2)
    for functions in (oe.Tabular(), one_hot(6, 2)):
        assert KNOWN.fitted_q(oe.MinimaxQ(functions, prior=wrong)) == pytest.approx(KNOWN.q, abs=1e-8)
        assert KNOWN.fitted_w(oe.MinimaxW(functions, prior=wrong)) == pytest.approx(KNOWN.w, abs=1e-8)


@either_table
def test_the_bare_objective_moves_an_unseen_pair(functions):
    estimate = on_the_loop(oe.MinimaxQ(functions, measure="log", bare=True))
    assert estimate.value == pytest.approx(-1 / 0.9)
    assert not estimate.trusted


@either_table
@pytest.mark.parametrize("options", [{}, {"measure": "log"}, {"measure": "uniform"}, {"bound": 1e6}], ids=str)
@pytest.mark.parametrize("prior", [None, 4.0])
def test_by_default_an_unseen_pair_stays_at_the_prior(functions, options, prior):
    estimate = on_the_loop(oe.MinimaxQ(functions, prior=prior, **options))
    assert estimate.q([0], [1]) == pytest.approx([prior or 0], abs=1e-9)
    assert estimate.value == pytest.approx((1 - UNSEEN_SHARE) * 10 + UNSEEN_SHARE * (prior or 0))


@pytest.mark.parametrize("estimator", [None, oe.MinimaxQ(oe.Kernel()), oe.MinimaxW(oe.Tabular())])
def test_an_unseen_pair_never_drags_the_value_down(estimator):
    assert 9 <= on_the_loop(estimator).value <= 10 + 1e-3


@either_table
def test_the_result_says_how_much_rests_on_the_prior(functions):
    low, high = (on_the_loop(oe.MinimaxQ(functions, prior=prior)) for prior in (0, 1))
    assert high.value - low.value == pytest.approx(UNSEEN_SHARE)
    assert [low.diagnostics["unsupported_share"], low.diagnostics["prior_share"]] == pytest.approx([UNSEEN_SHARE] * 2)
    [finding] = [finding for finding in low.findings if "prior" in finding.message]
    assert finding.code == "unsupported"
    assert "9.17%" in finding.message


def test_too_few_discriminators_leave_a_share_to_the_prior_too():
    low, high = (KNOWN.evaluate(oe.MinimaxQ(oe.Tabular(), POOR, prior=prior)) for prior in (0, 1))
    assert low.diagnostics["unsupported_share"] == 0
    assert low.diagnostics["prior_share"] == pytest.approx(high.value - low.value)
    assert "rests-on-prior" in [finding.code for finding in low.findings]
    enough = KNOWN.evaluate(oe.MinimaxQ(oe.Tabular(), one_hot(6, 2)))
    assert "rests-on-prior" not in [finding.code for finding in enough.findings]


@pytest.mark.parametrize("prior", [Q.T, Q * np.nan, "flat", np.nan, lambda s, a: Q, lambda s, a: np.nan * s])
def test_a_bad_prior_is_refused(prior):
    with pytest.raises(SettingError, match="prior must"):
        KNOWN.evaluate(oe.MinimaxQ(oe.Tabular(), prior=prior))
