from importlib import import_module

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import SyncVectorEnv, VectorEnv

import offeval as oe
from offeval.errors import PolicyError, SettingError


def always(*probs):
    return oe.Policy.from_probs(lambda observations: np.tile(probs, (len(observations), 1)))


class Counter(gymnasium.Env):
    """Counts its steps in one reused buffer and pays the count. Its length is drawn at each reset."""

    observation_space, action_space = spaces.Box(0, 1e9, (1,)), spaces.Discrete(2)

    def __init__(self, lengths=(2,), is_cut=False):
        self.lengths, self.is_cut, self.count = lengths, is_cut, np.zeros(1, np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.count[0], self.length = 0, self.np_random.choice(self.lengths)
        return self.count, self.info()

    def step(self, action):
        self.count += 1
        is_over = bool(self.count[0] >= self.length)
        return self.count, float(self.count[0]), is_over and not self.is_cut, is_over and self.is_cut, self.info()

    def info(self):
        return {}


class Masked(Counter):
    """Forbids action `count % 3`, and says so in one reused buffer."""

    action_space = spaces.Discrete(3)

    def __init__(self, lengths=(2, 4)):
        super().__init__(lengths)
        self.mask = np.zeros(3, np.int8)

    def info(self):
        self.mask[:] = np.arange(3) != self.count[0] % 3
        return {"action_mask": self.mask}


@pytest.fixture(params=["single", "NextStep", "SameStep", "Disabled"])
def build(request):
    """Makes a single env, or a vector env in one autoreset mode, from a function that makes an env."""
    if request.param == "single":
        return lambda make, copies=1: make()
    if request.param == "NextStep":
        return lambda make, copies=3: SyncVectorEnv([make] * copies, copy=False)
    if not hasattr(gymnasium.vector, "AutoresetMode"):
        pytest.skip("this Gymnasium has one autoreset mode")
    return lambda make, copies=3: SyncVectorEnv([make] * copies, copy=False, autoreset_mode=request.param)


def assert_counts_up(data):
    """Every episode of a Counter starts at 0, and no row crosses a reset."""
    np.testing.assert_array_equal(data.observations[:, 0], data.episodes.steps)
    np.testing.assert_array_equal(data.next_observations[:, 0], data.episodes.steps + 1)
    np.testing.assert_array_equal(data.rewards, data.episodes.steps + 1)


@pytest.mark.parametrize("copies", [1, 2, 5])
@pytest.mark.parametrize("is_cut", [False, True])
def test_two_episodes_of_two_steps(build, copies, is_cut):
    data = oe.collect(build(lambda: Counter(is_cut=is_cut), copies), always(0.5, 0.5), episodes=2)
    assert (len(data), len(data.starts)) == (4, 2)
    assert data.terminated.tolist() == [False, not is_cut] * 2
    assert_counts_up(data)


def test_episodes_that_end_at_different_times(build):
    data = oe.collect(build(lambda: Counter((1, 2, 7))), always(0.25, 0.75), episodes=200)
    assert len(data.episodes) == 200
    assert set(data.episodes.lengths) == {1, 2, 7}
    assert_counts_up(data)
    np.testing.assert_array_equal(data.logged.action_probs, np.where(data.actions, 0.75, 0.25))
    assert data.actions.mean() == pytest.approx(0.75, abs=0.06)


def test_short_episodes_are_not_favoured(build):
    # Of the first 200 episodes to finish in 100 envs, hardly any would be long.
    data = oe.collect(build(lambda: Counter((1, 20)), 100), always(0.5, 0.5), episodes=200)
    assert (data.episodes.lengths == 20).mean() == pytest.approx(0.5, abs=0.11)


@pytest.mark.parametrize("lengths", [(np.inf,), (1, 3, 4, 9, np.inf)])
def test_max_steps_cuts_episodes(build, lengths):
    data = oe.collect(build(lambda: Counter(lengths)), always(0.5, 0.5), episodes=100, max_steps=4)
    assert len(data.episodes) == 100
    endings = set(zip(data.episodes.lengths, data.episodes.terminated, strict=True))
    assert endings == {(min(length, 4), length <= 4) for length in lengths}
    assert_counts_up(data)


def test_an_endless_env_asks_for_max_steps(build, monkeypatch):
    monkeypatch.setattr(import_module("offeval.data.collecting.collect"), "ENDLESS", 50)
    with pytest.raises(SettingError, match="max_steps"):
        oe.collect(build(lambda: Counter((np.inf,))), always(0.5, 0.5), episodes=1)


def test_obeyed_masks_are_logged_with_the_probabilities_that_they_leave(build):
    data = oe.collect(build(Masked), always(0.5, 0.25, 0.25), episodes=40, obey_masks=True)
    allowed = np.arange(3) != data.observations % 3
    np.testing.assert_array_equal(data.logged.masks, allowed)
    probs = np.array([0.5, 0.25, 0.25])
    np.testing.assert_allclose(data.logged.action_probs, probs[data.actions] / (allowed @ probs))


def test_masks_are_logged_only_if_the_behaviour_keeps_to_them(build):
    lawful = oe.Policy.from_function(lambda observations: (observations[:, 0].astype(int) + 1) % 3)
    data = oe.collect(build(Masked), lawful, episodes=9)
    np.testing.assert_array_equal(data.logged.masks, np.arange(3) != data.observations % 3)
    assert (data.logged.action_probs == 1).all()
    data = oe.collect(build(Masked), always(1, 0, 0), episodes=9)
    assert data.logged.masks is None
    assert "masks were left out" in data.origin.assumptions[0]


def test_a_behaviour_with_no_allowed_action_is_refused():
    with pytest.raises(PolicyError, match="every action"):
        oe.collect(Masked(), always(1, 0, 0), episodes=1, obey_masks=True)


@pytest.mark.skipif(not hasattr(gymnasium.vector, "AutoresetMode"), reason="this Gymnasium has one autoreset mode")
def test_final_observations_overwritten_in_another_process_are_not_believed():
    env = gymnasium.vector.AsyncVectorEnv([lambda: Counter((3,), is_cut=True)], autoreset_mode="SameStep")
    data = oe.collect(env, always(0.5, 0.5), episodes=2)
    env.close()
    assert data.next_observations[:, 0].tolist() == [1, 2, 1, 2]
    assert data.episode_returns().tolist() == [6, 6]
    assert "reuses" in data.origin.assumptions[0]


def test_same_step_resets_are_recognised_without_a_declared_mode():
    class SelfResetting(VectorEnv):
        num_envs, single_observation_space, single_action_space = 1, Counter.observation_space, Counter.action_space

        def reset(self, *, seed=None, options=None):
            self.count = 0
            return np.zeros((1, 1)), {}

        def step(self, actions):
            self.count = self.count % 2 + 1
            info = {"final_observation": [np.array([2.0])]} if self.count == 2 else {}
            return np.array([[self.count % 2]]), np.array([self.count]), np.array([False]), np.array([bool(info)]), info

    data = oe.collect(SelfResetting(), always(0.5, 0.5), episodes=3)
    assert len(data) == 6
    assert_counts_up(data)


@pytest.mark.parametrize("mode", ["sync", "async", "vector_entry_point"])
def test_cartpole_obeys_its_own_dynamics(mode):
    env = gymnasium.make_vec("CartPole-v1", 2, mode)
    data = oe.collect(env, always(0.5, 0.5), episodes=21, seed=3)
    env.close()
    moved = data.observations[:, 0] + 0.02 * data.observations[:, 1]
    np.testing.assert_allclose(data.next_observations[:, 0], moved, atol=1e-6)
    assert np.abs(data.initial_observations).max() <= 0.05
    assert data.terminated.sum() == 21


def test_the_seed_fixes_the_log(build):
    env = build(lambda: gymnasium.make("FrozenLake-v1"))
    first, again, other = (oe.collect(env, always(*[0.25] * 4), episodes=20, seed=seed) for seed in (1, 1, 2))
    assert first.observations.tolist() == again.observations.tolist() != other.observations.tolist()


def test_a_table_is_followed_in_each_state():
    table = np.tile([[0.1, 0.0, 0.6, 0.3], [0.0, 0.8, 0.2, 0.0]], (8, 1))
    data = oe.collect(gymnasium.make("FrozenLake-v1"), oe.Policy.from_table(table), episodes=1000)
    np.testing.assert_allclose(data.logged.action_probs, table[data.observations, data.actions])
    at_even_states = data.actions[data.observations % 2 == 0]
    np.testing.assert_allclose(np.bincount(at_even_states) / len(at_even_states), table[0], atol=0.03)


def test_tuple_observations(build):
    stick_at_17 = oe.Policy.from_function(lambda hands: (hands[0] < 17).astype(int))
    data = oe.collect(build(lambda: gymnasium.make("Blackjack-v1")), stick_at_17, episodes=30)
    np.testing.assert_array_equal(data.actions, data.observations[0] < 17)
    np.testing.assert_array_equal(data.next_observations[1], data.observations[1])  # the dealer's card


def test_densities_are_logged_where_the_policy_has_them(build):
    def sample(observations, rng):
        return rng.normal(0, 0.1, (len(observations), 1))

    def log_density(observations, actions):
        return -50 * actions[:, 0] ** 2 - np.log(0.1 * np.sqrt(2 * np.pi))

    env = build(lambda: gymnasium.make("Pendulum-v1"))
    data = oe.collect(env, oe.Policy.from_sampler(sample, log_density), episodes=3, max_steps=5)
    np.testing.assert_allclose(data.logged.action_probs, np.exp(log_density(None, data.actions)), rtol=1e-5)
    assert oe.collect(env, oe.Policy.from_sampler(sample), episodes=3, max_steps=5).logged.action_probs is None


@pytest.mark.parametrize("options", [{"episodes": 0}, {"episodes": 2.5}, {"episodes": 1, "max_steps": 0}])
def test_bad_counts_are_refused(options):
    with pytest.raises(SettingError, match="whole number"):
        oe.collect(Counter(), always(0.5, 0.5), **options)


def test_values_keep_their_fractions_after_whole_numbers():
    class Halving(VectorEnv):
        num_envs, single_observation_space, single_action_space = 2, Counter.observation_space, Counter.action_space

        def reset(self, *, seed=None, options=None):
            self.level = 4
            return [[4], [4]], {}

        def step(self, actions):
            self.level = self.level // 2 if self.level > 1 else self.level / 2
            return [[self.level]] * 2, [self.level] * 2, [self.level < 0.5] * 2, [0, 0], {}

    data = oe.collect(Halving(), always(0.5, 0.5), episodes=2)
    assert data.observations[:, 0].tolist() == [4, 2, 1, 0.5] * 2
    assert data.rewards.tolist() == data.next_observations[:, 0].tolist() == [2, 1, 0.5, 0.25] * 2


def test_a_step_without_a_mask_allows_every_action(build):
    class Sometimes(Masked):
        def info(self):
            return super().info() if self.count[0] % 2 else {}

    data = oe.collect(build(Sometimes), always(0.5, 0.25, 0.25), episodes=20, obey_masks=True)
    allowed = (np.arange(3) != data.observations % 3) | (data.observations % 2 == 0)
    np.testing.assert_array_equal(data.logged.masks, allowed)


def test_an_observation_of_none_is_refused():
    class Silent(Counter):
        def step(self, action):
            return None, *super().step(action)[1:]

    with pytest.raises(oe.DataError, match="gave None"):
        oe.collect(Silent((1,)), always(0.5, 0.5), episodes=1)


@pytest.mark.parametrize("name", ["CartPole-v1", "Pendulum-v1"])
def test_uniform_actions_that_are_drawn_ahead_are_those_drawn_step_by_step(name):
    env = gymnasium.make(name)
    step_by_step = oe.Policy.from_sampler(oe.Policy.uniform().on(env.observation_space, env.action_space).sample)
    ahead, plain = (oe.collect(env, each, episodes=40, max_steps=20) for each in (oe.Policy.uniform(), step_by_step))
    assert len(ahead) > 512
    np.testing.assert_array_equal(ahead.actions, plain.actions)
