"""The closed form of  min_x max_y  ½ xᵀPx + gᵀx + yᵀ(b − Ax),  with y in a ball of the norm of G.

For a ridge τ, the minimiser of  ½ xᵀPx + gᵀx + ‖b − Ax‖²/(2τ)  (in the norm of G⁻¹) solves that problem for the
radius ‖b − Ax‖/τ. One factorisation gives the whole path, down to τ = 0: unbounded discriminators.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, optimize

from offeval.arrays import Floats
from offeval.errors import SolveError

NEGLIGIBLE = 1e-13
"""An eigenvalue below this share of the largest is rounding."""
RIDGE_RANGE = (1e-14, 1e14)
CONSTRAINED_RIDGE = 1e-10
"""Constraints may clash with the moments, so under them the limit τ → 0 is taken just short of 0."""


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

    @staticmethod
    def factor(operator: Floats, penalty: Floats, discriminator_axes: Floats, span: Floats | None = None) -> "Saddle":
        """`operator` is A and `penalty` P. Where `span` is given, x stays in the span of its columns."""
        whitened = discriminator_axes.T @ operator
        reduced, penalty = (whitened, penalty) if span is None else (whitened @ span, span.T @ penalty @ span)
        fit = reduced.T @ reduced
        # Bring the two terms to one size, so that neither is lost in the other's rounding.
        balance = np.trace(fit) / np.trace(penalty) if np.trace(fit) > 0 < np.trace(penalty) else 1.0
        common = orthonormal_axes(fit + balance * penalty)
        projected = reduced @ common
        curvatures, rotation = linalg.eigh(projected.T @ projected, driver="evd", check_finite=False)
        axes = common @ rotation
        return Saddle(
            discriminator_axes,
            whitened,
            axes if span is None else span @ axes,
            np.where(curvatures > NEGLIGIBLE, curvatures, 0),
            np.where(1 - curvatures > NEGLIGIBLE, 1 - curvatures, 0) / balance,
        )

    def solve(
        self, moments: Floats, ridge: float, slope: Floats | None = None, constraints: Constraints | None = None
    ) -> Floats:
        """x for b = `moments` and g = `slope`."""
        ridge = ridge if constraints is None else max(ridge, CONSTRAINED_RIDGE)
        gains = self._gains(ridge)
        drift = np.zeros(len(gains)) if slope is None else -(self.axes.T @ slope)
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

    def discriminator(self, moments: Floats, x: Floats, ridge: float) -> Floats:
        """The y that answers x, for a positive ridge."""
        return self.discriminator_axes @ self._misfit(moments, x) / ridge

    def degrees_of_freedom(self, ridge: float) -> float:
        return float(self.fit_curvatures @ self._gains(ridge))

    def ridge_for_radius(
        self, moments: Floats, radius: float, slope: Floats | None = None, constraints: Constraints | None = None
    ) -> float:
        """The point on the path where the discriminator has this norm; 0 if the bound is never reached."""

        def excess(log_ridge: float) -> float:
            ridge = float(np.exp(log_ridge))
            return self.residual_norm(moments, self.solve(moments, ridge, slope, constraints)) / ridge - radius

        # Under a tiny ridge the residual is rounding, so walk down from above to the first crossing.
        high = np.log(RIDGE_RANGE[1])
        if excess(high) >= 0:
            return RIDGE_RANGE[1]
        for low in np.linspace(high, np.log(RIDGE_RANGE[0]), 15)[1:]:
            if excess(low) > 0:
                return float(np.exp(optimize.brentq(excess, low, high, xtol=1e-12)))
            high = low
        return 0.0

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


def orthonormal_axes(gram: Floats) -> Floats:
    """Columns that are orthonormal under `gram` and span its range, whatever the units of the features."""
    diagonal = np.diag(gram)
    scales = np.divide(1, np.sqrt(diagonal.clip(0)), out=np.zeros(len(gram)), where=diagonal > 0)
    correlation = gram * scales * scales[:, None]
    upper, failure = linalg.lapack.dpotrf(correlation)
    if not failure:
        inverse = linalg.lapack.dtrtri(upper)[0]
        if np.einsum("ij,ij->", inverse, inverse) * len(gram) * NEGLIGIBLE < 1:
            return scales[:, None] * inverse
    eigenvalues, vectors = linalg.eigh(correlation, driver="evd", check_finite=False)
    is_kept = eigenvalues > NEGLIGIBLE * max(eigenvalues[-1], 1)
    axes = scales[:, None] * vectors[:, is_kept] / np.sqrt(eigenvalues[is_kept])
    # Remove what the null space adds, so that ties go to the smallest coefficients.
    null = np.linalg.qr(np.where(scales > 0, scales, 1)[:, None] * vectors[:, ~is_kept])[0]
    return axes - null @ (null.T @ axes)
