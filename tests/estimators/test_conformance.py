"""What every estimator must do, with every function class. Add a new one to `ESTIMATORS` or `CLASSES`."""

import copy
import itertools
import random
from dataclasses import FrozenInstanceError, fields, is_dataclass, replace
from functools import cache

import numpy as np
import pytest
from gymnasium import spaces

import offeval as oe
from offeval import estimators, functions
from offeval.data import Episode, Episodes
from offeval.errors import SettingError
from offeval_envs import RandomMDP

STATES, ACTIONS = 4, 2
ONE_HOT = oe.Linear(lambda observations, actions: np.eye(STATES * ACTIONS)[observations * ACTIONS + actions])
CLASSES = [oe.Tabular(), ONE_HOT, oe.Kernel(), oe.Neural()]
ESTIMATORS = [
    estimators.Default(),
    estimators.Model(),
    *(kind(each) for kind in (oe.MinimaxQ, oe.MinimaxW, oe.FQE) for each in CLASSES),
    oe.DoublyRobust(q=oe.MinimaxQ(oe.Kernel()), w=oe.MinimaxW(oe.Tabular())),
    oe.ImportanceSampling(),
    oe.ImportanceSampling(per_decision=False, self_normalised=False),
    oe.ImportanceSampling(q=oe.MinimaxQ(oe.Tabular())),
]
NAMED = [estimators.LSTDQ, estimators.MQL, estimators.MWL, estimators.DualDICE, estimators.BestDICE]
BY_NAME = {each.name: each for each in ESTIMATORS} | {make.__name__: make(ONE_HOT) for make in NAMED}

ENV = RandomMDP(STATES, ACTIONS, termination=0.2)
MDP = oe.MDP.from_env(ENV)
TARGET = oe.Policy.from_table((ENV.target_policy + 0.5) / 2)
NOISY = MDP.sample_log(np.full(MDP.shape, 0.5), episodes=300, max_steps=10, seed=0)


def always(action):
    return oe.Policy.from_function(lambda observations: np.full(len(observations), action))


def log_of(episodes, copies):
    """Episodes of a behaviour that tosses a coin, each as (observations, actions, rewards, terminated)."""
    listed = [Episode(*episode, action_probs=np.full(len(episode[1]), 0.5)) for episode in episodes] * copies
    sizes = {"observation_space": spaces.Discrete(STATES), "action_space": spaces.Discrete(ACTIONS)}
    return oe.Dataset.from_episodes(Episodes.from_list(listed, **sizes))


LOOP = log_of([([0] * 4, taken, taken, False) for taken in itertools.product([0, 1], repeat=3)], copies=40)
"""One state, in which the action is the reward. Every episode is cut after 3 steps."""


@pytest.fixture(params=BY_NAME)
def estimator(request):
    return BY_NAME[request.param]


@cache
def answer(estimator):
    return oe.evaluate(NOISY, TARGET, gamma=0.8, estimator=estimator)


def settings_of(value):
    return (
        {field.name: settings_of(getattr(value, field.name)) for field in fields(value)}
        if is_dataclass(value)
        else value
    )


def test_a_time_limit_is_not_an_ending(estimator):
    assert oe.evaluate(LOOP, always(1), gamma=0.9, estimator=estimator).value == pytest.approx(10, rel=0.01)


@pytest.mark.parametrize(("horizon", "value"), [(3, 2.71), (5, 4.0951)])
def test_a_horizon_counts_its_steps_only(estimator, horizon, value):
    if estimator is BY_NAME["BestDICE"]:
        with pytest.raises(SettingError, match="unlimited horizon only"):
            oe.evaluate(LOOP, always(1), gamma=0.9, horizon=horizon, estimator=estimator)
        return
    estimate = oe.evaluate(LOOP, always(1), gamma=0.9, horizon=horizon, estimator=estimator)
    assert estimate.value == pytest.approx(value, rel=0.01)


@pytest.mark.parametrize(("gamma", "values"), [(0.5, [-1.5, -1.875]), (1, [-2, -4])])
def test_policies_that_end_at_different_times_differ(estimator, gamma, values):
    """Each step costs 1. In state 1, action 0 ends the episode, and action 1 leads to two more steps."""
    short = [([0, 1, 1], (first, 0), [-1] * 2, True) for first in (0, 1)]
    long = [([0, 1, 2, 3, 3], (a, 1, b, c), [-1] * 4, True) for a, b, c in itertools.product([0, 1], repeat=3)]
    policies = {"short": always(0), "long": always(1)}
    result = oe.compare(log_of(4 * short + long, copies=20), policies, gamma=gamma, estimator=estimator)
    assert [result[name].value for name in policies] == pytest.approx(values, rel=0.01)


def test_a_rare_large_reward_is_valued_at_its_mean(estimator):
    episodes = [
        ([0, 1, 1], taken, [0, paid], True) for taken in itertools.product([0, 1], repeat=2) for paid in [100] + 9 * [0]
    ]
    estimate = oe.evaluate(log_of(episodes, copies=25), always(1), gamma=0.9, estimator=estimator)
    assert estimate.value == pytest.approx(9, rel=0.01)


def test_a_noisy_log_gives_a_trusted_narrow_interval_near_the_truth(estimator):
    estimate, truth = answer(estimator), MDP.value(TARGET, 0.8)
    low, high = estimate.interval
    assert estimate.trusted
    assert abs(estimate.value - truth) < 3 * estimate.scores.standard_error
    assert 0 < high - low < 0.6 * truth


def test_the_rewards_unit_changes_nothing_else(estimator):
    data = replace(NOISY, logged=replace(NOISY.logged, rewards=1024 * NOISY.rewards))
    scaled = oe.evaluate(data, TARGET, gamma=0.8, estimator=estimator)
    assert np.array(scaled.interval) / 1024 == pytest.approx(answer(estimator).interval, rel=1e-3)
    assert scaled.trusted


def test_a_policy_differs_from_itself_by_exactly_0_and_company_changes_no_answer(estimator):
    result = oe.compare(NOISY, {"a": TARGET, "other": always(0), "b": TARGET}, gamma=0.8, estimator=estimator)
    difference = result.difference("a", "b")
    assert (difference.value, difference.interval) == (0, (0, 0))
    assert result["b"].interval == answer(estimator).interval
    assert np.isfinite(result.difference("a").interval).all()


def test_fitting_is_repeatable_and_changes_nothing_outside_its_result(estimator):
    def surroundings():
        states = random.getstate(), np.random.get_state()[1].tolist()  # noqa: NPY002
        return copy.deepcopy(settings_of(estimator)), list(vars(estimator)), NOISY.rewards.tolist(), states

    sampler, before = oe.Policy.from_sampler(TARGET.sample), surroundings()
    first, again = (oe.evaluate(NOISY, sampler, gamma=0.8, estimator=estimator, seed=3) for _ in range(2))
    assert (first.value, first.interval) == (again.value, again.interval)
    assert surroundings() == before
    with pytest.raises(FrozenInstanceError):
        estimator.anything = 1


def test_an_action_that_was_never_logged_is_not_trusted(estimator):
    data = log_of([([0, 1, 1], [0, 0], [-1, -1], True)], copies=200)
    estimate = oe.evaluate(data, always(1), gamma=0.9, estimator=estimator)
    assert not estimate.trusted
    assert estimate.diagnostics["unsupported_share"] == pytest.approx(1)


SMOOTH = [name for name in BY_NAME if name == "Default" or name.endswith(("(Kernel)", "(Neural)"))]


@pytest.mark.parametrize("estimator", SMOOTH, indirect=True)
def test_a_deterministic_continuous_action_is_valued_from_its_neighbours(estimator):
    actions = np.linspace(0, 1, 500)[:, None]
    data = oe.Dataset.from_arrays(
        observations=np.zeros(500, int), actions=actions, rewards=actions[:, 0], terminated=np.ones(500, bool)
    )
    policy = oe.Policy.from_function(lambda observations: np.full((len(observations), 1), 0.3))
    assert oe.evaluate(data, policy, gamma=0.9, estimator=estimator).value == pytest.approx(0.3, rel=0.01)


def test_every_public_estimator_and_class_is_in_this_suite():
    def public(module, base):
        return {each for each in vars(module).values() if isinstance(each, type) and issubclass(each, base)} - {base}

    # d3rlpy's FQE has no horizon and its loss is biased; its own tests show that it says so.
    assert public(estimators, estimators.Estimator) - set(map(type, ESTIMATORS)) == {estimators.D3rlpyFQE}
    assert public(functions, functions.FunctionClass) == set(map(type, CLASSES))
