from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from offeval.inference import Estimate, Scores
from offeval.report.wording import Figures, listed, unit

BEST, SAME, WORST, UNSEEN = [0, 1, 0], [0.5, 0.5, 0], [1, 0, 0], [0, 0, 1]


def with_gains(comparison, gains):
    """Each policy gains this many standard errors over the logging policy."""
    logging = replace(comparison.logging_policy, scores=Scores(10.0, np.zeros(0)))
    estimates = {
        name: replace(logging, scores=Scores(10.0 + gain, np.zeros(0), np.eye(len(gains))[place]))
        for place, (name, gain) in enumerate(gains.items())
    }
    return replace(comparison, estimates=estimates, logging_policy=logging)


@pytest.mark.parametrize(
    ("chances", "verdict", "winner", "words"),
    [
        ({"a": BEST}, "better", "a", "'a' is better than the policy that made the log, by 0.4"),
        ({"a": WORST}, "worse", None, "'a' is worse than the policy that made the log, by 0.4"),
        ({"a": SAME}, "cannot tell", None, "cannot tell whether 'a' is better"),
        ({"a": UNSEEN}, "cannot tell", None, "cannot tell what 'a' is worth. 100%"),
        ({"a": WORST, "b": BEST}, "better", "b", "It also beats 'a'."),
        ({"a": BEST, "b": BEST}, "better", "a", "The log cannot separate it from 'b'."),
        ({"a": WORST, "b": [0.9, 0.1, 0]}, "worse", None, "Every policy is worse than the policy that made the log"),
        ({"a": WORST, "b": UNSEEN}, "cannot tell", None, "The log cannot support an answer for 'b'."),
        ({"a": UNSEEN, "b": UNSEEN}, "cannot tell", None, "what any of the 2 policies is worth"),
    ],
)
def test_verdicts(compare, chances, verdict, winner, words):
    comparison = compare(chances)
    assert (comparison.verdict, comparison.winner) == (verdict, winner)
    assert words in comparison.conclusion


def test_the_sentence_holds_the_gain_its_unit_and_its_interval(compare):
    assert with_gains(compare({"a": BEST}), {"a": -5}).conclusion == (
        "'a' is worse than the policy that made the log, by 5.00 reward per decision (95% interval 3.04 to 6.96)."
    )


def test_a_gain_that_convinces_alone_may_be_luck_among_twenty(compare):
    comparison = compare({"a": BEST})
    assert with_gains(comparison, {"a": 2.5}).verdict == "better"
    among_many = with_gains(comparison, {"a": 2.5} | {str(number): 0 for number in range(19)})
    assert among_many.verdict == "cannot tell"
    assert "which the best of 20 could reach by luck" in among_many.conclusion


def test_units_follow_the_settings(compare):
    run = compare({"a": BEST}).run
    run = replace(run, log=replace(run.log, steps=4000))
    assert unit(run) == "discounted reward per episode"
    assert unit(replace(run, gamma=1)) == "reward per episode"
    assert unit(replace(run, gamma=1, horizon=50)) == "reward over the first 50 steps"


@given(st.floats(1e-12, 1e15), st.floats(1e-6, 1))
def test_figures_show_an_interval_at_any_scale(value, relative_error):
    estimate = Estimate(Scores(value, np.zeros(0), np.array([value * relative_error])), 0.95, "")
    figures, (low, high) = Figures.of([estimate]), estimate.interval
    assert float(figures(value).replace(",", "")) == pytest.approx(value, abs=(high - low) / 10)


def test_long_lists_of_names_are_cut():
    assert listed("ab") == "'a' and 'b'"
    assert listed("abcdef") == "'a', 'b', 'c' and 3 others"
