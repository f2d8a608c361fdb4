"""The parts of the Gridwalk study that have exact answers."""

import pytest

from benchmarks import gridwalk_study as study


@pytest.mark.parametrize("kind", study.BOUNDS)
def test_with_exact_expectations_the_regularising_measure_has_no_error(kind):
    errors = study.errors(study.measure_settings(), [study.LOG])
    assert (study.FEATURES.shape[2], study.DISCRIMINATORS.shape[2]) == (55, 10)
    assert max(errors[kind, name][0, place] for place, name in enumerate(study.MEASURES)) < 1e-8
    assert errors[kind, "none"].min() > 1


def test_the_error_is_in_proportion_to_that_of_the_prior():
    errors = study.errors(study.prior_settings(), study.sampled_logs(10**5, 1))
    under_p = [errors["unbounded", f"m = {m}"][0, -1] for m in study.ACCURACIES]
    assert under_p[0] > 0.1
    assert under_p == pytest.approx([(1 - m) * under_p[0] for m in study.ACCURACIES], abs=1e-8)
