import numpy as np
import pytest
from scipy import sparse

from offeval.solver import SquareSystem
from offeval.solver.square import LARGEST_DIRECT


@pytest.mark.parametrize("is_ring", [False, True], ids=["mixes fast", "mixes slowly"])
@pytest.mark.parametrize("size", [30, LARGEST_DIRECT + 1])
def test_both_directions_recover_a_planted_solution(size, is_ring):
    rng, rows = np.random.default_rng(0), np.arange(size).repeat(3)
    successors = (rows + 1) % size if is_ring else rng.integers(size, size=len(rows))
    transitions = sparse.csr_array((np.full(len(rows), 1 / 3), (rows, successors)), (size, size))
    shares, planted = rng.uniform(1, 100, size), rng.normal(size=size)
    operator = sparse.diags_array(shares) @ (sparse.eye_array(size) - 0.999 * transitions)
    system = SquareSystem.factor(operator, shares)
    assert system.solve(operator @ planted) == pytest.approx(planted, abs=1e-7)
    assert system.adjoint(operator.T @ planted) == pytest.approx(planted, abs=1e-7)


def test_an_unknown_that_no_row_holds_stays_at_zero():
    system = SquareSystem.factor(sparse.csr_array([[0.5, -0.25], [0, 0]]), np.array([1.0, 0.0]))
    assert system.solve(np.array([1.0, 0.0])) == pytest.approx([2, 0])
    assert system.adjoint(np.array([1.0, 1.0])) == pytest.approx([2, 0])
