"""One minimax problem made concrete: its equations, the two players' norms, and the way to its solution."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from offeval.arrays import Floats
from offeval.estimators.equations import Equations
from offeval.estimators.matrices import dense
from offeval.estimators.regulariser import RegulariserOnClass, newton
from offeval.solver import Constraints, Saddle, SquareSystem
from offeval.solver.radius import RIDGE_RANGE

EVIDENCE_ROUNDS = 20
STABILITY_RIDGES = 0.1 ** np.arange(2, 14)
STABILITY_BACKUPS = 12
MOST_GROWTH = 1.1
STABILITY_MARGIN = 30


@dataclass(frozen=True, eq=False)
class Solution:
    coefficients: Floats
    companion: Floats
    """The other problem's solution on the discriminators' features: the gradient of the return in the moments."""
    discriminator: Floats
    """The other player's answer, on the discriminators' features."""
    diagnostics: dict[str, float] = field(default_factory=dict)


def solve_square(equations: Equations, companion: Equations, gradient: Callable[[Floats], Floats]) -> Solution:
    """One hard constraint for each unknown. The objective, known by its `gradient`, shapes only the discriminator."""
    system = SquareSystem.factor(equations.operator, equations.current.diagonal())
    coefficients = equations.solve(lambda right, _: system.solve(right))
    discriminator = np.column_stack([system.adjoint(gradient(x)) for x in coefficients.T])
    return Solution(coefficients, companion.solve(lambda right, _: system.adjoint(right)), discriminator)


@dataclass(frozen=True, eq=False)
class Game:
    equations: Equations
    companion_equations: Equations
    measure_gram: Floats
    class_penalty: float
    discriminator_axes: Floats
    span: Floats | None
    regulariser: RegulariserOnClass | None = None
    slope: Floats | None = None
    """A linear term in the objective."""
    constraints: Callable[[int], Constraints] | None = None
    """For each step."""

    @cached_property
    def saddle(self) -> Saddle:
        return Saddle.factor(dense(self.equations.operator), self._penalty, self.discriminator_axes, self.span)

    def solve(
        self, ridge: float = 0.0, radius: float | None = None, companion_ridges: tuple[float, float] = (0, np.inf)
    ) -> Solution:
        """The point of the path with this ridge, or the one whose discriminator has this radius.

        The companion takes the same point, as far as `companion_ridges` allows.
        """
        solved: dict[int, tuple[Game, float, Floats]] = {}

        def solve_step(moments: Floats, step: int) -> Floats:
            def solve_quadratic(game: Game) -> Floats:
                constraints = self._constraints_at(step)
                used = game.saddle.ridge_for_radius(moments, radius, game.slope, constraints) if radius else ridge
                solved[step] = game, used, moments
                return game.saddle.solve(moments, used, game.slope, constraints)

            if self.regulariser is None:
                return solve_quadratic(self)
            return newton(
                lambda x: solve_quadratic(self._near(x)),
                lambda x: self._objective(x, moments, ridge, radius),
                len(self.measure_gram),
            )

        def adjoint_step(functional: Floats, step: int) -> Floats:
            game, used, _ = solved[step]
            return game.saddle.adjoint(functional, float(np.clip(used, *companion_ridges)))

        def answer(step: int) -> Floats:
            game, used, moments = solved[step]
            return game.saddle.discriminator(moments, used, game.slope, self._constraints_at(step))

        coefficients = self.equations.solve(solve_step)
        game, used, moments = solved[0]
        residual = game.saddle.residual_norm(moments, coefficients[:, 0])
        diagnostics = {"ridge": used, "residual": residual, "degrees_of_freedom": game.saddle.degrees_of_freedom(used)}
        discriminator = np.column_stack([answer(step) for step in sorted(solved)])
        return Solution(coefficients, self.companion_equations.solve(adjoint_step), discriminator, diagnostics)

    def ridge_by_evidence(self, noise_of: Callable[[Floats], float], rows: float, share: float) -> float:
        """This share of the ridge under which the moments are likeliest, by MacKay's fixed point.

        It is the Bellman errors' variance over the function's, so it vanishes where the log leaves no doubt.
        """
        least = self._least_stable_ridge()
        ridge = max(1e-7, least)
        for _ in range(EVIDENCE_ROUNDS):
            x = self._with_ridge(ridge)
            freedom = self.saddle.degrees_of_freedom(ridge)
            signal = x[:, 0] @ self._penalty @ x[:, 0] / max(freedom, 1e-300)
            previous, ridge = (
                ridge,
                float(np.clip(noise_of(x) / max(rows - freedom, 1) / (signal or 1), least, RIDGE_RANGE[1])),
            )
            if abs(np.log(ridge / previous)) < 0.1:
                break
        return share * ridge if self.equations.order is None else max(share * ridge, least)

    def _least_stable_ridge(self) -> float:
        """A horizon repeats the backup, which off-policy can grow without bound unless the ridge damps it."""
        if self.equations.order is None or len(self.equations.order) == 1:
            return RIDGE_RANGE[0]
        start: Floats = np.random.default_rng(0).standard_normal(len(self.measure_gram))
        for ridge in STABILITY_RIDGES:
            x, sizes = start, []
            for _ in range(STABILITY_BACKUPS):
                x = self.saddle.solve(self.equations.following @ x, ridge)
                sizes.append(np.sqrt(abs(x @ self._penalty @ x)))
            if sizes[-1] > MOST_GROWTH * sizes[STABILITY_BACKUPS // 2]:
                return STABILITY_MARGIN * ridge
        return RIDGE_RANGE[0]

    @cached_property
    def _penalty(self) -> Floats:
        return self.measure_gram + self.class_penalty * np.eye(len(self.measure_gram))

    def _with_ridge(self, ridge: float) -> Floats:
        return self.equations.solve(lambda moments, _: self.saddle.solve(moments, ridge))

    def _constraints_at(self, step: int) -> Constraints | None:
        return self.constraints(step) if self.constraints else None

    def _near(self, x: Floats) -> "Game":
        """The game with the regulariser replaced by its quadratic model at x."""
        assert self.regulariser is not None
        hessian, slope = self.regulariser.quadratic_model(x)
        return replace(self, measure_gram=hessian, slope=slope if self.slope is None else slope + self.slope)

    def _objective(self, x: Floats, moments: Floats, ridge: float, radius: float | None) -> float:
        assert self.regulariser is not None
        residual = self.saddle.residual_norm(moments, x)
        inner = radius * residual if radius else residual**2 / (2 * ridge) if ridge else 0.0
        linear = 0.0 if self.slope is None else self.slope @ x
        return float(self.regulariser.value(x) + self.class_penalty * (x @ x) / 2 + linear + inner)
