"""Regularised minimax estimation of the value function and of the weight function."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from typing import ClassVar, Literal

import numpy as np

from offeval.arrays import Floats
from offeval.errors import SettingError
from offeval.estimators.equations import BellmanMoments, Equations
from offeval.estimators.estimator import Estimator, Fit
from offeval.estimators.game import Game, Solution, solve_square
from offeval.estimators.measures import Measure, MeasureLike, Pairs, as_measure, gram_under, log_pairs, pairs_under
from offeval.estimators.moments import dense, log_axes
from offeval.estimators.priors import Prior, as_prior, average_level, check_prior_share, prior_share
from offeval.estimators.regulariser import Regulariser, RegulariserOnClass
from offeval.estimators.returns import bellman_errors, returns_of
from offeval.estimators.weight_constraints import weight_constraints
from offeval.functions import FeatureMap, FunctionClass, LinearFunction, PairFunction
from offeval.functions.features import Role
from offeval.functions.tabular import reached_pairs
from offeval.inference import Scores
from offeval.problem import Target


@dataclass(frozen=True, eq=False)
class Functions:
    """The q and w of one solve: the one that was asked for, and its companion from the transposed problem."""

    q: LinearFunction
    w: LinearFunction
    discriminator: LinearFunction
    """The other player's answer. It estimates w* or q*, and stands in for neither of the two."""
    diagnostics: dict[str, float]


@dataclass(frozen=True, eq=False)
class Minimax(Estimator):
    """What the value problem and the weight problem share, which is nearly everything."""

    functions: FunctionClass
    discriminators: FunctionClass | None = None
    """By default the same class as the functions."""
    measure: MeasureLike | None = None
    prior: Prior | None = None
    _: KW_ONLY
    regulariser: Regulariser | None = None
    bound: float | None = None
    """The radius of the discriminators' ball. By default unbounded, or for a rich class set by the log's noise."""
    ball: Literal["log", "class"] | None = None
    """The discriminators' norm: the root mean square under the log, or the class's own."""
    penalty: float | None = None
    """The weight of the class's own norm beside the regulariser."""
    bare: bool = False
    """Let the solver move what the log never shows, as the paper's objective does. This is unsafe."""
    known_as: str | None = None
    """The name that results give this setting."""

    role: ClassVar[Role]
    default_measure: ClassVar[str]

    def __post_init__(self) -> None:
        for name, given in (("functions", self.functions), ("discriminators", self.discriminators or self.functions)):
            if not isinstance(given, FunctionClass):
                raise SettingError(f"{name} must be a class such as Tabular(), Linear(features), Kernel() or Neural().")
        if self.ball not in (None, "log", "class"):
            raise SettingError(f'ball must be "log" or "class", not {self.ball!r}.')
        if self.bound is not None and not self.bound > 0:
            raise SettingError(f"bound must be above 0, or math.inf for none, not {self.bound}.")
        if self.penalty is not None and not 0 <= self.penalty < np.inf:
            raise SettingError(f"penalty must be 0 or more, not {self.penalty}.")
        if self._given_measure == "none" and self.regulariser is not None:
            raise SettingError('A regulariser needs a measure to be averaged under, but measure is "none".')

    @property
    def name(self) -> str:
        return super().name.replace(type(self).__name__, self.known_as or type(self).__name__, 1)

    def fit(self, target: Target) -> Fit:
        solved = self.solve(target)
        returns = returns_of(target, [solved.q], [solved.w])
        return Fit(
            Scores(returns.from_q if self.role == "q" else returns.from_w, returns.influence),
            solved.q,
            solved.w,
            returns.visits,
            is_tabular=self._feature_maps(target)[0].is_sparse,
            diagnostics=returns.diagnostics | solved.diagnostics,
            discriminator=solved.discriminator,
        )

    def solve(self, target: Target, without_fold: int | None = None) -> Functions:
        """The functions from all rows, or from all but one fold."""
        return target.shared((self, without_fold), lambda: self._solve(target, without_fold))

    def _solve(self, target: Target, without: int | None) -> Functions:
        own, other = self._feature_maps(target)
        prior = self._prior(target)
        if self.role == "q":
            moments = BellmanMoments.of(target, own, other)
            equations, companion = moments.for_values(prior, without), moments.for_weights(None, without)
        else:
            moments = BellmanMoments.of(target, other, own)
            equations, companion = moments.for_weights(prior, without), moments.for_values(None, without)
        if self._is_square(target):
            solution = solve_square(equations, companion, self._gradient(target, companion, without))
        else:
            solution = self._play(target, self._game(target, equations, companion, without), without)
        fitted = LinearFunction(own, solution.coefficients, prior, self._floor)
        partner = LinearFunction(other, solution.companion)
        q, w = (fitted, partner) if self.role == "q" else (partner, fitted)
        return Functions(q, w, LinearFunction(other, solution.discriminator), solution.diagnostics)

    def _feature_maps(self, target: Target) -> tuple[FeatureMap, FeatureMap]:
        own = self.functions.feature_map(target, self.role)
        other = own if self.discriminators is None else self.discriminators.feature_map(target, self.role)
        return reached_pairs(target) if self.bare and self.role == "q" and own.is_sparse else own, other

    def _prior(self, target: Target) -> PairFunction | None:
        problem, prior = target.problem, self.prior
        if prior is not None:
            return problem.shared((self, "prior"), lambda: as_prior(prior, problem, self.role))
        if self._is_held_by_norm(target):
            return problem.shared("average level", lambda: average_level(problem))
        return None

    def _is_held_by_norm(self, target: Target) -> bool:
        """Whether it is the class's norm that keeps q near the prior where the log is silent."""
        return self.role == "q" and not self.bare and self._feature_maps(target)[0].needs_regularising

    def _is_square(self, target: Target) -> bool:
        """With one hard constraint for each logged pair, no regulariser has anything left to choose."""
        own, other = self._feature_maps(target)
        return own.is_sparse and other is own and self.bound in (None, np.inf) and not self.bare

    def _game(self, target: Target, equations: Equations, companion: Equations, without: int | None) -> Game:
        own, other = self._feature_maps(target)
        is_class_ball = self.ball == "class" or (self.ball is None and self.role == "w" and other.needs_regularising)
        holds_unseen = not (self.bare or own.needs_regularising)
        return Game(
            equations,
            companion,
            dense(gram_under(self._measure(target), target, own, without)),
            float(self._is_held_by_norm(target)) if self.penalty is None else self.penalty,
            np.eye(equations.current.shape[0]) if is_class_ball else log_axes(target.problem, other, without),
            log_axes(target.problem, own, without) if holds_unseen else None,
            self._regulariser(target),
            self._slope(companion),
        )

    def _gradient(self, target: Target, companion: Equations, without: int | None) -> Callable[[Floats], Floats]:
        """That of the objective's own terms, which the discriminator must offset."""
        regulariser, slope = self._regulariser(target), self._slope(companion)
        gram = gram_under(self._measure(target), target, self._feature_maps(target)[0], without)
        constant, penalty = 0.0 if slope is None else slope, self.penalty or 0.0
        return lambda x: (regulariser.gradient(x) if regulariser else gram @ x) + penalty * x + constant

    def _play(self, target: Target, game: Game, without: int | None) -> Solution:
        if self.bound is not None:
            return game.solve(radius=None if self.bound == np.inf else self.bound)
        if not any(features.needs_regularising for features in self._feature_maps(target)):
            return game.solve()
        ridge = self._ridge(target, game) if without is None else self.solve(target).diagnostics["ridge"]
        return game.solve(ridge, companion_limit=_largest_weight_ridge(target))

    @abstractmethod
    def _ridge(self, target: Target, game: Game) -> float: ...

    @property
    def _floor(self) -> float:
        return -np.inf

    def _slope(self, companion: Equations) -> Floats | None:
        return None

    @cached_property
    def _given_measure(self) -> str | Measure:
        return self.default_measure if self.measure is None else as_measure(self.measure)

    def _measure(self, target: Target) -> str | Measure | Pairs:
        if self._given_measure == "target":
            return target.shared(("occupancy", self.functions), lambda: _occupancy(target, self.functions))
        return self._given_measure

    def _regulariser(self, target: Target) -> RegulariserOnClass | None:
        if self.regulariser is None:
            return None
        pairs = pairs_under(self._measure(target), target).merged()
        return RegulariserOnClass(self.regulariser, self._feature_maps(target)[0], pairs, target.problem.data)


@dataclass(frozen=True, eq=False)
class MinimaxQ(Minimax):
    """min over q, max over w, of  E_ν f(q − prior) + E_log w δ(q).  Its value is E q(s₀, π)."""

    role: ClassVar[Role] = "q"
    default_measure: ClassVar[str] = "log+starts"

    def fit(self, target: Target) -> Fit:
        fit = super().fit(target)
        assert fit.visits is not None
        share = prior_share(target.problem, fit.visits)
        # Otherwise only unseen pairs leave it a share, and the check on support reports those.
        is_loose = self.discriminators not in (None, self.functions) or self.bound not in (None, np.inf)
        findings = check_prior_share(share) if is_loose else ()
        return replace(fit, diagnostics={**fit.diagnostics, "prior_share": share}, findings=findings)

    def _ridge(self, target: Target, game: Game) -> float:
        features, prior, sample = self._feature_maps(target)[0], self._prior(target), target.problem.sample

        def noise_of(coefficients: Floats) -> float:
            errors = bellman_errors(target, LinearFunction(features, coefficients, prior), sample)[:, 0]
            return float(np.average(errors**2, weights=sample.rows.weights))

        weights = target.problem.rows.weights
        return game.ridge_by_evidence(noise_of, float(1 / (weights @ weights)))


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

    def _is_square(self, target: Target) -> bool:
        return super()._is_square(target) and not self.fix_mass  # tabular weights are never negative anyway

    def _game(self, target: Target, equations: Equations, companion: Equations, without: int | None) -> Game:
        game = super()._game(target, equations, companion, without)
        if not (self.nonnegative or self.fix_mass):
            return game
        features, prior = self._feature_maps(target)[0], self._prior(target)
        constraints = weight_constraints(target.problem, features, prior, self.nonnegative, self.fix_mass, without)
        return replace(game, constraints=constraints)

    def _slope(self, companion: Equations) -> Floats | None:
        return -companion.moments[:, 0] if self.reward_term else None

    def _ridge(self, target: Target, game: Game) -> float:
        """Weights trade their variance against the size of the q that they must balance: the value problem's ridge."""
        mirror = MinimaxQ(self.discriminators or self.functions, self.discriminators and self.functions)
        return min(mirror.solve(target).diagnostics.get("ridge", 0.0), _largest_weight_ridge(target))

    @property
    def _floor(self) -> float:
        return 0.0 if self.nonnegative else -np.inf


def _largest_weight_ridge(target: Target) -> float:
    """One row's worth. A prior that fits the log sends q's ridge to infinity; weights must not follow it to 0."""
    weights = target.problem.rows.weights
    return float(weights @ weights)


def _occupancy(target: Target, functions: FunctionClass) -> Pairs:
    visits = MinimaxQ(functions).fit(target).visits
    assert visits is not None
    return log_pairs(target.problem, visits.total.clip(0))
