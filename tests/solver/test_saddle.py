"""The closed form against its own optimality conditions, and against plain dense algebra."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from offeval.solver import Constraints, Saddle
from offeval.solver.axes import orthonormal_axes

seeds, sizes = st.integers(0, 10_000), st.integers(1, 8)


def random_problem(seed, rows, columns):
    """A, b, P, g and G."""
    rng = np.random.default_rng(seed)
    roots = [rng.normal(size=(size + 3, size)) for size in (columns, rows)]
    penalty, gram = (root.T @ root for root in roots)
    return rng.normal(size=(rows, columns)), rng.normal(size=rows), penalty, rng.normal(size=columns), gram


@given(seeds, sizes, sizes, st.sampled_from([1e-3, 1.0, 1e3]))
def test_a_point_of_the_path_solves_its_normal_equations(seed, rows, columns, ridge):
    operator, moments, penalty, slope, gram = random_problem(seed, rows, columns)
    saddle, weighted = Saddle.factor(operator, penalty, orthonormal_axes(gram)), np.linalg.solve(gram, operator).T
    inverse = np.linalg.inv(weighted @ operator + ridge * penalty)
    x = saddle.solve(moments, ridge, slope)
    assert x == pytest.approx(inverse @ (weighted @ moments - ridge * slope), rel=1e-7, abs=1e-9)
    assert saddle.adjoint(slope, ridge) == pytest.approx(slope @ inverse @ weighted, rel=1e-7, abs=1e-9)
    assert saddle.degrees_of_freedom(ridge) == pytest.approx(np.trace(inverse @ weighted @ operator))
    y = np.linalg.solve(gram, moments - operator @ x) / ridge
    assert saddle.discriminator(moments, ridge, slope) == pytest.approx(y, rel=1e-6, abs=1e-8)


@given(seeds, sizes, sizes, st.sampled_from([1e-2, 1.0, 1e2]))
def test_neither_player_can_gain_within_a_radius(seed, rows, columns, radius):
    operator, moments, penalty, slope, gram = random_problem(seed, rows, columns)
    saddle = Saddle.factor(operator, penalty, orthonormal_axes(gram))
    ridge = saddle.ridge_for_radius(moments, radius, slope)
    x, y = saddle.solve(moments, ridge, slope), saddle.discriminator(moments, ridge, slope)
    assert penalty @ x + slope == pytest.approx(operator.T @ y, abs=1e-7)
    assert y @ gram @ y <= radius**2 * (1 + 1e-9)
    assert y @ (moments - operator @ x) == pytest.approx(radius * saddle.residual_norm(moments, x), abs=1e-7)


@given(seeds, sizes, sizes)
def test_with_no_regulariser_ties_go_to_the_smallest_coefficients(seed, rows, columns):
    operator, moments, *_ = random_problem(seed, rows, columns)
    x = Saddle.factor(operator, np.zeros((columns, columns)), np.eye(rows)).solve(moments, 0.0)
    assert x == pytest.approx(np.linalg.pinv(operator) @ moments, rel=1e-7, abs=1e-9)


@pytest.mark.parametrize("units", [1e-9, 1e9])
def test_the_units_of_the_moments_do_not_matter(units):
    operator, moments, penalty, _, _ = random_problem(0, 3, 6)
    floor = Constraints(np.eye(6), np.full(6, -0.05))

    def solve(scale, constraints):
        saddle, goal = Saddle.factor(scale * operator, penalty, np.eye(3)), scale * moments
        return saddle.solve(goal, saddle.ridge_for_radius(goal, 0.5 / scale, None, constraints), None, constraints)

    assert solve(1, None).min() < -0.05
    for constraints in (None, floor):
        assert solve(units, constraints) == pytest.approx(solve(1, constraints), abs=1e-9)


def test_a_column_of_rounding_is_no_lever():
    saddle = Saddle.factor(np.array([[1.0, 1e-17]]), np.diag([1.0, 0.0]), np.eye(1))
    assert saddle.solve(np.array([2.0]), 0.0) == pytest.approx([2, 0])


def test_features_that_are_all_zero_give_zero():
    saddle = Saddle.factor(np.zeros((2, 3)), np.zeros((3, 3)), np.eye(2), np.zeros((3, 0)))
    assert saddle.solve(np.ones(2), 0.0).tolist() == [0, 0, 0]


@given(seeds, sizes, sizes)
def test_axes_are_orthonormal_and_span_the_range(seed, rank, size):
    rng = np.random.default_rng(seed)
    root = rng.normal(size=(rank, size)) * 10.0 ** rng.integers(-2, 3, size) * (rng.random(size) < 0.8)
    axes = orthonormal_axes(root.T @ root)
    assert axes.shape == (size, np.linalg.matrix_rank(root))
    np.testing.assert_allclose((root @ axes).T @ (root @ axes), np.eye(axes.shape[1]), atol=1e-7)
    np.testing.assert_allclose(np.linalg.pinv(root) @ root @ axes, axes, atol=1e-7 * np.abs(axes).max(initial=0))
