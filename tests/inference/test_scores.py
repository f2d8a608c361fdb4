import numpy as np
import pytest
from scipy import stats

from offeval.errors import SettingError
from offeval.inference import Difference, Estimate, Finding, Scores
from offeval.inference.scores import centred


def mean_of(sample, **options):
    return Scores(float(np.mean(sample)), centred(np.asarray(sample) / len(sample)), **options)


def estimate_of(sample, *findings):
    return Estimate(mean_of(sample), 0.95, "mean", findings)


@pytest.mark.parametrize("level", [0.5, 0.95])
def test_a_mean_with_light_tails_gets_students_interval(level):
    sample = np.linspace(0, 1, 12)
    assert mean_of(sample).standard_error == pytest.approx(stats.sem(sample))
    assert mean_of(sample).interval(level) == pytest.approx(stats.t.interval(level, 11, 0.5, stats.sem(sample)))


def test_variance_that_one_unit_carries_widens_the_interval():
    scores = mean_of([0] * 99 + [100])
    assert scores.interval(0.95)[1] - scores.value > 4 * scores.standard_error


def test_a_difference_is_paired():
    first = np.random.default_rng(0).normal(size=12)
    second = first + np.linspace(0, 1, 12)
    paired = stats.ttest_rel(first, second).confidence_interval(0.95)
    assert (mean_of(first) - mean_of(second)).interval(0.95) == pytest.approx(tuple(paired))


def test_doubts_add_up_in_a_difference_unless_it_is_with_itself():
    first, second = mean_of([5, 5], doubt=(1, 2)), mean_of([3, 3], doubt=(10, 20))
    assert (first - second).interval(0.95) == (2 - 21, 2 + 12)
    assert (first - first).interval(0.95) == (0, 0)


def test_doubt_about_the_fit_that_two_policies_share_cancels():
    first, second = mean_of([1, 1], fitting=np.array([3.0, 4.0])), mean_of([0, 0], fitting=np.array([3.0]))
    assert (first.standard_error, (first - second).standard_error) == (5, 4)


def test_a_verdict_needs_trust_and_allows_for_many_comparisons():
    higher, lower = estimate_of(np.linspace(-0.5, 1.5, 12)), estimate_of(np.zeros(12))
    assert Difference.between(higher, lower).verdict == "better"
    assert Difference.between(lower, higher).verdict == "worse"
    assert Difference.between(higher, lower, comparisons=20).verdict == "cannot tell"
    doubted = estimate_of(np.zeros(12), Finding("doubt", "A doubt.", blocks_trust=True))
    assert Difference.between(higher, doubted).verdict == "cannot tell"


@pytest.mark.parametrize("name", ["q", "w", "discriminator"])
def test_a_function_that_was_not_fitted_is_named(name):
    with pytest.raises(SettingError, match=f"no {name} function"):
        getattr(estimate_of([1, 2]), name)([0], [0])
