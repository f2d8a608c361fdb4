"""Intervals against the formulas of classical statistics, and against the truth."""

import numpy as np
import pytest
from scipy import stats

import offeval as oe
from benchmarks.coverage import ESTIMATORS, Setting, coverage
from offeval.problem import Problem, Target
from tests.estimators.known_problems import Known, loop, one_hot

Q, W = oe.MinimaxQ(oe.Tabular()), oe.MinimaxW(oe.Tabular())
UNIFORM = oe.Policy.uniform()


def test_intervals_cover_the_truth_and_are_no_wider_than_that_needs():
    """benchmarks/coverage.py holds them to 92% to 98% of 500 seeds; 60 seeds can only show a gross fault."""
    setting, estimators = Setting(100, 10, termination=0.05), {"default": None}
    shares = coverage(setting, 60, estimators)
    assert min(shares.values()) >= 0.85
    assert np.mean(list(shares.values())) < 0.99


@pytest.mark.parametrize("estimator", [Q, W, oe.DoublyRobust(Q, W)], ids=["q", "w", "doubly robust"])
def test_the_standard_error_is_the_spread_of_the_estimates(estimator):
    known = Known(termination=0.1)
    logs = (known.mdp.sample_log(known.env.behavior_policy, 100, 10, seed) for seed in range(80))
    policy = oe.Policy.from_table(known.target)
    scores = [estimator.fit(Target.of(Problem(data, known.gamma), policy)).scores for data in logs]
    errors = np.array([(found.value - known.value) / found.standard_error for found in scores])
    assert abs(errors.mean()) < 0.35
    assert 0.8 < errors.std() < 1.25


def test_one_step_episodes_give_the_standard_error_of_their_mean():
    rng = np.random.default_rng(0)
    states = rng.integers(3, size=50)
    rewards = states + rng.normal(size=50)
    data = oe.Dataset.from_arrays(observations=states, actions=0 * states, rewards=rewards, terminated=states >= 0)
    assert oe.evaluate(data, UNIFORM, gamma=0.9, estimator=Q).scores.standard_error == pytest.approx(stats.sem(rewards))


def test_starts_that_were_supplied_apart_add_their_own_variance():
    states, starts = np.arange(40) % 2, np.arange(25) % 2
    data = oe.Dataset.from_transitions(
        observations=states,
        actions=0 * states,
        rewards=3 * states,
        next_observations=states,
        terminated=np.ones(40),
        initial_observations=starts,
    )
    estimate = oe.evaluate(data, UNIFORM, gamma=0.9, estimator=Q)
    assert estimate.scores.standard_error == pytest.approx(stats.sem(3 * starts))


def test_one_long_episode_still_gets_an_interval():
    rewards = np.random.default_rng(0).normal(size=4000)
    estimate = oe.evaluate(loop(rewards, action_count=1), UNIFORM, gamma=0.9, estimator=Q)
    assert estimate.scores.standard_error == pytest.approx(10 * stats.sem(rewards), rel=0.4)


def test_a_wrong_level_of_q_adds_no_noise_where_episodes_differ_in_length():
    cuts = np.isin(np.arange(600), np.random.default_rng(0).choice(600, 40))
    zeros = np.zeros(600, int)
    data = oe.Dataset.from_arrays(
        observations=zeros, actions=zeros, rewards=zeros + 1, next_observations=zeros, truncated=cuts
    )
    assert oe.evaluate(data, UNIFORM, gamma=0.9, estimator=oe.DoublyRobust(0, 1)).interval == pytest.approx((10, 10))


def test_cross_fitting_gives_each_episode_functions_from_the_other_folds():
    rewards, zeros = np.random.default_rng(0).normal(size=102), np.zeros(102, int)
    data = oe.Dataset.from_arrays(observations=zeros, actions=zeros, rewards=rewards, terminated=zeros + 1)
    estimate = oe.evaluate(data, UNIFORM, gamma=0, estimator=oe.DoublyRobust(Q, 0.5))
    folds = Problem(data, 0).episode_folds
    held_out = np.array([rewards[folds != fold].mean() for fold in folds])
    assert estimate.value == pytest.approx(np.mean(held_out + 0.5 * (rewards - held_out)))
    assert estimate.value != pytest.approx(rewards.mean())
    assert estimate.q([0], [0]) == pytest.approx([rewards.mean()])


@pytest.mark.parametrize("episodes", [20, 120])
@pytest.mark.parametrize(
    "estimator", [*ESTIMATORS.values(), oe.DoublyRobust(oe.MinimaxQ(one_hot(1, 2)), oe.MinimaxW(one_hot(1, 2)))]
)
def test_an_action_that_one_episode_took_is_not_filled_in_as_zero(estimator, episodes):
    actions = (np.arange(episodes) == 7).astype(int)
    data = oe.Dataset.from_arrays(
        observations=0 * actions, actions=actions, rewards=1 + 4 * actions, terminated=actions >= 0
    )
    estimate = oe.evaluate(data, oe.Policy.from_table([[0, 1]]), gamma=0.9, estimator=estimator)
    assert estimate.value == pytest.approx(5)
    assert np.isfinite(estimate.interval).all()
    assert not estimate.trusted
