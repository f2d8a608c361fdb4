import gymnasium
import numpy as np
import pytest
from gymnasium.wrappers import TimeLimit, TransformReward

from offeval import MDP, Policy
from offeval.errors import SettingError
from offeval.truth import monte_carlo, simulation
from offeval_envs import RandomMDP, TableEnv

ONLY_ACTION = Policy.from_table([[1]])


def paying_loop():
    return TableEnv(lambda state, action: [(1.0, 0, 1.0, False)], start=[1], actions=1)


class CutsItself(gymnasium.Wrapper):
    def step(self, action):
        return *self.env.step(action)[:3], True, {}


@pytest.mark.parametrize(("gamma", "horizon"), [(0.9, None), (1, None), (1, 2), (0, None)])
def test_simulation_agrees_with_the_exact_value(gamma, horizon):
    env = RandomMDP(termination=0.3)
    result = monte_carlo(env, Policy.from_table(env.target_policy), gamma, 600, seed=0, horizon=horizon)
    exact = MDP.from_env(env).value(env.target_policy, gamma, horizon)
    assert result.value == pytest.approx(exact, abs=3.5 * result.standard_error)
    assert result.standard_error < 0.05 * exact


def test_a_time_limit_does_not_cut_the_return_and_stays_in_the_callers_env():
    env = TransformReward(TimeLimit(paying_loop(), 3), lambda reward: 2 * reward)
    assert monte_carlo(env, ONLY_ACTION, 0.9, 2, seed=0).value == pytest.approx(20, rel=1e-5)
    assert monte_carlo(env, ONLY_ACTION, 0.9, 2, seed=0, horizon=3).value == pytest.approx(2 * 2.71)
    env.reset()
    assert [env.step(0)[3] for _ in range(3)] == [False, False, True]


def test_a_cut_that_cannot_be_lifted_is_refused():
    env = CutsItself(paying_loop())
    with pytest.raises(SettingError, match="horizon=1"):
        monte_carlo(env, ONLY_ACTION, 0.9, 2, seed=0)
    assert monte_carlo(env, ONLY_ACTION, 0.9, 2, seed=0, horizon=1).value == 1


def test_an_endless_undiscounted_episode_is_refused(monkeypatch):
    monkeypatch.setattr(simulation, "LONGEST_UNDISCOUNTED_EPISODE", 50)
    with pytest.raises(SettingError, match="must always end"):
        monte_carlo(paying_loop(), ONLY_ACTION, 1, 2, seed=0)


@pytest.mark.parametrize(
    ("name", "act"),
    [
        ("Blackjack-v1", lambda hands, rng: (hands[0] < rng.integers(12, 20)).astype(int)),
        ("Pendulum-v1", lambda states, rng: rng.uniform(-2, 2, (len(states), 1))),
    ],
)
def test_a_seed_fixes_the_returns_in_nested_and_continuous_spaces(name, act):
    env, policy = gymnasium.make(name), Policy.from_sampler(act)
    first, same, other = (monte_carlo(env, policy, 0.9, 20, seed, horizon=5).returns for seed in (1, 1, 2))
    assert np.array_equal(first, same)
    assert not np.array_equal(first, other)
