"""Linear inequalities on a solution, and the nearest point that meets them."""

from dataclasses import dataclass

import numpy as np
import scipy

from offeval.arrays import Floats
from offeval.errors import SolveError


@dataclass(frozen=True, eq=False)
class Constraints:
    """matrix @ x ≥ lower."""

    matrix: Floats
    lower: Floats

    def project(self, x: Floats, steps: Floats) -> Floats:
        """The feasible x + steps @ u with the shortest u, by Lawson and Hanson's reduction to NNLS."""
        shortfall = self.lower - self.matrix @ x
        if shortfall.max() <= 0:
            return x
        normals = self.matrix @ steps
        lengths = np.linalg.norm(normals, axis=1) + 1e-300
        distances = shortfall / lengths
        system = np.vstack([(normals / lengths[:, None]).T, np.clip(distances / distances.max(), -1e12, None)])
        goal = np.r_[np.zeros(steps.shape[1]), 1.0]
        residual = system @ scipy.optimize.nnls(system, goal, maxiter=20 * sum(system.shape))[0] - goal
        if -residual[-1] < 1e-14:
            raise SolveError("No function of the class meets the constraints. Drop one, or choose a richer class.")
        return x - steps @ residual[:-1] * (distances.max() / residual[-1])
