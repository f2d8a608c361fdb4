"""Where the log cannot answer, the result says so."""

from dataclasses import dataclass

import numpy as np
import pytest
from gymnasium import spaces

import offeval as oe
from offeval.estimators import Estimator, Fit
from offeval.inference import Scores


def always(action):
    return oe.Policy.from_function(lambda observations: np.full(len(observations), action))


def looping(actions, rewards, steps=5, **options):
    """One state that leads back to itself, in episodes that are cut after `steps`."""
    rows = len(actions)
    return oe.Dataset.from_arrays(
        observations=np.zeros(rows, int),
        actions=actions,
        rewards=rewards,
        next_observations=np.zeros(rows, int),
        truncated=np.arange(rows) % steps == steps - 1,
        **options,
    )


def blocking(estimate):
    return {finding.code for finding in estimate.findings if finding.blocks_trust}


COIN = np.arange(200) % 2
COIN_LOOP = looping(COIN, COIN)


@dataclass(frozen=True)
class Claims(Estimator):
    value: float

    def fit(self, target):
        return Fit(Scores(self.value, np.zeros(40)))


@pytest.mark.parametrize(("value", "problems"), [(1e6, {"out-of-range"}), (100, set())])
def test_an_impossible_value_is_flagged_and_not_clipped(value, problems):
    estimate = oe.evaluate(COIN_LOOP, always(1), gamma=0.99, estimator=Claims(value))
    assert (estimate.value, blocking(estimate)) == (value, problems)


def test_the_weights_of_a_loop_are_0_and_2():
    estimate = oe.evaluate(COIN_LOOP, always(1), gamma=0.9)
    assert estimate.value == pytest.approx(10)
    assert estimate.w([0, 0], [0, 1]) == pytest.approx([0, 2])
    assert estimate.trusted


@pytest.mark.parametrize(("weights", "problems"), [([[1, 1]], {"unbalanced"}), ([[0, 2]], set())])
def test_weights_that_are_all_1_fail_the_balance_check(weights, problems):
    estimator = oe.DoublyRobust(q=oe.MinimaxQ(oe.Tabular()), w=weights)
    assert blocking(oe.evaluate(COIN_LOOP, always(1), gamma=0.9, estimator=estimator)) == problems


@pytest.mark.parametrize("space", [None, spaces.Discrete(2)])
@pytest.mark.parametrize("estimator", [None, oe.MinimaxQ(oe.Tabular())], ids=["default", "zeros"])
def test_an_action_that_was_never_logged_does_not_win_on_a_made_up_value(space, estimator):
    data = looping(np.zeros(200, int), -np.ones(200), action_space=space)
    result = oe.compare(data, {"unseen": always(1), "logged": always(0)}, gamma=0.9, estimator=estimator)
    assert result["logged"].value == pytest.approx(-10)
    assert "unsupported" in blocking(result["unseen"])
    assert result["unseen"].diagnostics["unsupported_share"] == pytest.approx(1)
    assert result.ranking == ["logged", "unseen"]
    assert result.difference("unseen", "logged").verdict == "cannot tell"


def test_a_rare_unseen_action_costs_little_and_its_share_is_reported():
    data = looping(np.zeros(200, int), np.ones(200))
    estimate = oe.evaluate(data, oe.Policy.from_table([[0.99, 0.01]]), gamma=0.9)
    assert 9 < estimate.value < 10
    assert estimate.diagnostics["unsupported_share"] == pytest.approx(0.01 / (1 - 0.9 * 0.99))
    assert estimate.interval[0] <= 0.99 / (1 - 0.9 * 0.99)


def test_the_interval_widens_as_the_policy_leaves_the_log_up_to_the_reward_bounds():
    data = looping(np.zeros(200, int), np.ones(200))
    policies = {str(share): oe.Policy.from_table([[1 - share, share]]) for share in (0, 0.001, 0.01, 0.1, 1)}
    widths = [np.ptp(estimate.interval) for estimate in oe.compare(data, policies, gamma=0.9).values()]
    assert (np.diff(widths) > 0).all()
    assert [widths[0], widths[-1]] == pytest.approx([0, 10], abs=1e-6)


def test_an_action_in_one_episode_of_20_gets_a_wide_interval():
    actions, rewards = np.eye(20, dtype=int)[7], np.random.default_rng(0).normal(5, 1, 20)
    data = oe.Dataset.from_arrays(observations=[0] * 20, actions=actions, rewards=rewards, terminated=[True] * 20)
    estimate = oe.evaluate(data, always(1), gamma=0.9)
    assert estimate.value == pytest.approx(rewards[7], rel=0.01)
    assert estimate.interval[0] < 5 < estimate.interval[1]
    assert 2 < np.ptp(estimate.interval) < 8
    assert not estimate.trusted


def drifting(episodes=60, steps=20):
    """The action, logged within [0, 1], is the reward and nudges the state."""
    rng = np.random.default_rng(0)
    actions, states = rng.random((steps, episodes)), [rng.normal(size=episodes)]
    for taken in actions:
        states.append(0.8 * states[-1] + taken - 0.5)
    path = np.array(states).T
    return oe.Dataset.from_arrays(
        observations=path[:, :-1].ravel(),
        actions=actions.T.ravel(),
        rewards=actions.T.ravel(),
        next_observations=path[:, 1:].ravel(),
        episode_ids=np.arange(episodes).repeat(steps),
    )


@pytest.fixture(scope="module")
def continuous():
    wavering = oe.Policy.from_sampler(lambda observations, rng: rng.uniform(0.3, 0.7, len(observations)))
    policies = {"inside": always(0.6), "beyond": always(1.5), "wavering": wavering, "again": wavering}
    return oe.compare(drifting(), policies, gamma=0.9, effort="quick")


def test_a_continuous_action_beyond_the_logged_range_is_not_trusted(continuous):
    assert continuous["inside"].value == pytest.approx(6, rel=0.01)
    assert continuous["inside"].trusted
    assert "unsupported" in blocking(continuous["beyond"])


def test_a_policy_differs_from_itself_by_exactly_0(continuous):
    for other in ("wavering", "again"):
        difference = continuous.difference("wavering", other)
        assert (difference.value, difference.interval, difference.verdict) == (0, (0, 0), "cannot tell")
    assert continuous.difference("inside", "wavering").verdict == "better"


def test_a_random_policy_on_a_few_demonstrations_is_not_trusted(real_logs):
    data = oe.load(real_logs / "minari/door/human-v2")
    estimate = oe.evaluate(data, oe.Policy.uniform(), gamma=0.99, effort="quick")
    assert {"unsupported", "few-episodes"} <= blocking(estimate)
