"""The learned model, on systems whose values are known in closed form."""

import numpy as np
import pytest

import offeval as oe
from offeval.estimators import Model
from offeval.model import World
from offeval.model.noise import noise_shares
from offeval.problem import Problem

STAY = oe.Policy.from_function(lambda observations: np.zeros(len(observations), int))


def log_of(start, advance, episodes, steps, keep_finals=True):
    """`advance` maps states and a generator to next states, rewards and endings. Actions do nothing."""
    rng = np.random.default_rng(0)
    states, ids, parts = start(rng, episodes), np.arange(episodes), []
    for _ in range(steps):
        following, rewards, ends = advance(states, rng)
        parts.append((ids, states, rewards, following, ends))
        states, ids = following[~ends], ids[~ends]
    columns = [np.concatenate(column) for column in zip(*parts, strict=True)]
    ids, states, rewards, following, ends = (column[np.argsort(columns[0], kind="stable")] for column in columns)
    return oe.Dataset.from_arrays(
        observations=states,
        actions=rng.integers(2, size=len(ids)),
        rewards=rewards,
        next_observations=following if keep_finals else None,
        terminated=ends,
        episode_ids=ids,
    )


def model_value(data, **options):
    return oe.evaluate(data, STAY, estimator=Model(), effort="quick", **options)


def never(states):
    return np.zeros(len(states), bool)


def test_rare_jumps_are_kept_as_jumps():
    """A step pays 1 only after a jump, which has chance 0.1. Gaussian noise of that variance would almost never pay."""

    def advance(states, rng):
        return (
            5.0 * (rng.random(states.shape) < 0.1) + rng.normal(0, 0.1, states.shape),
            1.0 * (states > 4),
            never(states),
        )

    data = log_of(lambda rng, count: rng.normal(0, 0.1, count), advance, episodes=500, steps=20)
    assert model_value(data, gamma=0.9).value == pytest.approx(0.1 * 9, rel=0.1)


def test_whole_numbers_stay_whole_and_follow_their_own_chances():
    def advance(states, rng):
        moved = (states[:, :1] + (rng.random((len(states), 1)) < 0.3)) % 3
        return np.hstack([moved, rng.normal(size=moved.shape)]), states[:, 0], never(states)

    data = log_of(lambda rng, count: np.c_[np.zeros(count), rng.normal(size=count)], advance, episodes=400, steps=15)
    [world, *_], rows = World.committee(Problem(data, 0.9, effort="quick")), data.transitions
    moves = (world.step(rows.states, rows.actions, np.random.default_rng(0)).next_states - rows.states)[:, 0] % 3
    assert [np.mean(moves == move) for move in range(3)] == pytest.approx([0.7, 0.3, 0], abs=0.03)


def climb(states, rng):
    """Up by 0.1 a step, until passing 1 ends the episode and pays 10."""
    ends = states + 0.1 > 1
    return states + 0.1, 10.0 * ends, ends


def climbing_values(states, gamma):
    return 10 * gamma ** np.floor((1 - states) / 0.1)


@pytest.mark.parametrize("keep_finals", [True, False])
def test_a_reward_at_the_end_is_tied_to_the_ending_with_or_without_final_observations(keep_finals):
    data = log_of(lambda rng, count: rng.uniform(0, 0.5, count), climb, 300, 12, keep_finals)
    estimate = model_value(data, gamma=0.9)
    assert estimate.value == pytest.approx(climbing_values(data.initial_observations, 0.9).mean(), rel=0.01)
    if keep_finals:
        probes = np.array([0.25, 0.55, 0.85])
        assert estimate.q(probes, [0, 0, 0]) == pytest.approx(climbing_values(probes, 0.9), rel=0.05)


def test_an_undiscounted_return_and_a_horizon():
    data = log_of(lambda rng, count: rng.uniform(0, 0.5, count), climb, 300, 12)
    assert model_value(data, gamma=1).value == pytest.approx(10)
    assert model_value(data, gamma=1, horizon=7).value == pytest.approx(
        10 * np.mean(data.initial_observations > 0.3), rel=0.03
    )


def test_error_that_training_removes_is_not_noise():
    errors = np.random.default_rng(0).normal(size=(1000, 1))
    assert noise_shares(np.hstack([errors, errors / 3]), np.hstack([errors, errors])) == pytest.approx([1, 0])
