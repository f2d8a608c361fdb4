import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces

import offeval as oe
from offeval.errors import PolicyError, SettingError
from offeval.spaces import as_batch

OBSERVATIONS = np.random.default_rng(0).normal(size=(40, 3)).astype(np.float32)
VECTORS = spaces.Box(-9, 9, (3,))
REPEATED = OBSERVATIONS[:1].repeat(10_000, axis=0)


def draw(policy, observations=OBSERVATIONS):
    before = torch.get_rng_state()
    actions = policy.sample(observations, np.random.default_rng(0))
    assert torch.equal(before, torch.get_rng_state())
    return actions


def assert_same_distribution(policy, theirs):
    ours = draw(policy, REPEATED)
    for level in np.quantile(theirs, [0.1, 0.3, 0.5, 0.7, 0.9]) + 1e-4:
        np.testing.assert_allclose((ours <= level).mean(axis=0), (theirs <= level).mean(axis=0), atol=0.03)


def total_probability(policy, low, high, has_atoms):
    grid = low + (np.arange(len(REPEATED)) + 0.5) / len(REPEATED) * (high - low)
    atoms = np.exp(policy.log_prob(REPEATED[:2], [[low], [high]])).sum() if has_atoms else 0
    return np.exp(policy.log_prob(REPEATED, grid[:, None])).mean() * (high - low) + atoms


@pytest.mark.parametrize("name", ["DQN", "DiscreteSAC", "TD3", "SAC", "IQL"])
def test_d3rlpy_files_act_as_their_algorithm(name, tmp_path):
    d3rlpy = pytest.importorskip("d3rlpy")
    torch.manual_seed(0)
    scalers = {"observation_scaler": d3rlpy.preprocessing.StandardObservationScaler(np.ones(3), np.full(3, 0.5))}
    is_discrete = name.startswith("D")
    if not is_discrete:
        scalers["action_scaler"] = d3rlpy.preprocessing.MinMaxActionScaler(np.array([-1.0]), np.array([5.0]))
    algorithm = getattr(d3rlpy.algos, f"{name}Config")(**scalers).create()
    algorithm.create_impl((3,), 3 if is_discrete else 1)
    algorithm.save(path := tmp_path / "model.d3")
    np.testing.assert_allclose(draw(oe.as_policy(path)), algorithm.predict(OBSERVATIONS), atol=1e-5)
    if name not in ("DQN", "TD3"):
        policy = oe.as_policy(path, greedy=False)
        assert_same_distribution(policy, algorithm.sample_action(REPEATED))
        assert is_discrete or total_probability(policy, -1, 5, name == "IQL") == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("name", ["BCQ", "BEAR", "CRR"])
def test_d3rlpy_searches_are_random_and_seeded(name, tmp_path):
    d3rlpy = pytest.importorskip("d3rlpy")
    torch.manual_seed(0)
    config = getattr(d3rlpy.algos, f"{name}Config")
    small = {key: d3rlpy.models.VectorEncoderFactory([8]) for key in vars(config()) if key.endswith("encoder_factory")}
    scaler = d3rlpy.preprocessing.MinMaxActionScaler(np.array([-1.0]), np.array([5.0]))
    algorithm = config(n_action_samples=3, action_scaler=scaler, **small).create()
    algorithm.create_impl((3,), 1)
    algorithm.save(path := tmp_path / "model.d3")
    policy = oe.as_policy(path)
    np.testing.assert_array_equal(draw(policy), draw(policy))
    assert_same_distribution(policy, algorithm.predict(REPEATED))
    assert_same_distribution(oe.as_policy(path, greedy=False), algorithm.sample_action(REPEATED))


@pytest.mark.parametrize("name", ["DQN", "DiscreteSAC"])
def test_d3rlpy_takes_tuple_observations(name):
    d3rlpy = pytest.importorskip("d3rlpy")

    class Encoder(torch.nn.Linear):
        def forward(self, parts):
            return super().forward(torch.cat([parts[0], 3 * parts[1]], dim=1))

    class Factory(d3rlpy.models.VectorEncoderFactory):
        def create(self, observation_shape):
            return Encoder(3, 8)

    torch.manual_seed(0)
    config = getattr(d3rlpy.algos, f"{name}Config")
    algorithm = config(**{key: Factory() for key in vars(config()) if key.endswith("encoder_factory")}).create()
    algorithm.create_impl(((1,), (2,)), 3)
    parts = OBSERVATIONS[:, :1], OBSERVATIONS[:, 1:]
    best = algorithm.predict(list(parts))
    np.testing.assert_array_equal(draw(oe.as_policy(algorithm), parts), best)
    if name == "DiscreteSAC":
        np.testing.assert_array_equal(oe.as_policy(algorithm, greedy=False).probs(parts).argmax(axis=1), best)


def env_with(action_space, observation_space=VECTORS):
    env = gym.Env()
    env.observation_space, env.action_space = observation_space, action_space
    return env


@pytest.mark.parametrize(
    ("name", "space"),
    [
        ("PPO", spaces.Discrete(3)),
        ("PPO", spaces.MultiDiscrete([2, 3])),
        ("PPO", spaces.MultiBinary(2)),
        ("PPO", spaces.Box(-1, 2, (1,))),
        ("SAC", spaces.Box(-1, 2, (1,))),
        ("TD3", spaces.Box(-1, 2, (1,))),
        ("DQN", spaces.Discrete(3, start=1)),
    ],
)
def test_sb3_zips_act_as_their_model(name, space, tmp_path):
    sb3 = pytest.importorskip("stable_baselines3")
    from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

    env = VecNormalize(DummyVecEnv([lambda: env_with(space)]))
    env.obs_rms.mean += 1
    options = {"net_arch": [8], "activation_fn": torch.nn.ReLU}
    model = getattr(sb3, name)("MlpPolicy", env, seed=0, policy_kwargs=options, device="cpu")
    model.save(path := tmp_path / "model.zip")
    env.save(statistics := tmp_path / "vec_normalize.pkl")
    with pytest.raises(PolicyError, match="normalised"):
        oe.as_policy(path)
    best = model.predict(env.normalize_obs(OBSERVATIONS), deterministic=True)[0] + getattr(space, "start", 0)
    for policy in oe.as_policy(model, greedy=True), oe.as_policy(path, greedy=True, vec_normalize=statistics):
        np.testing.assert_allclose(draw(policy), best, atol=1e-5)
    if name in ("PPO", "SAC"):
        policy = oe.as_policy(path, vec_normalize=statistics)
        assert_same_distribution(policy, model.predict(env.normalize_obs(REPEATED))[0])
        if isinstance(space, spaces.Box):
            for each in policy, policy.epsilon_greedy(0.3):
                assert total_probability(each, -1, 2, name == "PPO") == pytest.approx(1, abs=0.01)


def saved_sb3(name, network, env, folder, **options):
    model = getattr(pytest.importorskip("stable_baselines3"), name)(network, env, seed=0, device="cpu", **options)
    model.save(folder / "model.zip")
    return model, folder / "model.zip"


@pytest.mark.parametrize(
    ("network", "space"),
    [
        ("MultiInputPolicy", spaces.Dict({"x": VECTORS, "kind": spaces.Discrete(3)})),
        ("CnnPolicy", spaces.Box(0, 255, (36, 40, 3), np.uint8)),
        ("CnnPolicy", spaces.Box(0, 255, (1, 36, 40), np.uint8)),
        ("MultiInputPolicy", spaces.Dict({"x": VECTORS, "camera": spaces.Box(0, 255, (36, 40, 3), np.uint8)})),
    ],
)
def test_sb3_takes_dicts_and_images(network, space, tmp_path):
    model, path = saved_sb3("A2C", network, env_with(spaces.Box(-9, 9, (2,)), space), tmp_path)
    space.seed(0)
    observations = as_batch([space.sample() for _ in range(5)], space)
    theirs = model.predict(observations, deterministic=True)[0]
    policy = oe.as_policy(path, greedy=True).on(space, model.action_space)
    np.testing.assert_allclose(draw(policy, observations), theirs, rtol=1e-4)


@pytest.mark.parametrize("name", ["PPO", "SAC"])
def test_gsde_needs_a_choice_and_then_draws_fresh_noise(name, tmp_path):
    options = {"use_sde": True, "policy_kwargs": {"net_arch": [8], "log_std_init": -0.5}}
    model, path = saved_sb3(name, "MlpPolicy", env_with(spaces.Box(-1, 2, (1,))), tmp_path, **options)
    with pytest.raises(SettingError, match="gSDE"):
        oe.as_policy(path)
    best = model.predict(OBSERVATIONS, deterministic=True)[0]
    np.testing.assert_allclose(draw(oe.as_policy(path, greedy=True)), best, atol=1e-5)
    model.policy.reset_noise(len(REPEATED))
    assert_same_distribution(oe.as_policy(path, greedy=False), model.predict(REPEATED)[0])


def test_a_dqn_explores_at_its_saved_rate(tmp_path):
    model, path = saved_sb3("DQN", "MlpPolicy", env_with(spaces.Discrete(3)), tmp_path, buffer_size=10)
    model.exploration_rate = 0.3
    model.save(path)
    best = np.eye(3)[model.predict(OBSERVATIONS, deterministic=True)[0]]
    np.testing.assert_allclose(oe.as_policy(path).probs(OBSERVATIONS), 0.7 * best + 0.1)
    np.testing.assert_allclose(oe.as_policy(path, greedy=True).probs(OBSERVATIONS), best)


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_torchscript_needs_consent_and_runs_in_eval_mode(tmp_path):
    module = torch.nn.Sequential(torch.nn.Linear(3, 2), torch.nn.Dropout(0.5))
    torch.jit.script(module).save(path := tmp_path / "net.pt")
    with pytest.raises(PolicyError, match="trust_code"):
        oe.as_policy(path, outputs="logits")
    theirs = module.eval()(torch.tensor(OBSERVATIONS)).softmax(1).detach()
    ours = oe.as_policy(path, outputs="logits", trust_code=True).probs(OBSERVATIONS)
    np.testing.assert_allclose(ours, theirs, atol=1e-6)


def test_torch_scores_need_a_meaning_and_the_module_keeps_its_mode():
    module = torch.nn.Sequential(torch.nn.Linear(1, 2), torch.nn.Dropout(0.9))
    module[0].load_state_dict({"weight": torch.zeros(2, 1), "bias": torch.tensor([1.0, 2.0])})
    data = oe.Dataset.from_arrays(observations=[0] * 40, actions=[0, 1] * 20, rewards=[0, 1] * 20, terminated=[1] * 40)
    with pytest.raises(PolicyError, match="more than one way"):
        oe.as_policy(module).on(data.observation_space, data.action_space).probs([0])
    for epsilon, value in (0, 1), (0.2, 0.9):
        policy = oe.as_policy(module, outputs="q_values", epsilon=epsilon)
        assert oe.evaluate(data, policy, gamma=0.9).value == pytest.approx(value, rel=0.01)
    assert module[1].training


def test_a_torch_distribution_gives_samples_and_densities():
    class Actor(torch.nn.Module):
        def forward(self, observations):
            return torch.distributions.Normal(observations[:, :1], 0.1)

    policy = oe.as_policy(Actor())
    assert draw(policy, REPEATED).std() == pytest.approx(0.1, rel=0.05)
    assert total_probability(policy, -2, 2, has_atoms=False) == pytest.approx(1, abs=0.01)
    np.testing.assert_allclose(draw(oe.as_policy(Actor(), greedy=True)), OBSERVATIONS[:, :1])


def test_sklearn_classes_are_matched_to_the_labels():
    linear_model = pytest.importorskip("sklearn.linear_model")
    model = linear_model.LogisticRegression().fit(OBSERVATIONS, np.where(OBSERVATIONS[:, 0] > 0, "high", "none"))
    both = spaces.Box(-9, 9, (3,)), oe.Labels(["none", "low", "high"])
    probs = oe.as_policy(model, greedy=False).on(*both).probs(OBSERVATIONS)
    np.testing.assert_allclose(probs[:, [2, 0]], model.predict_proba(OBSERVATIONS), atol=1e-6)
    assert (draw(oe.as_policy(model).on(*both)) == model.predict(OBSERVATIONS)).all()


def test_a_torch_module_runs_once_a_call_and_follows_its_training():
    class Actor(torch.nn.Module):
        shift, rows = 0, ()

        def forward(self, observations):
            self.rows += (len(observations),)
            return torch.distributions.Normal(observations[:, :2] + self.shift, torch.tensor([0.1, 0.2]))

    policy = oe.as_policy(actor := Actor()).on(VECTORS, spaces.Box(-99, 99, (2,)))
    for actor.shift in 0, 5:
        noise = policy.weighted_actions(OBSERVATIONS, np.random.default_rng(0), 500).actions - actor.shift
        np.testing.assert_allclose(noise.mean(axis=1), OBSERVATIONS[:, :2], atol=0.04)
        np.testing.assert_allclose(noise.std(axis=1).mean(axis=0), [0.1, 0.2], rtol=0.03)
    assert actor.rows == (1, 40, 40)


def test_a_torch_module_is_read_anew_in_other_spaces():
    policy = oe.as_policy(torch.nn.Softmax(dim=1)).on(VECTORS, spaces.Discrete(3))
    probs = policy.probs(OBSERVATIONS)
    np.testing.assert_allclose(draw(policy.on(VECTORS, spaces.Box(0, 1, (3,)))), probs, atol=1e-6)
