"""The closed form of  min_x max_y  ½ xᵀPx + gᵀx + yᵀ(b − Ax),  with y in a ball of the norm of G.

For a ridge τ, the minimiser of  ½ xᵀPx + gᵀx + ‖b − Ax‖²/(2τ)  (in the norm of G⁻¹) solves that problem for the
radius ‖b − Ax‖/τ. One factorisation gives the whole path, down to τ = 0: unbounded discriminators.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from offeval.arrays import Floats
from offeval.errors import SolveError
from offeval.solver.axes import NEGLIGIBLE, orthonormal_axes
from offeval.solver.constraints import Constraints
from offeval.solver.radius import ridge_by_search, ridge_in_closed_form

CONSTRAINED_RIDGE = 1e-10
"""Constraints may clash with the moments, so under them the limit τ → 0 is taken just short of 0."""
ROUNDING = 1e-11
"""A vector below this share of its peers is rounding."""


@dataclass(frozen=True, eq=False)
class Saddle:
    """The problem in coordinates z, with x = axes @ z, where both quadratic terms are diagonal.

    The axes that the moments depend on come first. Along the rest, the regulariser alone decides.
    """

    discriminator_axes: Floats
    """Columns that are orthonormal under G."""
    whitened: Floats
    """A on those axes."""
    axes: Floats
    responses: Floats
    """whitened @ axes, for the first axes. Its columns are orthogonal."""
    fit_curvatures: Floats
    penalty_curvatures: Floats
    """Both for the first axes. Along the rest they are 0 and 1 / balance."""
    balance: float
    """The ridge at which the two terms are of one size. Limits on the ridge are multiples of it."""

    @staticmethod
    def factor(operator: Floats, penalty: Floats, discriminator_axes: Floats, span: Floats | None = None) -> "Saddle":
        """`operator` is A and `penalty` P. Where `span` is given, x stays in the span of its columns."""
        whitened = discriminator_axes.T @ operator
        reduced, penalty = (whitened, penalty) if span is None else (whitened @ span, span.T @ penalty @ span)
        lengths = (reduced * reduced).sum(axis=0)
        fit_size, penalty_size = float(lengths.sum()), float(penalty.trace())
        # A column that has cancelled to rounding is no lever on the moments, however cheap it is to pull.
        reduced = reduced * (lengths > ROUNDING**2 * fit_size)
        # Bring the two terms to one size, so that neither is lost in the other's rounding.
        balance = fit_size / penalty_size if fit_size > 0 < penalty_size else 1.0
        common = orthonormal_axes(reduced.T @ reduced + balance * penalty)
        projected = reduced @ common
        curvatures, rotation = _principal_axes(projected)
        fits, axes = curvatures[curvatures > NEGLIGIBLE], common @ rotation
        return Saddle(
            discriminator_axes,
            whitened,
            axes if span is None else span @ axes,
            projected @ rotation[:, : len(fits)],
            fits,
            (fits < 1 - NEGLIGIBLE) * (1 - fits) / balance,
            balance,
        )

    def solve(
        self, moments: Floats, ridge: float, slope: Floats | None = None, constraints: Constraints | None = None
    ) -> Floats:
        """x for b = `moments` and g = `slope`."""
        ridge, fitted = self._usable(ridge, constraints), len(self.fit_curvatures)
        goal, curvatures = moments @ self.discriminator_axes, self._curvatures(ridge)
        drift = np.zeros(self.axes.shape[1]) if slope is None else -(slope @ self.axes)
        z = self.balance * drift
        z[:fitted] = (goal @ self.responses + ridge * drift[:fitted]) / curvatures
        # The squared system loses digits; one round of refinement against A itself wins them back.
        pull = (goal - self.whitened @ (self.axes @ z)) @ self.responses
        z[:fitted] += (pull + ridge * (drift[:fitted] - self.penalty_curvatures * z[:fitted])) / curvatures
        if constraints is None:
            return self.axes @ z
        curvatures = np.concatenate([curvatures, np.full(len(z) - fitted, ridge / self.balance)])
        return constraints.project(self.axes @ z, self.axes / np.sqrt(curvatures))

    def adjoint(self, functional: Floats, ridge: float) -> Floats:
        """The gradient of functionalᵀx in b."""
        axes, curvatures = self.axes[:, : len(self.fit_curvatures)], self._curvatures(ridge)
        z = functional @ axes / curvatures
        unmet = (functional - self.responses @ z @ self.whitened) @ axes - ridge * self.penalty_curvatures * z
        return self.discriminator_axes @ (self.responses @ (z + unmet / curvatures))

    def residual_norm(self, moments: Floats, x: Floats) -> float:
        """The most that a discriminator of norm 1 gains against x."""
        return float(np.linalg.norm(self._misfit(moments, x)))

    def discriminator(
        self, moments: Floats, ridge: float, slope: Floats | None = None, constraints: Constraints | None = None
    ) -> Floats:
        """The y that answers `solve`. At ridge 0 it leaves out the infinite answer to moments that no x meets."""
        if constraints is not None:
            return self.discriminator_axes @ self._misfit_over_ridge(moments, ridge, slope, constraints)
        answer = self.responses @ (self._forces(moments, slope) / self._curvatures(ridge))
        return self.discriminator_axes @ (answer + self._unmet(moments) / ridge if ridge else answer)

    def degrees_of_freedom(self, ridge: float) -> float:
        return float((self.fit_curvatures / self._curvatures(ridge)).sum())

    def ridge_for_radius(
        self, moments: Floats, radius: float, slope: Floats | None = None, constraints: Constraints | None = None
    ) -> float:
        """The point on the path where the discriminator has this norm; 0 if the bound is never reached."""
        if constraints is not None:

            def norm_at(share: float) -> float:
                return float(np.linalg.norm(self._misfit_over_ridge(moments, share * self.balance, slope, constraints)))

            return self.balance * ridge_by_search(norm_at, radius)
        fits, penalties, unmet = self.fit_curvatures, self.balance * self.penalty_curvatures, self._unmet(moments)
        forces, floor = np.sqrt(fits) * self._forces(moments, slope), float(unmet @ unmet) ** 0.5 / self.balance
        if floor:
            forces, fits, penalties = np.append(forces, floor), np.append(fits, 0), np.append(penalties, 1)
        return self.balance * ridge_in_closed_form(forces, fits, penalties, radius, floor / radius)

    def _forces(self, moments: Floats, slope: Floats | None) -> Floats:
        """The discriminator is the misfit over the ridge, and both may be rounding. Here the ridge has cancelled."""
        forces = moments @ self.discriminator_axes @ self.responses * self.penalty_curvatures / self.fit_curvatures
        return forces if slope is None else forces + slope @ self.axes[:, : len(forces)]

    def _unmet(self, moments: Floats) -> Floats:
        """The misfit that no x can remove."""
        if len(self.fit_curvatures) < len(self.whitened):
            closest = self.solve(moments, 0.0)
            if self.residual_norm(moments, closest) > ROUNDING * np.linalg.norm(self.whitened @ closest):
                return self._misfit(moments, closest)
        return np.zeros(len(self.whitened))

    def _misfit(self, moments: Floats, x: Floats) -> Floats:
        return moments @ self.discriminator_axes - self.whitened @ x

    def _misfit_over_ridge(self, moments: Floats, ridge: float, slope: Floats | None, limits: Constraints) -> Floats:
        return self._misfit(moments, self.solve(moments, ridge, slope, limits)) / self._usable(ridge, limits)

    def _usable(self, ridge: float, constraints: Constraints | None) -> float:
        return ridge if constraints is None else max(ridge, CONSTRAINED_RIDGE * self.balance)

    def _curvatures(self, ridge: float) -> Floats:
        return self.fit_curvatures + ridge * self.penalty_curvatures


def _principal_axes(matrix: Floats) -> tuple[Floats, Floats]:
    """The eigenvectors of matrixᵀ matrix, and their eigenvalues from the largest down. Zeros may be left off."""
    rows, columns = matrix.shape
    if not matrix.size:
        return np.zeros(0), np.eye(columns)
    if 2 * rows > columns:
        eigenvalues, vectors = linalg.eigh(-(matrix.T @ matrix), driver="evd", check_finite=False)
        return -eigenvalues, vectors
    vectors, singular_values, _, failure = linalg.lapack.dgesdd(matrix.T)
    if failure:
        raise SolveError("The moments could not be factorised. Check the features for huge values.")
    return singular_values**2, vectors
