"""Least-squares backups on fixed features. They need only the moments, so each is one product with a matrix."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from offeval.arrays import Floats
from offeval.estimators.equations import Equations
from offeval.estimators.moments import SINGLE_PRECISION_FLOOR
from offeval.functions import FeatureMap
from offeval.functions.features import Matrix
from offeval.problem import Problem
from offeval.solver.axes import orthonormal_axes

RIDGES = 10.0 ** np.arange(-8, 2)
"""For a rich class, in the order of trying."""
TRIAL_BACKUPS = 512
SETTLED = 1e-12
DIVERGED = 1e12
"""A change of these sizes, relative to the first, ends the backups."""
BACKUPS_PER_LOOK = 16


@dataclass(frozen=True, eq=False)
class Iterate:
    """Sizes are root mean squares under the log."""

    coefficients: Floats
    backups: int
    size: float = 0.0
    change: float = 0.0
    """That of one more backup."""
    rate: float = 0.0
    """The factor by which each backup shrank the change, over the later half of them."""

    @property
    def remaining(self) -> float:
        """The change of all further backups, at that rate."""
        return self.change / (1 - self.rate) if self.rate < 1 else np.inf


@dataclass(frozen=True, eq=False)
class Backups:
    gram: Matrix
    ridge: float = 0.0
    """The weight of the class's own norm in each regression."""

    @staticmethod
    def stable(problem: Problem, equations: Equations, features: FeatureMap) -> "Backups":
        """Plain least squares; for a rich class, with the least ridge under which the backups contract."""
        if not features.needs_regularising:
            return Backups(equations.current)
        gram = equations.current + SINGLE_PRECISION_FLOOR * np.diag(equations.current.diagonal())
        # Exact backups shrink every change by γ. A horizon ends them before a slight growth can matter.
        slowest = (1 + problem.gamma) / 2 if problem.horizon is None else 1 + 1 / problem.horizon
        trials = (Backups(gram, ridge) for ridge in RIDGES)
        return next((trial for trial in trials if trial._rate(equations) <= slowest), Backups(gram, RIDGES[-1]))

    def run(self, equations: Equations, count: int) -> Iterate:
        """Up to `count` backups from 0; with a horizon, one for each step."""
        if equations.order is not None:
            return Iterate(equations.solve(lambda right, _: self._regression @ right), len(equations.order))
        backup, change = self._regression @ equations.following, self._regression @ equations.moments[:, 0]
        x, sizes = np.zeros(len(change)), {0: self._size(change)}
        done = 0
        while done < count and SETTLED * sizes[0] < sizes[done] < DIVERGED * sizes[0]:
            for _ in range(stretch := min(BACKUPS_PER_LOOK, count - done)):
                x += change
                change = backup @ change
            done += stretch
            sizes[done] = self._size(change)
        return Iterate(x[:, None], done, self._size(x), sizes[done], _late_rate(sizes))

    @cached_property
    def _regression(self) -> Matrix:
        """From the features' moments with a target to its fitted coefficients."""
        if sparse.issparse(self.gram):
            return sparse.diags_array(1 / self.gram.diagonal(), format="csr")
        axes = orthonormal_axes(self.gram + self.ridge * np.eye(len(self.gram)))
        return axes @ axes.T

    def _size(self, x: Floats) -> float:
        return float(np.sqrt(abs(x @ (self.gram @ x))))

    def _rate(self, equations: Equations) -> float:
        """That of the slowest direction, found from a start that holds some of each."""
        start = self.gram @ np.cos(np.arange(len(self.gram)) ** 2.0)
        trial = replace(equations, moments=start[:, None], order=None)
        return self.run(trial, TRIAL_BACKUPS).rate


def _late_rate(sizes: dict[int, float]) -> float:
    looks = list(sizes)
    middle, last = looks[(len(looks) - 1) // 2], looks[-1]
    return 0.0 if sizes[last] <= SETTLED * sizes[0] else (sizes[last] / sizes[middle]) ** (1 / (last - middle))
