"""A model that was trained under VecNormalize never runs without it, unless the user says so."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

import offeval as oe
from offeval.errors import PolicyError
from offeval.spaces import as_batch

sb3 = pytest.importorskip("stable_baselines3")
vec_env = pytest.importorskip("stable_baselines3.common.vec_env")

# Standard normal and unbounded, so that a normalised observation looks like any other.
SINGLE, DOUBLE = (spaces.Box(-np.inf, np.inf, (3,), dtype) for dtype in (np.float32, np.float64))
BYTES, STATES = spaces.Box(0, 255, (3,), np.uint8), spaces.Discrete(4)
OFF_POLICY = ["DQN", "SAC", "TD3"]


class Noise(gym.Env):
    def __init__(self, observation_space, action_space):
        self.observation_space, self.action_space = observation_space, action_space
        observation_space.seed(0)

    def reset(self, *, seed=None, options=None):
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), 0.0, False, False, {}


def trained(name, space, path, normalize=None):
    env = vec_env.DummyVecEnv([lambda: Noise(space, spaces.Discrete(3) if name == "DQN" else spaces.Box(-1, 1))])
    env = env if normalize is None else vec_env.VecNormalize(env, **normalize)
    options = {"buffer_size": 10} if name in OFF_POLICY else {"n_steps": 8}
    network = "MultiInputPolicy" if isinstance(space, spaces.Dict) else "MlpPolicy"
    model = getattr(sb3, name)(network, env, seed=0, device="cpu", policy_kwargs={"net_arch": [8]}, **options)
    model.learn(8).save(path)
    return model


def assert_acts_as(model, source, **options):
    space, normalizer = model.observation_space, model.get_vec_normalize_env()
    observations = as_batch([space.sample() for _ in range(20)], space)
    theirs = model.predict(normalizer.normalize_obs(observations) if normalizer else observations, deterministic=True)
    ours = oe.as_policy(source, greedy=True, **options).sample(observations, np.random.default_rng(0))
    np.testing.assert_allclose(ours, theirs[0], atol=1e-6)


@pytest.mark.parametrize("name", [*OFF_POLICY, "A2C"])
@pytest.mark.parametrize("space", [SINGLE, DOUBLE, BYTES, spaces.Dict({"x": SINGLE, "kind": STATES})])
def test_a_normalised_model_is_refused_without_its_statistics(name, space, tmp_path):
    keys = {"norm_obs_keys": ["x"]} if isinstance(space, spaces.Dict) else {}
    model = trained(name, space, path := tmp_path / "model.zip", keys)
    model.save(bare := tmp_path / "bare.zip", exclude=["_last_obs", "_last_original_obs"])
    for source in path, bare, type(model).load(path), type(model).load(path, Noise(space, model.action_space)):
        with pytest.raises(PolicyError, match="vec_normalize=False"):
            oe.as_policy(source)
    model.get_vec_normalize_env().save(statistics := tmp_path / "statistics.pkl")
    assert_acts_as(model, path, vec_normalize=statistics)
    assert_acts_as(model, model)


@pytest.mark.parametrize(
    ("name", "space", "normalize"),
    [
        ("A2C", SINGLE, None),
        ("A2C", DOUBLE, {"norm_obs": False}),
        ("SAC", DOUBLE, None),
        ("TD3", SINGLE, {"norm_obs": False}),
        ("DQN", BYTES, None),
        ("DQN", STATES, None),
        ("DQN", spaces.Dict({"x": DOUBLE, "kind": STATES}), None),
    ],
)
def test_a_zip_that_rules_normalising_out_is_accepted(name, space, normalize, tmp_path):
    model = trained(name, space, path := tmp_path / "model.zip", normalize)
    (tmp_path / "another_models_vecnormalize.pkl").touch()
    assert_acts_as(model, path)


@pytest.mark.parametrize("name", OFF_POLICY)
def test_a_zip_that_cannot_tell_asks_and_its_live_model_does_not(name, tmp_path):
    model = trained(name, SINGLE, path := tmp_path / "model.zip")
    with pytest.raises(PolicyError, match="does not show whether"):
        oe.as_policy(path)
    assert_acts_as(model, path, vec_normalize=False)
    assert_acts_as(model, model)
