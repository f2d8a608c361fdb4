"""Neural classes under FQE and both minimax problems, on problems with known answers."""

import copy
import subprocess
import sys
from functools import cache

import numpy as np
import pytest
import torch
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

import offeval as oe
from offeval.errors import OffevalError, SettingError
from offeval.functions.neural.descent import Descent
from offeval.functions.neural.horizon import Knots
from offeval.problem import Problem
from tests.estimators.known_problems import Known, loop

KINDS = [oe.FQE, oe.MinimaxQ, oe.MinimaxW]
SMALL = oe.Neural(width=32, steps=600, learning_rate=6e-3)
DAMPS = oe.Policy.from_function(lambda observations: -0.4 * observations)
ALWAYS_0 = oe.Policy.from_table([[1.0, 0.0]])
ALWAYS_1 = oe.Policy.from_function(lambda observations: np.ones(len(observations), int))


def episodes_of(states, actions, rewards, terminated=False, **options):
    """From (episodes, steps) arrays; the states have one more step."""
    is_last = np.tile(np.arange(actions.shape[1]) == actions.shape[1] - 1, len(actions))
    return oe.Dataset.from_arrays(
        observations=np.concatenate(states[:, :-1]),
        actions=np.concatenate(actions),
        rewards=rewards.ravel(),
        next_observations=np.concatenate(states[:, 1:]),
        terminated=is_last & terminated,
        truncated=is_last & (not terminated),
        **options,
    )


@cache
def regulator():
    """s′ = 0.8 s + 0.5 a + noise, at a cost of s². Under DAMPS that is s′ = 0.6 s + noise."""
    rng = np.random.default_rng(0)
    states, actions = rng.uniform(-2, 2, (300, 11, 1)), rng.uniform(-1, 1, (300, 10, 1))
    for step in range(10):
        states[:, step + 1] = 0.8 * states[:, step] + 0.5 * actions[:, step] + rng.normal(0, 0.1, (300, 1))
    return episodes_of(states, actions, -(states[:, :-1] ** 2))


def damped_value(mean_square, gamma, steps=300):
    squares = 0.36 ** np.arange(steps) * mean_square + 0.01 * (1 - 0.36 ** np.arange(steps)) / 0.64
    return -squares @ gamma ** np.arange(steps)


def regulator_value(gamma, steps=300):
    return damped_value((regulator().starts.states ** 2).mean(), gamma, steps)


def regulator_q(observations, actions, gamma=0.8):
    following = (0.8 * observations + 0.5 * actions) ** 2 + 0.01
    return -(observations[:, 0] ** 2) + gamma * damped_value(following, gamma)


def together(data, policy, estimators, **options):
    """In one call, so that they share their training."""
    result = oe.compare(data, {"p": policy}, estimator=dict(enumerate(estimators)), **options)
    return [result["p"], *(each["p"] for each in result.others.values())]


def blocking(estimate):
    return {finding.code for finding in estimate.findings if finding.blocks_trust}


class Quadratic(nn.Module):
    """Spans the regulator's q. Its dropout and its unused weights must do no harm."""

    def __init__(self):
        super().__init__()
        self.mix, self.unused, self.dropout = nn.Linear(2, 8), nn.Linear(3, 3), nn.Dropout(0.5)

    def forward(self, states, actions):
        return self.dropout(self.mix(torch.cat([states, actions], dim=1)) ** 2)


@pytest.fixture
def module():
    with torch.random.fork_rng():
        torch.manual_seed(0)
        return Quadratic()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("gamma", "horizon"), [(0.99, None), (1, None), (0.9, 40)])
def test_a_few_distinct_pairs_get_the_tables_answer_without_training(kind, gamma, horizon):
    known = Known()
    data = known.mdp.sample_log(known.env.behavior_policy, episodes=200, max_steps=20, seed=0)
    methods = [kind(oe.Neural()), oe.MinimaxQ(oe.Tabular())]
    neural, table = together(data, oe.Policy.from_table(known.target), methods, gamma=gamma, horizon=horizon)
    assert neural.value == pytest.approx(table.value, rel=2e-3)
    assert neural.diagnostics["network_backups"] == 0


@pytest.mark.parametrize("kind", KINDS)
def test_a_loop_with_a_rare_large_reward_is_valued_at_its_mean(kind):
    estimate = oe.evaluate(loop([1000.0] + [0.0] * 999), ALWAYS_0, gamma=0.99, estimator=kind(oe.Neural()))
    assert estimate.value == pytest.approx(100, rel=1e-3)


def test_an_action_between_the_logged_ones():
    """One step, whose reward is the action."""
    actions = np.random.default_rng(0).random((60, 1, 1))
    data = episodes_of(np.zeros((60, 2, 1)), actions, actions, terminated=True)
    policy = oe.Policy.from_function(lambda observations: np.full((len(observations), 1), 0.3))
    for estimate in together(data, policy, [kind(oe.Neural()) for kind in KINDS], gamma=0.9):
        assert estimate.value == pytest.approx(0.3, rel=0.01)


def test_a_trained_network_values_a_rare_large_reward_at_its_mean():
    """The median is 0, which is what an absolute or Huber loss would come near."""
    rng = np.random.default_rng(0)
    rewards = 100.0 * (np.arange(4000) % 50 == 0)
    data = episodes_of(rng.normal(size=(4000, 2, 1)), np.ones((4000, 1), int), rewards, terminated=True)
    fqe, minimax = together(data, ALWAYS_1, [oe.FQE(SMALL), oe.MinimaxQ(SMALL)], gamma=0.9)
    assert fqe.value == pytest.approx(2, rel=0.01)
    assert minimax.value == pytest.approx(2, rel=0.01)


def test_continuous_states_and_actions():
    methods = [oe.FQE(SMALL), oe.MinimaxQ(SMALL), oe.MinimaxQ(oe.Kernel(100), discriminators=SMALL)]
    observations = np.linspace(-1.5, 1.5, 7)[:, None]
    for estimate in together(regulator(), DAMPS, methods, gamma=0.8):
        assert estimate.value == pytest.approx(regulator_value(0.8), rel=0.05)
        assert estimate.interval[0] < regulator_value(0.8) < estimate.interval[1]
        assert estimate.trusted
        actions = np.full((7, 1), 0.3)
        assert estimate.q(observations, actions) == pytest.approx(regulator_q(observations, actions), abs=0.25)


@pytest.mark.parametrize("horizon", [3, 40])
def test_a_horizon_without_discount(horizon):
    longer = oe.Neural(width=32, steps=40 * horizon + 400, learning_rate=6e-3)
    for estimate in together(regulator(), DAMPS, [oe.FQE(longer), oe.MinimaxQ(longer)], gamma=1, horizon=horizon):
        assert estimate.value == pytest.approx(regulator_value(1, horizon), rel=0.1)
        assert estimate.q([[1.0]], [[0.0]], step=horizon - 1) == pytest.approx([-1], abs=0.2)


def test_errors_passed_along_an_episode_do_not_pull_toward_the_behaviour():
    """The action is the reward, and episodes end at random: the target is worth 5, and the behaviour 2.5."""
    rng = np.random.default_rng(0)
    observations, actions, ends = rng.normal(size=(20001, 1)), rng.integers(2, size=20000), rng.random(20000) < 0.2
    ends[-1] = True
    data = oe.Dataset.from_arrays(
        observations=observations[:-1],
        actions=actions,
        rewards=actions,
        next_observations=observations[1:],
        terminated=ends,
    )
    for estimate in together(data, ALWAYS_1, [kind(SMALL) for kind in KINDS], gamma=1):
        assert estimate.value == pytest.approx(1 / ends[actions == 1].mean(), rel=0.04)


def test_weights_take_a_shape_that_q_does_not_have():
    """Every reward is 1, so q's network learns nothing. The target takes action 1 just where |s| > 0.5."""
    rng = np.random.default_rng(0)
    states, actions = rng.uniform(-1, 1, (4000, 2, 1)), rng.integers(2, size=(4000, 1))
    data = episodes_of(states, actions, np.ones(4000), terminated=True)
    policy = oe.Policy.from_function(lambda observations: (np.abs(observations[:, 0]) > 0.5).astype(int))
    estimate = oe.evaluate(data, policy, gamma=1, estimator=oe.MinimaxW(SMALL))
    assert estimate.value == pytest.approx(1, rel=0.01)
    assert estimate.w([[-0.8], [0.0], [0.8]] * 2, [0, 0, 0, 1, 1, 1]) == pytest.approx([0, 2, 0, 2, 0, 2], abs=0.4)


def test_a_network_learns_only_what_the_prior_lacks():
    brief = oe.Neural(width=32, steps=4)
    methods = [oe.MinimaxQ(brief, prior=regulator_q), oe.FQE(brief, prior=regulator_q), oe.FQE(brief)]
    *helped, alone = together(regulator(), DAMPS, methods, gamma=0.8)
    assert [estimate.value for estimate in helped] == pytest.approx([regulator_value(0.8)] * 2, rel=0.02)
    assert alone.value != pytest.approx(regulator_value(0.8), rel=0.2)


def test_a_network_that_has_not_converged_is_not_trusted():
    methods = [oe.FQE(oe.Neural(), backups=2), oe.MinimaxQ(oe.Neural(steps=8))]
    for estimate in together(regulator(), DAMPS, methods, gamma=0.95):
        assert estimate.diagnostics["network_backups"] == 2
        assert "not-converged" in blocking(estimate)


def test_learning_rows_by_heart_widens_the_interval():
    rng = np.random.default_rng(0)
    rewards = rng.normal(size=200)
    data = episodes_of(rng.normal(size=(200, 2, 10)), np.ones((200, 1), int), rewards, terminated=True)
    estimate = oe.evaluate(data, ALWAYS_1, gamma=0.9, estimator=oe.FQE(SMALL))
    assert estimate.diagnostics["optimism"] > 2
    assert 0.8 < estimate.scores.standard_error / (rewards.std() / 200**0.5) < 2


def test_a_users_module_is_used_and_left_unchanged(module):
    before = copy.deepcopy(module.state_dict())
    functions = oe.Neural(module, steps=400, learning_rate=0.02)
    for estimate in together(regulator(), DAMPS, [oe.FQE(functions), oe.MinimaxQ(functions)], gamma=0.8):
        assert estimate.value == pytest.approx(regulator_value(0.8), rel=0.03)
        # Only a quadratic is right so far from the log.
        far = np.array([[8.0]]), np.array([[0.0]])
        assert estimate.q(*far) == pytest.approx(regulator_q(*far), rel=0.1)
    assert module.training
    assert all(torch.equal(before[name], tensor) for name, tensor in module.state_dict().items())
    assert all(parameter.grad is None for parameter in module.parameters())


@pytest.mark.parametrize("shape", [(12, 10), (3, 12, 10), (12, 10, 3)])
def test_images_get_convolutions(shape):
    """Action 1 pays 1 if the noisy image is bright in its first rows, and action 0 if it is not."""
    rng = np.random.default_rng(0)
    is_bright, actions = rng.random(600) < 0.3, rng.integers(2, size=(600, 1))
    images = rng.integers(100, size=(600, 2, *shape), dtype=np.uint8)
    np.moveaxis(images, shape.index(12) + 2, 1)[is_bright, :4] += 150
    space = spaces.Box(0, 255, shape, np.uint8)
    data = episodes_of(images, actions, 1.0 * (actions[:, 0] == is_bright), terminated=True, observation_space=space)
    estimate = oe.evaluate(data, ALWAYS_1, gamma=0.9, estimator=oe.FQE(oe.Neural(width=16, steps=300)))
    assert estimate.value == pytest.approx(is_bright.mean(), abs=0.05)
    assert estimate.q(images[:20, 1], np.zeros(20, int)) == pytest.approx(1.0 * ~is_bright[:20], abs=0.25)
    assert estimate.q_function.function.features.networks[0].weights[0].shape == (16, 3 if len(shape) == 3 else 1, 3, 3)


def test_the_seed_decides_and_nothing_global_is_touched():
    state, estimator = torch.get_rng_state(), oe.MinimaxW(oe.Neural(width=16, steps=20))
    with torch.no_grad():
        values = [oe.evaluate(regulator(), DAMPS, gamma=0.8, estimator=estimator, seed=s).value for s in (0, 0, 1)]
    assert values[0] == values[1] != values[2]
    assert torch.equal(torch.get_rng_state(), state)


def test_results_are_saved_as_arrays_and_a_users_module_is_asked_for_again(module, tmp_path):
    pairs = np.array([[0.5], [-1.0]]), np.array([[0.1], [0.2]])
    for name, given_again in (("default", {}), ("own", {"module": module})):
        estimator = oe.MinimaxQ(oe.Neural(**given_again, steps=20))
        result = oe.compare(regulator(), {"p": DAMPS}, gamma=0.8, estimator=estimator)
        result.save(tmp_path / name)
        assert (oe.load_result(tmp_path / name, **given_again)["p"].q(*pairs) == result["p"].q(*pairs)).all()
    with pytest.raises(OffevalError, match="module="):
        oe.load_result(tmp_path / "own")["p"].q(*pairs)


def test_torch_is_imported_only_when_a_network_is_fitted():
    code = "import sys, offeval as oe; oe.FQE(oe.Neural()); assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"width": 0}, "width must be"),
        ({"steps": 2.5}, "steps must be"),
        ({"learning_rate": -1}, "learning_rate must be"),
        ({"module": nn.Linear}, "must be a torch.nn.Module"),
        ({"module": nn.Identity()}, r"called as module\(states, actions\)"),
        ({"module": nn.LazyLinear(3)}, "lazy layers"),
        ({"device": "abacus"}, "cannot be used here"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(SettingError, match=message):
        oe.evaluate(regulator(), DAMPS, gamma=0.8, estimator=oe.FQE(oe.Neural(**settings)))


@given(horizon=st.integers(1, 300), gamma=st.sampled_from([0, 0.5, 0.99, 1]))
def test_knots_carry_a_steady_reward_through_any_horizon(horizon, gamma):
    knots = Knots.of(Problem(loop([1.0] * 3), gamma, horizon))
    assert knots.reach @ knots.to_steps == pytest.approx((gamma ** np.arange(horizon)).cumsum()[::-1], rel=1e-3)
    assert 1 + gamma * knots.reach @ knots.later == pytest.approx(knots.reach, rel=1e-3)


def test_the_optimiser_beats_adam_on_a_badly_conditioned_regression():
    rng = np.random.default_rng(0)
    mixing = np.logspace(0, -2, 8)[:, None] * np.linalg.qr(rng.normal(size=(8, 8)))[0]
    sources = rng.normal(size=(2000, 8))
    inputs, wanted = (torch.tensor(array).float() for array in (sources @ mixing, sources.sum(axis=1) / 100))
    ours, theirs = layers = [nn.utils.skip_init(nn.Linear, 8, 1, bias=False) for _ in range(2)]
    for layer in layers:
        nn.init.zeros_(layer.weight)
    rotated, adam = Descent([ours], "cpu"), torch.optim.Adam(theirs.parameters())

    def loss(layer, rows=slice(None)):
        return ((layer(inputs[rows])[:, 0] - wanted[rows]) ** 2).mean()

    for step in range(1000):
        rows, adam.param_groups[0]["lr"] = rng.integers(2000, size=32), 0.02 * (1 - step / 1000)
        rotated.step(loss(ours, rows), adam.param_groups[0]["lr"])
        adam.zero_grad()
        loss(theirs, rows).backward()
        adam.step()
    assert loss(ours) < 0.1 * loss(theirs)
