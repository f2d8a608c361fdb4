from dataclasses import dataclass, replace

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import offeval as oe
from benchmarks import improvement_control as control
from offeval.errors import DataError, PolicyError, SettingError
from offeval.estimators import Estimator
from offeval.estimators.holdout import split
from offeval.improvement import LogOracle, policy_iteration
from offeval.improvement.masks import with_masks_in_policy
from offeval.improvement.simulation import SimulatedOracle
from offeval.improvement.table import CautiousTable
from offeval.inference import Finding, Scores
from offeval.problem import Problem, Target
from offeval_envs import RandomMDP

UNIFORM = oe.Policy.uniform()


def one_step(actions, rewards, space, observations=None, **columns):
    observations = np.zeros(len(rewards), int) if observations is None else observations
    ended = np.ones(len(rewards), bool)
    return oe.Dataset.from_arrays(
        observations=observations, actions=actions, rewards=rewards, terminated=ended, action_space=space, **columns
    )


def random_mdp(seed=0):
    return oe.MDP.from_env(RandomMDP(6, 3, branching=2, termination=0.05, seed=seed))


@pytest.mark.parametrize("repeats", [1, 2, 50])
def test_a_forbidden_action_is_not_picked(repeats):
    masks = [[True, False, True]] * 2 * repeats
    data = one_step([0, 2] * repeats, [1, 3] * repeats, spaces.Discrete(3), action_masks=masks)
    assert oe.advantage_oracle(data, UNIFORM, gamma=0.9).v([0]) == pytest.approx(2)
    better = oe.improve(data, UNIFORM, gamma=0.9)
    assert better.policy.probs([0]).tolist() == [[0, 0, 1]]
    assert better.gain.value == pytest.approx(1)


def test_the_best_action_is_taken_only_where_it_is_allowed():
    states, actions = [0, 0, 1, 1, 1], [0, 2, 0, 1, 2]
    masks = [[1, 0, 1]] * 2 + [[1, 1, 1]] * 3
    data = one_step(actions, [1, 3, 1, 9, 3], spaces.Discrete(3), states, action_masks=masks)
    policy = oe.improve(data, UNIFORM, gamma=0.9).policy
    assert policy.probs([0, 1]).tolist() == [[0, 0, 1], [0, 1, 0]]
    assert policy.probs([1], masks=[[1, 0, 1]]).tolist() == [[0, 0, 1]]
    with pytest.raises(PolicyError, match="at least one action"):
        policy.probs([1], masks=[[0, 0, 0]])
    half_way = oe.improve(data, UNIFORM, gamma=0.9, step=0.5, iterations=1).policy
    assert half_way.probs([0]).tolist() == [[0.25, 0, 0.75]]


def test_masks_hold_on_real_valued_states():
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, 600)
    actions = np.where(x > 0, 2 * rng.integers(2, size=600), rng.integers(3, size=600))
    masks = np.column_stack([np.ones(600), x <= 0, np.ones(600)])
    data = one_step(actions, np.array([1, 9, 3])[actions], spaces.Discrete(3), x[:, None], action_masks=masks)
    probs = oe.improve(data, UNIFORM, gamma=0.9, effort="quick").policy.probs(x[:, None])
    assert not probs[x > 0.02, 1].any()
    assert probs[x < -0.3, 1].all()


@pytest.mark.parametrize("space", [spaces.Discrete(2), None])
def test_an_action_that_was_never_logged_is_not_taken_for_a_made_up_zero(space):
    better = oe.improve(one_step([0] * 30, [-1] * 30, space), oe.Policy.from_table([[1, 0]]), gamma=0.9)
    assert better.policy.probs([0]).tolist() == [[1, 0]]
    assert (better.improved, better.gain.value, better.gain.interval) == (False, 0, (0, 0))


def test_a_step_that_gains_nothing_yet_opens_the_way():
    """Stopping pays 1. Going on pays 2, but only if the second step goes on too."""
    moves = np.zeros((2, 2, 2))
    moves[:, :, 1] = 1
    mdp = oe.MDP.from_arrays(moves, [[1, 0], [0, 2]], [1, 0], [[1, 0], [1, 1]])
    better = oe.improve(mdp.sample_log(UNIFORM, 40, 5, 0), oe.Policy.from_table([[1, 0], [1, 0]]), gamma=1)
    assert mdp.value(better.policy, 1) == 2
    assert [step.gain.value for step in better.history] == pytest.approx([0, 1])


@pytest.mark.parametrize("estimator", [None, oe.FQE(oe.Tabular())])
def test_a_well_covered_log_leads_to_the_optimum(estimator):
    mdp = random_mdp()
    better = oe.improve(mdp.sample_log(UNIFORM, 600, 40, 0), UNIFORM, gamma=0.9, estimator=estimator)
    start, best = mdp.value(UNIFORM, 0.9), mdp.value(mdp.optimal_policy(0.9), 0.9)
    gain = mdp.value(better.policy, 0.9) - start
    assert gain > 0.95 * (best - start)
    assert better.gain.interval[0] < gain < better.gain.interval[1]


def test_one_long_episode_is_split_by_row():
    mdp = oe.MDP.from_env(RandomMDP(6, 3, branching=2))
    better = oe.improve(mdp.sample_log(UNIFORM, 1, 3000, 0), UNIFORM, gamma=0.9)
    assert mdp.value(better.policy, 0.9) > 0.97 * mdp.value(mdp.optimal_policy(0.9), 0.9)


def test_noise_is_not_taken_for_a_gain():
    """Every action is worth the same. The rows that chose a step often show a gain; the held-out ones seldom do."""
    results = []
    for seed in range(60):
        rng = np.random.default_rng(seed)
        data = one_step(rng.integers(4, size=600), rng.normal(size=600), spaces.Discrete(4), rng.integers(8, size=600))
        results.append(oe.improve(data, UNIFORM, gamma=0.9))
    assert np.mean([bool(result.history) for result in results]) > 0.5
    assert np.mean([result.improved for result in results]) <= 0.05


@dataclass(frozen=True, eq=False)
class Doubting(Estimator):
    """A sound tabular solve that also reports a model in which better policies lose, or a doubt of its own."""

    has_model: bool

    def fit(self, target):
        fit = oe.MinimaxQ(oe.Tabular()).fit(target)
        if self.has_model:
            return replace(fit, diagnostics={"model_value": -fit.scores.value})
        return replace(fit, findings=(Finding("doubt", "A doubt.", blocks_trust=True),))


@pytest.mark.parametrize(("has_model", "code"), [(True, "model-dissents"), (False, "doubt")])
def test_a_gain_that_the_judge_doubts_is_not_taken(has_model, code):
    data = random_mdp().sample_log(UNIFORM, 200, 40, 0)
    assert oe.improve(data, UNIFORM, gamma=0.9, judge=oe.MinimaxQ(oe.Tabular())).improved
    doubted = oe.improve(data, UNIFORM, gamma=0.9, judge=Doubting(has_model))
    assert doubted.policy.probs([0]) == pytest.approx(np.full((1, 3), 1 / 3))
    assert code in [finding.code for finding in doubted.findings]


def test_a_kernel_solve_does_not_confirm_its_own_choice_on_a_log_with_masks():
    system, start = control.Pendulum(is_discrete=True), control.swing_up(0.1)
    data = control.log_of(system, control.swing_up(0.7), 18, 100, 2, mask=[1, 1, 1])
    options = {"gamma": system.gamma, "effort": "quick", "step": 1.0, "iterations": 1}
    unchecked = oe.improve(data, start, judge=oe.MinimaxQ(oe.Kernel()), **options)
    assert unchecked.gain.interval[0] > 0 > control.value(system, unchecked.policy) - control.value(system, start) + 100
    assert not oe.improve(data, start, **options).improved


def test_a_model_finds_the_loss_that_a_kernel_solve_misses_in_its_own_step():
    system, start = control.Pendulum(is_discrete=True), control.swing_up(0.1)
    problem = Problem(control.log_of(system, control.swing_up(0.7), 18, 100, 2), system.gamma, effort="quick")
    target, before = Target.of(problem, start), control.value(system, start)
    blind, checked = (
        next(policy_iteration(kind(target, oe.MinimaxQ(oe.Kernel())), step=1.0))
        for kind in (LogOracle, SimulatedOracle)
    )
    assert control.value(system, blind[0].policy) < before - 100
    assert checked[1].gain.interval[1] < 0 < blind[1].gain.interval[1]


def test_a_gain_is_not_taken_where_the_other_episodes_and_their_model_show_a_loss(monkeypatch):
    _, start, data = drifting(500)
    options = {"gamma": 0.7, "effort": "quick", "step": 1.0, "iterations": 1}
    true_scores = SimulatedOracle.scores.func
    monkeypatch.setattr(SimulatedOracle, "scores", property(lambda self: Scores(-true_scores(self).value, np.zeros(0))))
    assert not oe.improve(data, start, **options).improved


def drifting(episodes):
    """The actions are pushes of −1, 0 and 1, and the second is forbidden."""
    system, space = control.Drift(1, gamma=0.7), spaces.Discrete(3, start=-1)
    start = oe.Policy.from_probs(lambda seen: np.tile([0.5, 0, 0.5], (len(seen), 1)))
    start = start.on(spaces.Box(-np.inf, np.inf, (1,)), space)
    data = control.log_of(system, start, episodes, 4, 0, mask=[1, 0, 1], action_space=space)
    return system, start, data


def test_a_model_confirms_a_real_gain_on_a_log_with_masks():
    system, start, data = drifting(500)
    better = oe.improve(data, start, gamma=system.gamma, effort="quick")
    assert better.gain.value == pytest.approx(control.value(system, better.policy) - control.value(system, start), 0.25)
    assert better.policy.probs([[-0.8], [0.8]]).tolist() == [[0, 0, 1], [1, 0, 0]]


def test_a_gain_over_many_steps_is_not_taken_where_no_model_can_check_it():
    system, start, data = drifting(190)
    better = oe.improve(data, start, gamma=system.gamma, effort="quick")
    assert not better.improved
    assert "no-model" in [finding.code for finding in better.findings]


def test_the_model_s_policies_obey_the_masks_of_the_nearest_logged_state():
    data = one_step([0, 2], [0, 0], spaces.Discrete(3), [[-1.0], [1.0]], action_masks=[[1, 1, 0], [0, 0, 1]])
    target = with_masks_in_policy(Target.of(Problem(data, 0.9), UNIFORM))
    assert target.actions_at(np.array([[-0.2], [50]]), None, "").weights.tolist() == [[0.5, 0.5, 0], [0, 0, 1]]
    assert target.policy.sample([[3.0]], np.random.default_rng(0)) == 2


def test_no_gain_is_claimed_over_an_action_that_was_never_logged():
    data = one_step([0] * 90 + [2] * 10, [0] * 90 + [1] * 10, spaces.Discrete(3))
    assert oe.improve(data, oe.Policy.from_table([[1, 0, 0]]), gamma=0.9).improved
    assert not oe.improve(data, oe.Policy.from_table([[0, 1, 0]]), gamma=0.9).improved


def test_a_rare_pair_that_led_back_to_itself_does_not_swamp_the_doubt():
    """One start in 400 is a state whose only row loops. It can move the value by 2 / 400 at the most."""
    states = np.r_[np.zeros(399, int), 1]
    rewards = np.r_[np.random.default_rng(0).choice([-1, 1], 399), 0]
    data = oe.Dataset.from_arrays(
        observations=states, actions=0 * states, rewards=rewards, next_observations=states, terminated=1 - states
    )
    doubts = CautiousTable().fit(Target.of(Problem(data, 0.99), UNIFORM)).scores.fitting
    assert np.abs(doubts).max() < 2 / 400


def test_a_loop_that_pays_for_ever_is_no_finite_gain():
    ends = [0, 1] * 20
    data = oe.Dataset.from_arrays(
        observations=[0] * 40, actions=ends, rewards=[1, 0] * 20, next_observations=[0] * 40, terminated=ends
    )
    better = oe.improve(data, UNIFORM, gamma=1)
    assert not better.improved
    assert "never-ends" in [finding.code for finding in better.findings]


def test_the_parts_share_no_episode():
    data = random_mdp().sample_log(UNIFORM, 40, 10, 0)
    choosing, measuring = (part.data for part in split(Problem(data, 0.9), 0.25))
    assert (len(choosing.episodes), len(measuring.episodes)) == (30, 10)
    assert sorted([*choosing.episode_returns(), *measuring.episode_returns()]) == sorted(data.episode_returns())
    assert sorted([*choosing.origin.rows, *measuring.origin.rows]) == list(range(len(data)))


def test_a_subset_keeps_its_own_starts():
    data = one_step([0, 1, 0], [1, 2, 3], spaces.Discrete(2), [5, 6, 7])
    part = data.subset([2, 0])
    assert (part.initial_observations.tolist(), part.rewards.tolist()) == ([5, 7], [1, 3])
    with pytest.raises(DataError, match="from 0 to 2"):
        data.subset([3])


@pytest.fixture(scope="module")
def dosing():
    """The best dose is x / 2, and the starting policy gives none."""
    x, doses = np.random.default_rng(0).uniform(-1, 1, (2, 1200, 1))
    data = one_step(doses, -((doses - x / 2)[:, 0] ** 2), spaces.Box(-5, 5, (1,)), x)
    start = oe.Policy.from_function(np.zeros_like)
    return start, oe.improve(data, start, gamma=0.9, effort="quick")


def test_continuous_actions_improve_within_the_log(dosing):
    _, better = dosing
    x, rng = np.linspace(-0.95, 0.95, 100)[:, None], np.random.default_rng(0)
    assert np.mean((better.policy.sample(x, rng) - x / 2) ** 2) < 0.005
    assert better.gain.value == pytest.approx(1 / 12, rel=0.2)
    assert better.policy.sample([[30.0]], rng) == 0  # far from the log, the starting policy acts


def test_continuous_actions_of_several_columns():
    rng = np.random.default_rng(0)
    x, doses = rng.uniform(-1, 1, (2, 2000, 3))
    data = one_step(doses, -((doses - x / 2) ** 2).sum(axis=1), spaces.Box(-1, 1, (3,)), x)
    policy = oe.improve(data, UNIFORM, gamma=1, effort="quick").policy
    assert np.mean((policy.sample(x, rng) - x / 2) ** 2) < 0.1 * np.mean((doses - x / 2) ** 2)


def test_continuous_actions_stay_within_the_logged_range():
    doses = np.random.default_rng(0).random((200, 1))
    data = one_step(doses, doses[:, 0], spaces.Box(0, 10, (1,)))
    better = oe.improve(data, oe.Policy.from_function(lambda x: np.full((len(x), 1), 0.3)), gamma=0.9)
    assert 0.85 < better.policy.sample([0], np.random.default_rng(0)).item() <= 1


def test_a_mixture_of_continuous_actions_draws_each_part_by_its_share():
    doses = np.random.default_rng(0).random((200, 1))
    data, start = one_step(doses, doses[:, 0], spaces.Box(0, 1, (1,))), oe.Policy.from_function(lambda x: 0.3 + 0 * x)
    better = oe.improve(data, start, gamma=0.9, step=0.5, iterations=2)
    drawn = better.policy.sample(np.zeros(4000, int), np.random.default_rng(0))
    assert np.mean(drawn < 0.5) == pytest.approx(0.25, abs=0.03)


def test_a_saved_result_acts_the_same(dosing, tmp_path):
    start, better = dosing
    better.save(tmp_path / "better.offeval")
    again, x = oe.load_result(tmp_path / "better.offeval", policy=start), np.array([[-0.5], [0.4], [30]])
    assert (again.gain.interval, len(again.history)) == (better.gain.interval, len(better.history))
    assert (again.policy.sample(x, np.random.default_rng(0)) == better.policy.sample(x, np.random.default_rng(0))).all()


def test_the_policy_acts_in_an_env_with_states_that_the_log_lacks():
    """The log's spaces are read off it, so they hold neither the holes nor the goal."""
    env = gymnasium.make("FrozenLake-v1", is_slippery=False)
    log = oe.collect(env, UNIFORM, episodes=600, seed=0)
    ends = np.isin(np.arange(len(log)), log.episodes.last_rows)
    data = oe.Dataset.from_arrays(
        observations=log.observations, actions=log.actions, rewards=log.rewards, terminated=ends
    )
    policy = oe.improve(data, UNIFORM, gamma=0.9).policy
    assert data.observation_space != env.observation_space
    assert oe.monte_carlo(env, policy, 0.9, episodes=2, seed=0).value == pytest.approx(0.9**5)
    assert oe.MDP.from_env(env).table(policy)[15].tolist() == [0.25] * 4


@pytest.mark.parametrize(
    "setting",
    [
        {"step": 2},
        {"step": "big"},
        {"held_out": 0},
        {"held_out": "a"},
        {"iterations": 0},
        {"level": 1},
        {"device": "abacus"},
    ],
)
def test_bad_settings_are_named(setting):
    with pytest.raises(SettingError, match=next(iter(setting))):
        oe.improve(one_step([0, 1], [0, 1], None), UNIFORM, gamma=0.9, **setting)


def test_nested_observations_and_actions_of_several_parts():
    rng, space = np.random.default_rng(0), spaces.MultiDiscrete([2, 3])
    seen, actions = (
        {"x": rng.integers(2, size=200), "y": rng.integers(2, size=200)},
        rng.integers([2, 3], size=(200, 2)),
    )
    data = one_step(actions, (actions[:, 0] == seen["x"]) + actions[:, 1], space, seen)
    policy = oe.improve(data, UNIFORM, gamma=0.9).policy
    assert policy.sample({"x": [0, 1], "y": [0, 0]}, rng).tolist() == [[0, 2], [1, 2]]


def test_loose_tuples_are_split_by_row():
    mdp = random_mdp()
    better = oe.improve(mdp.sample_rows(np.ones(mdp.shape), 20_000, seed=0), UNIFORM, gamma=0.9)
    assert mdp.value(better.policy, 0.9) > 0.97 * mdp.value(mdp.optimal_policy(0.9), 0.9)
