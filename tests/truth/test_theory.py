import math

import cvxpy
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from offeval import MDP, truth
from offeval.errors import SettingError
from offeval_envs import RandomMDP

GAMMA = 0.8


class Problem:
    """A random problem, with its matrices built densely from the env's table."""

    def __init__(self, seed):
        env, self.rng = RandomMDP(states=3, termination=0.1 * (seed % 2), seed=seed), np.random.default_rng(seed)
        self.mdp, self.policy = MDP.from_env(env), env.target_policy
        self.log, self.nu, self.eta = self.rng.dirichlet(np.full(6, 3), 3).reshape(3, 3, 2)
        self.arguments = (self.mdp, self.policy, self.log, GAMMA)
        self.q, self.w = self.mdp.q(self.policy, GAMMA), self.mdp.w(self.policy, self.log, GAMMA)
        self.starts = env.initial_state_distrib[:, None] * self.policy
        successors, self.rewards = np.zeros((3, 2, 3, 2)), np.zeros((3, 2))
        for state, action in np.ndindex(3, 2):
            for prob, successor, reward, terminated in env.P[state][action]:
                successors[state, action, successor] += prob * (not terminated) * self.policy[successor]
                self.rewards[state, action] += prob * reward
        self.bellman = np.eye(6) - GAMMA * successors.reshape(6, 6)

    def residual(self, q):
        return self.rewards - (self.bellman @ q.ravel()).reshape(3, 2)


problems = st.builds(Problem, st.integers(0, 1000))


def norm(table, distribution):
    return math.sqrt((distribution * table**2).sum())


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize(
    ("penalty", "slope"),
    [(lambda x: x**2 / 2, None), (lambda x: (x - 1) ** 2 / 2 + cvxpy.exp(x / 3), lambda x: x - 1 + np.exp(x / 3) / 3)],
)
def test_optimal_discriminators_are_an_independent_solvers_multipliers(seed, penalty, slope):
    p, x = Problem(seed), cvxpy.Variable(6)
    log = p.log.ravel()

    def multipliers(measure, gap):
        constraint = gap == 0
        cvxpy.Problem(cvxpy.Minimize(measure.ravel() @ penalty(x)), [constraint]).solve(cvxpy.CLARABEL)
        return constraint.dual_value.reshape(3, 2)

    np.testing.assert_allclose(
        truth.optimal_w_discriminator(*p.arguments, p.nu, slope),
        multipliers(p.nu, cvxpy.multiply(log, p.rewards.ravel() - p.bellman @ x)),
        rtol=1e-3,
    )
    np.testing.assert_allclose(
        truth.optimal_q_discriminator(*p.arguments, p.eta, slope),
        multipliers(p.eta, (1 - GAMMA) * p.starts.ravel() - p.bellman.T @ cvxpy.multiply(log, x)),
        rtol=1e-3,
    )


def test_an_exact_prior_needs_no_coverage():
    p = Problem(0)
    arguments = (p.mdp, p.policy, p.log * [1, 0], GAMMA)
    assert np.isinf(truth.optimal_w_discriminator(*arguments)).any()
    assert not truth.optimal_w_discriminator(*arguments, slope=lambda q: q - p.q).any()
    assert truth.coverage(*arguments).target == truth.coverage(*arguments).actions == np.inf
    with pytest.raises(SettingError, match="covers"):
        truth.optimal_q_discriminator(*arguments)


def test_coverage_of_two_states_worked_by_hand():
    # Action 0 stays and action 1 swaps. The target always swaps, so from state 0 its occupancy is 2/3 and 1/3.
    mdp = MDP.from_arrays([[[1, 0], [0, 1]], [[0, 1], [1, 0]]], rewards=0, start=[1, 0])
    log, nu, eta = [[0.4, 0.4], [0.1, 0.1]], [[0, 0.5], [0, 0.5]], np.full((2, 2), 0.25)
    found = truth.coverage(mdp, [[0, 1], [0, 1]], log, 0.5, nu, eta)
    expected = {"target": 10 / 3, "from_nu": 5, "starts": 2, "log": 1.6, "next_states": 2.5, "actions": 2}
    assert vars(found) == pytest.approx(expected)


@given(problems)
def test_coverage_bounds_the_optimal_discriminator(p):
    limit = np.abs(p.q).max() * truth.coverage(*p.arguments, p.nu).from_nu / (1 - GAMMA)
    assert limit / 3 < np.abs(truth.optimal_w_discriminator(*p.arguments, p.nu)).max() <= limit


@given(problems)
def test_errors_of_the_three_returns_stay_within_their_bounds(p):
    q, w = p.q + p.rng.normal(1, 1, (3, 2)), p.w + p.rng.normal(1, 1, (3, 2))
    value, coverage = p.mdp.value(p.policy, GAMMA), truth.coverage(*p.arguments, p.nu, p.eta)
    by_q, by_w = (p.starts * q).sum(), (p.log * w * p.rewards).sum() / (1 - GAMMA)
    by_both = by_q + (p.log * w * p.residual(q)).sum() / (1 - GAMMA)
    assert abs(by_q - value) <= truth.q_return_bound(coverage, norm(q - p.q, p.nu))
    assert abs(by_w - value) <= truth.w_return_bound(coverage, norm(w - p.w, p.eta), GAMMA)
    assert abs(by_both - value) <= truth.doubly_robust_bound(
        coverage, norm(q - p.q, p.log), norm(w - p.w, p.log), GAMMA
    )


def test_return_bounds_are_attained_in_one_looping_state():
    coverage = truth.coverage(MDP.from_arrays([[[1]]], rewards=1, start=[1]), [[1]], [[1]], 0.9)
    assert truth.q_return_bound(coverage, 0.5) == pytest.approx(10.5 - 10)
    assert truth.w_return_bound(coverage, 0.5, 0.9) == pytest.approx(1.5 / 0.1 - 10)


@given(problems)
def test_approximation_error_is_0_for_the_right_classes_and_bounds_the_loss_from_wrong_ones(p):
    best_w = truth.optimal_w_discriminator(*p.arguments, p.nu)
    qs, ws = p.q + p.rng.normal(0, 0.3, (5, 3, 2)), best_w + p.rng.normal(0, 0.3, (5, 3, 2))
    assert truth.approximation_error(*p.arguments, [*qs, p.q], [*ws, best_w], p.nu) == pytest.approx(0, abs=1e-9)
    chosen = min(qs, key=lambda q: max((p.nu * q**2 / 2 + p.log * w * p.residual(q)).sum() for w in ws))
    error, noiseless = truth.approximation_error(*p.arguments, qs, ws, p.nu), truth.Capacity(0, 5)
    assert norm(chosen - p.q, p.nu) <= truth.q_error_bound(noiseless, noiseless, GAMMA, 1, approximation_error=error)


def test_function_bounds_worked_by_hand():
    q_class, w_class = truth.Capacity(2, 5), truth.Capacity(3, 10)
    # These levels make the logarithms 8 for the rows, and 8 − log 10 for the starts.
    level = 1 - 100 * math.exp(-8)
    assert truth.q_error_bound(q_class, w_class, 0.5, 144, level=level) == pytest.approx(math.sqrt(4 * 12 / 3))
    assert truth.q_error_bound(
        q_class, truth.Capacity(3, 10, is_infinite=True), 0.5, 144, level=level, convexity=2, optimization_gap=9
    ) == pytest.approx(math.sqrt((32 + 18) / 2))
    noise = 9 / 3 + math.sqrt(8 - math.log(10))
    assert truth.w_error_bound(w_class, q_class, 0.5, 144, 2, level=2 * level - 1) == pytest.approx(2 * noise**0.5)
    with pytest.raises(SettingError, match="gamma < 1"):
        truth.q_error_bound(q_class, w_class, 1, 144)
