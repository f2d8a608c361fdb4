"""The closed forms against an independent solver, which is given the problem as tables."""

import cvxpy as cp
import numpy as np
import pytest

import offeval as oe
from tests.estimators.known_problems import Known

SHAPES = {"underdetermined": (7, 3), "square": (5, 5), "overdetermined": (3, 7)}
"""Features and discriminators."""
PRECISE = {"solver": cp.SCS, "eps": 1e-11, "max_iters": 200_000}


class Case:
    """One problem with random features, measure and prior, for both solvers."""

    def __init__(self, seed, role, shape, has_prior=False):
        self.known, self.role = Known(seed), role
        known, (features, discriminators) = self.known, SHAPES[shape]
        self.features, self.discriminators = (
            known.random_features(features, 1),
            known.random_features(discriminators, 2),
        )
        self.features[:, 0] = 1
        self.nu = known.random_distribution(3)
        self.prior = known.random_features(1, 4)[:, 0] * has_prior
        self.x = cp.Variable(features)

    @property
    def offset(self):
        return self.features @ self.x

    @property
    def function(self):
        return self.prior + self.offset

    def moments(self, ball="log"):
        """The best discriminator of norm 1 gains the norm of this vector."""
        known, psi = self.known, self.discriminators
        if self.role == "q":
            gaps = known.log.ravel() * known.rewards - known.flow @ self.function
        else:
            gaps = (1 - known.gamma) * known.starts - known.flow.T @ self.function
        gram = psi.T @ (known.log.reshape(-1, 1) * psi) if ball == "log" else np.eye(psi.shape[1])
        return np.linalg.solve(np.linalg.cholesky(gram), psi.T) @ gaps

    @property
    def quadratic(self):
        return self.nu @ cp.square(self.offset) / 2

    def theirs(self, objective, constraints=(), bound=None, ball="log"):
        if bound is None:
            constraints = [*constraints, self.moments() == 0]
        else:
            objective = objective + bound * cp.norm(self.moments(ball))
        problem = cp.Problem(cp.Minimize(objective), list(constraints))
        problem.solve(**PRECISE)
        assert problem.status == cp.OPTIMAL
        return self.function.value

    def ours(self, **options):
        known, kind = self.known, oe.MinimaxQ if self.role == "q" else oe.MinimaxW
        classes = known.linear(self.features), known.linear(self.discriminators)
        estimator = kind(*classes, known.measure(self.nu), self.prior.reshape(known.mdp.shape), **options)
        return known.fitted_q(estimator) if self.role == "q" else known.fitted_w(estimator)


def assert_close(ours, theirs):
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-6)


pytestmark = pytest.mark.parametrize("seed", range(3))
both_problems = pytest.mark.parametrize("role", ["q", "w"])


@both_problems
@pytest.mark.parametrize("has_prior", [False, True])
@pytest.mark.parametrize("shape", ["underdetermined", "square"])
def test_unbounded_discriminators(seed, role, shape, has_prior):
    case = Case(seed, role, shape, has_prior)
    assert_close(case.ours(), case.theirs(case.quadratic))


@both_problems
def test_moments_that_cannot_be_met_are_met_as_nearly_as_can_be(seed, role):
    case = Case(seed, role, "overdetermined", has_prior=True)
    assert_close(case.ours(), case.theirs(0, bound=1))
    assert_close(case.ours(bound=1e9), case.ours())


@both_problems
@pytest.mark.parametrize(("bound", "ball"), [(0.3, "log"), (0.3, "class"), (5, "log"), (300, "class")])
@pytest.mark.parametrize("shape", SHAPES)
def test_bounded_discriminators(seed, role, shape, bound, ball):
    case = Case(seed, role, shape, has_prior=True)
    assert_close(case.ours(bound=bound, ball=ball), case.theirs(case.quadratic, bound=bound, ball=ball))


@both_problems
def test_a_penalty_on_the_norm_of_the_class(seed, role):
    case = Case(seed, role, "underdetermined", has_prior=True)
    assert_close(case.ours(penalty=0.7), case.theirs(case.quadratic + 0.7 * cp.sum_squares(case.x) / 2))


@both_problems
@pytest.mark.parametrize(("shape", "bound"), [("underdetermined", None), ("underdetermined", 1), ("overdetermined", 3)])
def test_a_regulariser_that_is_not_quadratic_and_depends_on_the_pair(seed, role, shape, bound):
    case = Case(seed, role, shape, has_prior=True)
    scales = 1 + np.arange(12.0).reshape(6, 2) / 4
    regulariser = oe.Regulariser(
        value=lambda x, s, a: x**2 / 2 + scales[s, a] * np.exp(x / 2),
        slope=lambda x, s, a: x + scales[s, a] * np.exp(x / 2) / 2,
        curvature=lambda x, s, a: 1 + scales[s, a] * np.exp(x / 2) / 4,
    )
    ours = case.ours(regulariser=regulariser, bound=bound)
    assert_close(ours, case.theirs(case.quadratic + (case.nu * scales.ravel()) @ cp.exp(case.offset / 2), bound=bound))
    assert np.abs(ours - case.ours(bound=bound)).max() > 0.01


@pytest.mark.parametrize(("shape", "bound"), [("underdetermined", None), ("underdetermined", 1), ("overdetermined", 3)])
@pytest.mark.parametrize(
    "options",
    [["nonnegative"], ["fix_mass"], ["reward_term"], ["nonnegative", "fix_mass", "reward_term"]],
    ids="+".join,
)
def test_options_of_the_weight_problem(seed, shape, bound, options):
    case = Case(seed, "w", shape, has_prior=True)
    known = case.known
    # The class must hold weights that meet the constraints: the true ones, or a constant.
    case.features[:, 1] = (known.w if bound is None else 0) - case.prior
    constraints = {
        "nonnegative": case.function >= 0,
        "fix_mass": known.flow.sum(axis=1) @ case.function == 1 - known.gamma,
    }
    rewards = ("reward_term" in options) * known.log.ravel() * known.rewards @ case.function
    theirs = case.theirs(
        case.quadratic - rewards, [constraints[name] for name in constraints if name in options], bound
    )
    assert_close(case.ours(bound=bound, **dict.fromkeys(options, True)), theirs)
