"""The closed form of  min_x max_y  ½ xᵀPx + gᵀx + yᵀ(b − Ax),  with y in a ball of the norm of G.

For a ridge τ, the minimiser of  ½ xᵀPx + gᵀx + ‖b − Ax‖²/(2τ)  (in the norm of G⁻¹) solves that problem for the
radius ‖b − Ax‖/τ. One factorisation gives the whole path, down to τ = 0: unbounded discriminators.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import linalg, optimize

from offeval.arrays import Floats
from offeval.errors import SolveError
from offeval.solver.axes import NEGLIGIBLE, orthonormal_axes

RIDGE_RANGE = (1e-14, 1e14)
CONSTRAINED_RIDGE = 1e-10
"""Constraints may clash with the moments, so under them the limit τ → 0 is taken just short of 0."""
ROUNDING = 1e-11
"""A vector below this share of its peers is rounding."""


@dataclass(frozen=True, eq=False)
class Constraints:
    """matrix @ x ≥ lower."""

    matrix: Floats
    lower: Floats


@dataclass(frozen=True, eq=False)
class Saddle:
    """The problem in coordinates z, with x = axes @ z, where both quadratic terms are diagonal."""

    discriminator_axes: Floats
    """Columns that are orthonormal under G."""
    whitened: Floats
    """A on those axes."""
    axes: Floats
    fit_curvatures: Floats
    penalty_curvatures: Floats
    balance: float
    """The ridge at which the two terms are of one size. Limits on the ridge are multiples of it."""

    @staticmethod
    def factor(operator: Floats, penalty: Floats, discriminator_axes: Floats, span: Floats | None = None) -> "Saddle":
        """`operator` is A and `penalty` P. Where `span` is given, x stays in the span of its columns."""
        whitened = discriminator_axes.T @ operator
        reduced, penalty = (whitened, penalty) if span is None else (whitened @ span, span.T @ penalty @ span)
        # A column that has cancelled to rounding is no lever on the moments, however cheap it is to pull.
        lengths = np.einsum("ij,ij->j", reduced, reduced)
        reduced = reduced * (lengths > ROUNDING**2 * lengths.max(initial=0))
        fit = reduced.T @ reduced
        # Bring the two terms to one size, so that neither is lost in the other's rounding.
        fit_size, penalty_size = float(fit.trace()), float(penalty.trace())
        balance = fit_size / penalty_size if fit_size > 0 < penalty_size else 1.0
        common = orthonormal_axes(fit + balance * penalty)
        curvatures, rotation = _principal_axes(reduced @ common)
        axes = common @ rotation
        return Saddle(
            discriminator_axes,
            whitened,
            axes if span is None else span @ axes,
            np.where(curvatures > NEGLIGIBLE, curvatures, 0),
            np.where(1 - curvatures > NEGLIGIBLE, 1 - curvatures, 0) / balance,
            balance,
        )

    def solve(
        self, moments: Floats, ridge: float, slope: Floats | None = None, constraints: Constraints | None = None
    ) -> Floats:
        """x for b = `moments` and g = `slope`."""
        ridge = self._usable(ridge, constraints)
        gains, drift = self._gains(ridge), self._drift(slope)
        # Where the moments leave a direction free, the regulariser alone decides, whatever the ridge.
        is_free = self.fit_curvatures == 0
        z = np.divide(drift, self.penalty_curvatures, out=ridge * gains * drift, where=is_free)
        z += gains * self._pull(self.discriminator_axes.T @ moments)
        # The squared system loses digits; one round of refinement against A itself wins them back.
        misfit = self._pull(self._misfit(moments, self.axes @ z))
        z += gains * (misfit + ridge * (drift - self.penalty_curvatures * z))
        return self.axes @ z if constraints is None else self._project(z, ridge, constraints)

    def adjoint(self, functional: Floats, ridge: float) -> Floats:
        """The gradient of functionalᵀx in b."""
        return self.discriminator_axes @ self._refined_adjoint(self.axes.T @ functional, ridge)

    def residual_norm(self, moments: Floats, x: Floats) -> float:
        """The most that a discriminator of norm 1 gains against x."""
        return float(np.linalg.norm(self._misfit(moments, x)))

    def discriminator(
        self, moments: Floats, ridge: float, slope: Floats | None = None, constraints: Constraints | None = None
    ) -> Floats:
        """The y that answers `solve`. At ridge 0 it leaves out the infinite answer to moments that no x meets."""
        return self.discriminator_axes @ self._answers(moments, slope, constraints)(ridge)

    def degrees_of_freedom(self, ridge: float) -> float:
        return float(self.fit_curvatures @ self._gains(ridge))

    def ridge_for_radius(
        self, moments: Floats, radius: float, slope: Floats | None = None, constraints: Constraints | None = None
    ) -> float:
        """The point on the path where the discriminator has this norm; 0 if the bound is never reached."""
        answer = self._answers(moments, slope, constraints)

        def excess(log_ridge: float) -> float:
            return float(np.linalg.norm(answer(self.balance * np.exp(log_ridge)))) / radius - 1

        low, high = np.log(RIDGE_RANGE)
        if excess(low) <= 0:
            return 0.0
        log_ridge = high if excess(high) >= 0 else optimize.brentq(excess, low, high, xtol=1e-11)
        return self.balance * float(np.exp(log_ridge))

    def _answers(
        self, moments: Floats, slope: Floats | None, constraints: Constraints | None
    ) -> Callable[[float], Floats]:
        """The discriminator on its axes, as a function of the ridge. It is the misfit over the ridge."""
        if constraints is not None:
            return lambda ridge: (
                self._misfit(moments, self.solve(moments, ridge, slope, constraints)) / self._usable(ridge, constraints)
            )
        # Under a tiny ridge that ratio is rounding over rounding, so the ridge is cancelled by hand.
        closest = self.solve(moments, 0.0)
        unmet, pull = self._misfit(moments, closest), self._pull(self.discriminator_axes.T @ moments)
        if np.linalg.norm(unmet) <= ROUNDING * np.linalg.norm(self.whitened @ closest):
            unmet = np.zeros(len(unmet))
        forces = self.penalty_curvatures * self._gains(0.0) * pull - self._drift(slope)
        directions = self.whitened @ self.axes
        return lambda ridge: directions @ (self._gains(ridge) * forces) + (unmet / ridge if ridge else 0)

    def _usable(self, ridge: float, constraints: Constraints | None) -> float:
        return ridge if constraints is None else max(ridge, CONSTRAINED_RIDGE * self.balance)

    def _drift(self, slope: Floats | None) -> Floats:
        return np.zeros(self.axes.shape[1]) if slope is None else -(self.axes.T @ slope)

    def _gains(self, ridge: float) -> Floats:
        totals = self.fit_curvatures + ridge * self.penalty_curvatures
        return np.divide(1, totals, out=np.zeros_like(totals), where=self.fit_curvatures > 0)

    def _misfit(self, moments: Floats, x: Floats) -> Floats:
        return self.discriminator_axes.T @ moments - self.whitened @ x

    def _pull(self, misfit: Floats) -> Floats:
        return self.axes.T @ (self.whitened.T @ misfit)

    def _refined_adjoint(self, functional: Floats, ridge: float) -> Floats:
        gains = self._gains(ridge)
        z = gains * functional
        y = self.whitened @ (self.axes @ z)
        correction = gains * (functional - self._pull(y) - ridge * self.penalty_curvatures * z)
        return y + self.whitened @ (self.axes @ correction)

    def _project(self, z: Floats, ridge: float, constraints: Constraints) -> Floats:
        """The feasible point nearest to z in the objective's own metric, by Lawson and Hanson's reduction to NNLS."""
        x = self.axes @ z
        shortfall = constraints.lower - constraints.matrix @ x
        if shortfall.max() <= 0:
            return x
        steps = self.axes / np.sqrt(self.fit_curvatures + ridge * self.penalty_curvatures)
        normals = constraints.matrix @ steps
        lengths = np.linalg.norm(normals, axis=1) + 1e-300
        distances = shortfall / lengths
        system = np.vstack([(normals / lengths[:, None]).T, np.clip(distances / distances.max(), -1e12, None)])
        goal = np.r_[np.zeros(len(z)), 1.0]
        residual = system @ optimize.nnls(system, goal, maxiter=20 * sum(system.shape))[0] - goal
        if -residual[-1] < 1e-14:
            raise SolveError("No function of the class meets the constraints. Drop one, or choose a richer class.")
        return x - steps @ residual[:-1] * (distances.max() / residual[-1])


def _principal_axes(matrix: Floats) -> tuple[Floats, Floats]:
    """The eigenvalues and eigenvectors of matrixᵀ matrix. For a flat matrix, its singular values are quicker."""
    rows, columns = matrix.shape
    if not matrix.size:
        return np.zeros(columns), np.eye(columns)
    if 2 * rows > columns:
        return linalg.eigh(matrix.T @ matrix, driver="evd", check_finite=False)
    rotation, singular_values, _ = np.linalg.svd(matrix.T)
    return np.concatenate([singular_values**2, np.zeros(columns - rows)]), rotation
