import numpy as np
import pytest
from gymnasium import spaces

import offeval as oe
from offeval.errors import SettingError
from tests.estimators.known_problems import Known, loop

KNOWN = Known()
DATA = KNOWN.mdp.sample_log(KNOWN.env.behavior_policy, episodes=300, max_steps=15, seed=0)
TARGET = oe.Policy.from_table(KNOWN.target)
Q = oe.MinimaxQ(oe.Tabular())


def always(action):
    return oe.Policy.from_function(lambda states: np.full(len(states), action))


def sampler(states, rng):
    return (rng.random(len(states)) < KNOWN.target[states, 1]).astype(int)


@pytest.mark.parametrize("policy", [TARGET, oe.Policy.from_sampler(sampler)], ids=["table", "sampler"])
def test_an_answer_does_not_depend_on_what_else_is_asked(policy):
    alone = oe.evaluate(DATA, policy, gamma=0.9)
    result = oe.compare(DATA, {"other": always(0), "a": policy, "again": policy}, gamma=0.9)
    assert (result["a"].value, result["a"].interval) == (alone.value, alone.interval)
    assert alone.value == pytest.approx(KNOWN.value, rel=0.1)
    difference = result.difference("a", "again")
    assert (difference.value, difference.interval, difference.verdict) == (0, (0, 0), "cannot tell")


def test_pairing_tells_apart_policies_whose_intervals_overlap():
    best = KNOWN.mdp.optimal_policy(0.9)
    near = {str(share): oe.Policy.from_table(share * best + (1 - share) * KNOWN.target) for share in (0, 0.05)}
    result = oe.compare(DATA, near, gamma=0.9, estimator=Q)
    assert result["0.05"].interval[0] < result["0"].value
    assert result.difference("0.05", "0").verdict == "better"
    assert result.difference("0", "0.05").value == result["0"].value - result["0.05"].value
    assert result.ranking == ["0.05", "0"]


def test_the_logging_policy_is_worth_its_mean_return_where_episodes_end():
    data = KNOWN.mdp.sample_log(KNOWN.env.behavior_policy, episodes=50, max_steps=1000, seed=0)
    result = oe.compare(data, {"a": TARGET}, gamma=0.9, estimator=Q)
    assert result.logging_policy.value == pytest.approx(data.episode_returns(0.9).mean())


@pytest.mark.parametrize(("horizon", "value"), [(None, 10), (2, 1.9), (5, 4.0951)])
def test_a_time_limit_does_not_end_the_logging_policy_either(horizon, value):
    zeros = np.zeros(12, int)
    data = oe.Dataset.from_arrays(observations=zeros, actions=zeros, rewards=zeros + 1, episode_ids=np.arange(12) // 3)
    result = oe.compare(data, {"a": always(0)}, gamma=0.9, horizon=horizon, estimator=Q)
    assert [result.logging_policy.value, result["a"].value] == pytest.approx([value] * 2)


def test_a_made_up_zero_does_not_rank_first():
    result = oe.compare(loop([-1.0] * 50), {"unseen": always(1), "logged": always(0)}, gamma=0.9)
    assert result.ranking == ["logged", "unseen"]
    assert (result["unseen"].trusted, result["unseen"].diagnostics["unsupported_share"]) == (False, 1)


def test_weights_that_ignore_the_policy_fail_the_balance_check():
    actions = np.arange(100) % 2
    data = loop(actions, actions)
    right, flat = (oe.evaluate(data, always(1), gamma=0.9, estimator=e) for e in (Q, oe.DoublyRobust(0, 1)))
    assert [right.value, *right.w([0, 0], [0, 1])] == pytest.approx([10, 0, 2])
    assert ["unbalanced" in [f.code for f in found.findings] for found in (right, flat)] == [False, True]


@pytest.mark.parametrize("estimator", [Q, oe.MinimaxQ(oe.Linear(lambda s, a: np.eye(2)[a]))], ids=["table", "one-hot"])
def test_a_policy_that_never_ends_is_not_trusted_at_gamma_one(estimator):
    actions = np.arange(100) % 2
    data = oe.Dataset.from_arrays(observations=0 * actions, actions=actions, rewards=1 - actions, terminated=actions)
    result = oe.compare(data, {"stays": always(0), "coin": oe.Policy.uniform()}, gamma=1, estimator=estimator)
    assert not result["stays"].trusted
    assert (result["coin"].value, result["coin"].trusted) == (pytest.approx(1), True)


def test_a_policy_keeps_to_the_allowed_actions():
    data = oe.Dataset.from_arrays(
        observations=[0, 0],
        actions=[0, 2],
        rewards=[1, 3],
        terminated=[1, 1],
        action_masks=[[1, 0, 1]] * 2,
        action_space=spaces.Discrete(3),
    )
    assert oe.evaluate(data, oe.Policy.uniform(), gamma=0.9).value == pytest.approx(2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"data": "log.csv"}, "Dataset"),
        ({"policies": [TARGET]}, "name"),
        ({"policies": {}}, "name"),
        ({"level": 95}, "level"),
        ({"estimator": oe.Tabular()}, "estimator"),
        ({"estimator": [Q, oe.MinimaxQ(oe.Tabular(), bound=1)]}, "share a name"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(SettingError, match=message):
        oe.compare(**{"data": DATA, "policies": {"a": TARGET}, "gamma": 0.9, **options})
