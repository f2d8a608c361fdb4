"""Regularised minimax estimation of the value function and of the weight function."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import ClassVar

import numpy as np

from offeval.arrays import Floats
from offeval.estimators import learned
from offeval.estimators.equations import Equations
from offeval.estimators.estimator import Fit
from offeval.estimators.game import Game
from offeval.estimators.minimax_base import Minimax, largest_weight_ridge
from offeval.estimators.moments import log_gram
from offeval.estimators.priors import check_prior_share, prior_share
from offeval.estimators.sums import RowSum
from offeval.estimators.weight_constraints import weight_constraints
from offeval.functions import LinearFunction
from offeval.functions.bellman import mean_squared_bellman_error
from offeval.functions.features import Role
from offeval.problem import Target
from offeval.solver.axes import orthonormal_axes

UNDERSMOOTHING = 0.01
"""The ridge that is best for q is too strong for the return: noise averages out there, but shrinkage does not."""
UNDERSMOOTHING_BETWEEN_ACTIONS = 0.1
"""With continuous actions every backup reads q between the logged ones, where a weak ridge lets it swing."""


@dataclass(frozen=True, eq=False)
class MinimaxQ(Minimax):
    """min over q, max over w, of  E_ν f(q − prior) + E_log w δ(q).  Its value is E q(s₀, π)."""

    _: KW_ONLY
    undersmooth: bool = True
    """Use a small share of the ridge that the evidence favours. The whole of it is better for q at single pairs."""

    role: ClassVar[Role] = "q"
    default_measure: ClassVar[str] = "log+starts"

    def fit(self, target: Target) -> Fit:
        fit = super().fit(target)
        assert fit.visits is not None
        share = prior_share(fit.visits)
        # Otherwise only unseen pairs leave it a share, and the check on support reports those.
        is_loose = self.discriminators not in (None, self.functions) or self._is_restricted
        findings = check_prior_share(share) if is_loose else ()
        return replace(fit, diagnostics={**fit.diagnostics, "prior_share": share}, findings=fit.findings + findings)

    def _ridge(self, target: Target, game: Game) -> float:
        features, prior = self._feature_maps(target)[0], self._prior(target)

        def noise_of(coefficients: Floats) -> float:
            return mean_squared_bellman_error(target, LinearFunction(features, coefficients, prior))

        has_gaps = not (target.problem.data.action_schema.is_finite or learned.is_learned(features))
        share = 1.0 if not self.undersmooth else UNDERSMOOTHING_BETWEEN_ACTIONS if has_gaps else UNDERSMOOTHING
        ridge = game.ridge_by_evidence(noise_of, 1 / target.problem.tally.squared_weights, share)
        return learned.value_ridge(target.problem, features, ridge)

    def _with_smooth_weights(self, target: Target, game: Game, penalty: float, without: int | None) -> Game:
        features = self._feature_maps(target)[1]
        if self.ball is not None or not features.needs_regularising:
            return game
        gram = log_gram(target.problem, features, without)
        return replace(game, discriminator_axes=orthonormal_axes(gram + penalty * np.eye(len(gram))))


@dataclass(frozen=True, eq=False)
class MinimaxW(Minimax):
    """min over w, max over q, of  E_η f(w − prior) + q's imbalance under w.  Its value is E w r / (1 − γ)."""

    _: KW_ONLY
    nonnegative: bool = False
    fix_mass: bool = False
    """Require E w (1 − γ (1 − terminated)) = 1 − γ, which is E w = 1 only where no episode ends."""
    reward_term: bool = False
    """Add −E w r to the objective, as BestDICE does."""

    role: ClassVar[Role] = "w"
    default_measure: ClassVar[str] = "log"

    def early_sums(self, target: Target) -> list[RowSum]:
        return super().early_sums(target) + self._mirror.early_sums(target) * (self.bound is None)

    @property
    def _mirror(self) -> MinimaxQ:
        return MinimaxQ(self.discriminators or self.functions, self.discriminators and self.functions)

    def _is_square(self, target: Target) -> bool:
        return super()._is_square(target) and not self.fix_mass  # tabular weights are never negative anyway

    def _game(self, target: Target, equations: Equations, companion: Equations, without: int | None) -> Game:
        game = super()._game(target, equations, companion, without)
        if not (self.nonnegative or self.fix_mass):
            return game
        features, prior = self._feature_maps(target)[0], self._prior(target, without)
        constraints = weight_constraints(target.problem, features, prior, self.nonnegative, self.fix_mass, without)
        return replace(game, constraints=constraints)

    def _slope(self, companion: Equations) -> Floats | None:
        return -companion.moments[:, 0] if self.reward_term else None

    def _ridge(self, target: Target, game: Game) -> float:
        """Weights trade their variance against the size of the q that they must balance: the value problem's ridge."""
        largest = largest_weight_ridge(target, self._feature_maps(target)[0])
        return min(self._mirror.solve(target).diagnostics.get("ridge", 0.0), largest)

    def _with_smooth_weights(self, target: Target, game: Game, penalty: float, without: int | None) -> Game:
        is_default = self.penalty is None and self._feature_maps(target)[0].needs_regularising
        return replace(game, class_penalty=penalty) if is_default else game

    @property
    def _is_restricted(self) -> bool:
        return super()._is_restricted or self.nonnegative or self.fix_mass

    @property
    def _floor(self) -> float:
        return 0.0 if self.nonnegative else -np.inf
