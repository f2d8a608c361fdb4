"""The tabular case of the saddle: one constraint for each unknown, so that it is a sparse linear system."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from offeval.arrays import Floats
from offeval.errors import SolveError

LARGEST_DIRECT = 2000
"""Beyond this many unknowns a factorisation can fill in, so iteration is tried first."""
TOLERANCE = 1e-11
LEAK = 1e-13
"""Keeps the system solvable where, at γ = 1, some pairs never lead to an ending."""


@dataclass(frozen=True, eq=False)
class SquareSystem:
    """Ax = b, where unknowns that no row of the log holds stay at 0."""

    scaled: Any
    """A with each row divided by its share of the log: I − γP, with P the log's own transition matrix."""
    inverse_shares: Floats

    @staticmethod
    def factor(operator: Any, shares: Floats) -> "SquareSystem":
        inverse = np.divide(1, shares, out=np.zeros(len(shares)), where=shares > 0)
        scaled = sparse.diags_array(inverse) @ operator + sparse.diags_array(np.where(shares > 0, LEAK, 1.0))
        return SquareSystem(sparse.csr_array(scaled), inverse)

    def solve(self, moments: Floats) -> Floats:
        return self._solve(self.inverse_shares * moments, "N")

    def adjoint(self, functional: Floats) -> Floats:
        """The solution of the transposed system."""
        return self.inverse_shares * self._solve(functional, "T")

    @cached_property
    def _factors(self) -> Any:
        try:
            return linalg.splu(self.scaled.tocsc())
        except RuntimeError as error:
            raise SolveError("The Bellman equations of this log have no single solution. Lower gamma.") from error

    def _solve(self, right: Floats, transpose: str) -> Floats:
        if len(right) > LARGEST_DIRECT:
            matrix = self.scaled.T if transpose == "T" else self.scaled
            # The first method is cheap and as a rule enough. The second is robust, and checks the true residual.
            scale = np.abs(right).max() or 1.0
            with np.errstate(all="ignore"):
                x = scale * linalg.bicgstab(matrix, right / scale, rtol=TOLERANCE / 2, maxiter=300)[0]
                is_a_gain = np.linalg.norm(right - matrix @ x) < np.linalg.norm(right)
            x, failure = linalg.gcrotmk(matrix, right, x if is_a_gain else None, rtol=TOLERANCE, maxiter=30)
            if not failure:
                return x
        # Chains that mix too slowly for iteration are the ones that factorise with little fill.
        return self._factors.solve(right, transpose)
