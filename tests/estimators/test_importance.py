import itertools
from dataclasses import replace

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import offeval as oe
from offeval.data import Episode, Episodes
from offeval.data.rows import EpisodeIndex
from offeval.errors import PolicyError, SettingError, SolveError
from offeval.estimators.importance.weights import Weights
from offeval_envs import RandomMDP

IS = oe.ImportanceSampling
FORMS = [{"per_decision": a, "self_normalised": b} for a, b in itertools.product([True, False], repeat=2)]
ENV = RandomMDP(states=4, termination=0.3)
MDP = oe.MDP.from_env(ENV)
BEHAVIOR = (ENV.behavior_policy + 0.5) / 2
TABLE = (BEHAVIOR + ENV.target_policy) / 2
TARGET = oe.Policy.from_table(TABLE)


def log_of(episodes, **options):
    listed = Episodes.from_list(episodes, action_space=spaces.Discrete(2))
    return oe.Dataset.from_episodes(listed, **options)


def one_step(observations, actions, rewards, **options):
    return oe.Dataset.from_arrays(
        observations=observations, actions=actions, rewards=rewards, terminated=np.ones(len(rewards), bool), **options
    )


def codes(estimate, blocking=False):
    return {finding.code for finding in estimate.findings if finding.blocks_trust or not blocking}


def padded_estimate(ratios, rewards, shares, per_decision, self_normalised):
    """The textbook formula, on episodes that are padded to one length with ratio 1 and reward 0."""
    longest = max(map(len, ratios))
    weights = np.array([np.pad(row, (0, longest - len(row)), constant_values=1) for row in ratios]).cumprod(axis=1)
    weights = shares[:, None] * (weights if per_decision else weights[:, -1:])
    paid = np.array([np.pad(row, (0, longest - len(row))) for row in rewards])
    return (weights / (weights.sum(axis=0) if self_normalised else shares.sum()) * paid).sum()


@pytest.mark.parametrize("form", FORMS)
@given(st.lists(st.integers(1, 9), min_size=2, max_size=6), st.integers(0, 99))
def test_value_and_influence_are_the_textbook_formula_and_its_derivative(form, lengths, seed):
    rng = np.random.default_rng(seed)
    ratios, rewards = ([rng.uniform(low, 2, length) for length in lengths] for low in (0.2, -2))
    shares = rng.dirichlet(np.full(len(lengths), 5))
    index = EpisodeIndex(np.array(lengths), *np.ones((2, len(lengths)), bool))
    returns = Weights.of(np.log(np.concatenate(ratios)), index, shares, *form.values()).returns(np.concatenate(rewards))
    value = padded_estimate(ratios, rewards, shares, **form)
    nudged = [padded_estimate(ratios, rewards, shares + 1e-7 * nudge, **form) for nudge in np.eye(len(lengths))]
    assert shares @ returns == pytest.approx(value)
    assert returns - value == pytest.approx((np.array(nudged) - value) / 1e-7, rel=1e-3, abs=1e-3)


def test_a_ratio_of_two_for_2000_steps_neither_overflows_nor_is_trusted():
    def episode(prob, paid):
        rewards = np.r_[np.zeros(1999), paid]
        return Episode(np.zeros(2001, int), np.zeros(2000, int), rewards, True, np.full(2000, prob))

    data, always = log_of([episode(0.5, 1), episode(1, 0)]), oe.Policy.from_table([[1, 0]])
    for per_decision in (True, False):
        with np.errstate(over="raise", invalid="raise"):
            estimate = oe.evaluate(data, always, gamma=1, estimator=IS(per_decision=per_decision))
        assert (estimate.value, estimate.diagnostics["effective_episodes"]) == pytest.approx((1, 1), abs=0.01)
        assert "few-effective-episodes" in codes(estimate, blocking=True)
        assert estimate.interval[0] <= 0
    with pytest.raises(SolveError, match="1e602"):
        oe.evaluate(data, always, gamma=1, estimator=IS(self_normalised=False))


@pytest.mark.parametrize("options", [*FORMS, {"q": oe.MinimaxQ(oe.Tabular())}, {"q": 1.0}], ids=str)
def test_intervals_cover_the_truth_and_are_no_wider_than_the_errors(options):
    logs = [MDP.sample_log(BEHAVIOR, episodes=300, max_steps=60, seed=seed) for seed in range(60)]
    estimates = [oe.evaluate(data, TARGET, gamma=0.9, estimator=IS(**options)) for data in logs]
    errors = np.array([estimate.value for estimate in estimates]) - MDP.value(TABLE, 0.9)
    standard = errors / [estimate.scores.standard_error for estimate in estimates]
    assert abs(standard.mean()) < 0.45
    assert 0.75 < standard.std() < 1.3
    assert all(estimate.trusted for estimate in estimates)


def test_intervals_allow_for_heavy_episodes_that_the_log_lacks():
    """The lake pays at the end of a long walk, which the behaviour seldom finishes."""
    lake = oe.MDP.from_env(gymnasium.make("FrozenLake-v1"))
    target, behavior = ((1 - share) * lake.optimal_policy(0.99) + share / 4 for share in (0.2, 0.5))
    logs = [lake.sample_log(behavior, episodes=1000, max_steps=300, seed=seed) for seed in range(50)]
    scores = [oe.evaluate(log, oe.Policy.from_table(target), gamma=0.99, estimator=IS()).scores for log in logs]

    def coverage(all_scores):
        lows, highs = np.transpose([each.interval(0.95) for each in all_scores]) - lake.value(target, 0.99)
        return np.mean((lows <= 0) & (highs >= 0))

    assert coverage(scores) >= 0.9
    assert coverage(replace(each, doubt=(0, 0)) for each in scores) < 0.85


def test_an_exact_q_leaves_no_error_where_transitions_are_certain():
    env = RandomMDP(states=5, branching=1)
    mdp, policy = oe.MDP.from_env(env), oe.Policy.from_table(env.target_policy)
    data, q = mdp.sample_log(env.behavior_policy, 50, max_steps=6, seed=0), mdp.q(env.target_policy, 0.9)
    exact = (q * env.target_policy).sum(axis=1)[data.initial_observations].mean()
    for form in FORMS:
        assert oe.evaluate(data, policy, gamma=0.9, estimator=IS(q=q, **form)).value == pytest.approx(exact)
    assert oe.evaluate(data, policy, gamma=0.9, estimator=IS(q=q + 1, self_normalised=False)).value != pytest.approx(
        exact
    )


def test_the_logging_policy_differs_from_itself_by_nothing():
    data = MDP.sample_log(BEHAVIOR, episodes=100, max_steps=200, seed=0)
    policies = {"same": oe.Policy.from_table(BEHAVIOR), "near": oe.Policy.from_table(0.9 * BEHAVIOR + 0.1 * TABLE)}
    result = oe.compare(data, policies, gamma=0.9, estimator=IS())
    assert result.difference("same").interval == pytest.approx((0, 0), abs=1e-9)
    assert 0 < np.ptp(result.difference("near").interval) < np.ptp(result["near"].interval) / 4


class TestCutEpisodes:
    DATA = log_of([Episode([0] * 4, [0] * 3, [1] * 3, False, [1] * 3)] * 40)
    STAY = oe.Policy.from_table([[1, 0]])

    def test_the_tail_is_completed_and_named(self):
        estimate = oe.evaluate(self.DATA, self.STAY, gamma=0.9, estimator=IS())
        assert (estimate.value, estimate.diagnostics["tail_share"]) == pytest.approx((10, 0.729))
        assert estimate.trusted
        assert "completed-tail" in codes(estimate)

    def test_a_dropped_tail_blocks_trust_and_widens_the_interval(self):
        estimate = oe.evaluate(self.DATA, self.STAY, gamma=0.9, estimator=IS(tail=None))
        assert (estimate.value, estimate.interval[1]) == pytest.approx((2.71, 10))
        assert "dropped-tail" in codes(estimate, blocking=True)

    @pytest.mark.parametrize(("horizon", "value"), [(2, 1.9), (3, 2.71), (5, 4.0951)])
    def test_only_steps_within_the_horizon_make_a_tail(self, horizon, value):
        estimate = oe.evaluate(self.DATA, self.STAY, gamma=0.9, horizon=horizon, estimator=IS())
        assert estimate.value == pytest.approx(value)
        assert ("completed-tail" in codes(estimate)) == (horizon > 3)

    def test_missing_final_observations_do_not_make_endings_look_common(self):
        counts = {(1, True): 100, (2, True): 90, (3, True): 81, (3, False): 729}
        kinds = [[Episode([0] * n, [0] * n, [1] * n, ends, [1] * n)] * count for (n, ends), count in counts.items()]
        data = log_of(itertools.chain(*kinds))
        assert oe.evaluate(data, self.STAY, gamma=0.9, estimator=IS()).value == pytest.approx(1 / 0.19)
        assert oe.evaluate(data, self.STAY, gamma=0.9, horizon=3, estimator=IS()).value == pytest.approx(2.4661)

    @pytest.mark.parametrize("per_decision", [True, False])
    def test_steps_that_no_episode_reaches_with_any_weight_are_a_tail_too(self, per_decision):
        loop = oe.MDP.from_arrays(np.ones((1, 2, 1)), [[1, 0]], [1])
        data = loop.sample_log([[0.5, 0.5]], episodes=50, max_steps=200, seed=0)
        estimate = oe.evaluate(data, self.STAY, gamma=0.9, estimator=IS(per_decision=per_decision))
        assert estimate.value == pytest.approx(10)
        assert not estimate.trusted

    def test_the_interval_counts_the_error_of_the_tail(self):
        env = RandomMDP(states=4)
        mdp, policy = oe.MDP.from_env(env), oe.Policy.from_table(env.behavior_policy)
        logs = [mdp.sample_log(env.behavior_policy, episodes=200, max_steps=3, seed=seed) for seed in range(60)]
        estimates = [oe.evaluate(data, policy, gamma=0.95, estimator=IS()) for data in logs]
        standard = [(each.value - mdp.value(policy, 0.95)) / each.scores.standard_error for each in estimates]
        assert 0.7 < np.sqrt(np.mean(np.square(standard))) < 1.3


class TestStarts:
    def test_episodes_are_reweighted_to_the_given_starts(self):
        episodes = [Episode([state], [0], [paid], True, [1]) for state, paid in [(0, 1), (0, 3), (1, 10), (2, 99)]]
        policy = oe.Policy.from_probs(lambda states: np.tile([1.0, 0], (len(states), 1)))
        estimate = oe.evaluate(log_of(episodes, initial_observations=[0, 1, 1, 1]), policy, gamma=0.9, estimator=IS())
        assert estimate.value == pytest.approx(8)
        assert "unused-episodes" in codes(estimate)
        with pytest.raises(SettingError, match="for 50% of the given initial_observations"):
            oe.evaluate(log_of(episodes, initial_observations=[0, 7]), policy, gamma=0.9, estimator=IS())

    def test_an_episode_that_was_joined_midway_is_left_out(self):
        episodes = [Episode([0], [0], [1], True, [1]), Episode([0], [0], [5], True, [1], is_from_start=False)]
        assert oe.evaluate(log_of(episodes), TestCutEpisodes.STAY, gamma=0.9, estimator=IS()).value == 1

    def test_loose_tuples_serve_for_one_step_only(self):
        data, estimator = MDP.exact_log(BEHAVIOR / 4), IS(behavior=oe.Policy.from_table(BEHAVIOR))
        for options in ({"gamma": 0.9, "horizon": 1}, {"gamma": 0}):
            estimate = oe.evaluate(data, TARGET, estimator=estimator, **options)
            assert estimate.value == pytest.approx(MDP.value(TABLE, 0))
        with pytest.raises(SettingError, match=r"whole episodes.*MinimaxQ"):
            oe.evaluate(data, TARGET, gamma=0.9, estimator=estimator)


class TestProbabilities:
    DATA = MDP.sample_log(BEHAVIOR, episodes=2000, max_steps=60, seed=0)
    RNG = np.random.default_rng(0)
    STATES = RNG.uniform(-1, 1, (3000, 1))
    TAKEN = RNG.normal(STATES, 1)
    GAUSSIAN = oe.Policy.from_sampler(
        lambda states, rng: rng.normal(states + 0.5, 0.7),
        lambda states, actions: stats.norm.logpdf(actions, states + 0.5, 0.7),
    )

    def continuous(self, densities):
        return one_step(self.STATES, self.TAKEN, (self.TAKEN - self.STATES)[:, 0], action_probs=densities)

    def test_the_three_sources_agree(self):
        sources = ["logged", oe.Policy.from_table(BEHAVIOR), "estimated"]
        result = oe.compare(self.DATA, {"new": TARGET}, gamma=0.9, estimator=[IS(behavior=each) for each in sources])
        given, estimated = (answers["new"] for answers in result.others.values())
        assert given.value == pytest.approx(result["new"].value)
        assert estimated.value == pytest.approx(MDP.value(TABLE, 0.9), abs=3 * given.scores.standard_error)
        assert codes(estimated) - codes(given) == {"estimated-behavior"}

    def test_without_them_the_error_names_the_estimators_that_need_none(self):
        with pytest.raises(oe.DataError, match=r"action_prob.*estimated.*default estimator, MinimaxQ.*FQE"):
            oe.evaluate(self.continuous(None), self.GAUSSIAN, gamma=0.9, estimator=IS())

    def test_a_behaviour_that_cannot_have_made_the_log_is_refused(self):
        with pytest.raises(oe.DataError, match="row 1: the given behaviour could not"):
            oe.evaluate(one_step([0, 0], [0, 1], [0, 0]), TARGET, gamma=1, estimator=IS(behavior=TestCutEpisodes.STAY))
        with pytest.raises(SettingError, match="behavior must be"):
            IS(behavior="guessed")

    def test_densities_serve_for_continuous_actions_and_wrong_ones_are_noticed(self):
        densities = stats.norm.pdf(self.TAKEN - self.STATES)[:, 0]
        right, wrong = (
            oe.evaluate(self.continuous(each), self.GAUSSIAN, gamma=0.9, estimator=IS())
            for each in (densities, densities**0.3)
        )
        assert right.value == pytest.approx(0.5, abs=0.03)
        assert right.trusted
        assert "mean-weight" in codes(wrong, blocking=True)

    def test_a_deterministic_continuous_target_has_no_density(self):
        with pytest.raises(PolicyError, match=r"one exact continuous action.*default estimator"):
            oe.evaluate(self.continuous(np.ones(3000)), oe.Policy.from_function(np.sin), gamma=0.9, estimator=IS())

    def test_a_discrete_sampler_is_asked_for_many_draws(self):
        sampler = oe.Policy.from_sampler(lambda states, rng: 1 * (rng.random(len(states)) < TABLE[states, 1]))
        sampled, exact = (oe.evaluate(self.DATA, each, gamma=0.9, estimator=IS()) for each in (sampler, TARGET))
        assert sampled.value == pytest.approx(exact.value, abs=exact.scores.standard_error)
        assert "sampled-target" in codes(sampled)

    @pytest.mark.parametrize("behavior", ["logged", oe.Policy.uniform(), "estimated"], ids=str)
    def test_masks_share_a_forbidden_actions_probability_among_the_rest(self, behavior):
        actions = np.tile([0, 2], 500)
        logged = {"action_probs": np.full(1000, 0.5), "action_masks": np.tile([1, 0, 1], (1000, 1))}
        data = one_step(actions * 0, actions, actions + 1, action_space=spaces.Discrete(3), **logged)
        estimator = IS(self_normalised=False, behavior=behavior)
        estimate = oe.evaluate(data, oe.Policy.from_table([[0.1, 0.6, 0.3]]), gamma=1, estimator=estimator)
        assert estimate.value == pytest.approx(2.5, rel=0.01)


@pytest.mark.parametrize("setting", [{"per_decision": "no"}, {"q": True}, {"tail": False}, {"behavior": None}])
def test_a_switch_is_not_taken_for_a_value_nor_a_value_for_a_switch(setting):
    with pytest.raises(SettingError, match=f"{next(iter(setting))} must be"):
        oe.ImportanceSampling(**setting)
