"""Regularised minimax estimation of the value function and of the weight function."""

from abc import abstractmethod
from dataclasses import KW_ONLY, dataclass, replace
from typing import ClassVar, Literal, get_args

import numpy as np

from offeval.arrays import Floats
from offeval.errors import SettingError
from offeval.estimators import measures
from offeval.estimators.equations import BellmanMoments, Equations
from offeval.estimators.estimator import Estimator, Fit
from offeval.estimators.game import Game, Solution
from offeval.estimators.measures import Measure, MeasureName, Pairs
from offeval.estimators.moments import current_moments, dense
from offeval.estimators.priors import Prior, as_prior, average_level
from offeval.estimators.regulariser import Regulariser, RegulariserOnClass
from offeval.estimators.returns import bellman_errors, returns_of
from offeval.estimators.weight_constraints import weight_constraints
from offeval.functions import FeatureMap, FunctionClass, LinearFunction, PairFunction
from offeval.functions.features import Role
from offeval.inference import Scores
from offeval.problem import Target
from offeval.solver import SquareSystem
from offeval.solver.saddle import orthonormal_axes

SINGLE_PRECISION_FLOOR = 1e-6
"""Added to the diagonal of a rich class's Gram matrix, in proportion: below it, directions are rounding."""


@dataclass(frozen=True, eq=False)
class Functions:
    """The q and w of one solve: the one that was asked for, and its companion from the transposed problem."""

    q: LinearFunction
    w: LinearFunction
    diagnostics: dict[str, float]


@dataclass(frozen=True, eq=False)
class Minimax(Estimator):
    """What the value problem and the weight problem share, which is nearly everything."""

    functions: FunctionClass
    discriminators: FunctionClass | None = None
    """By default the same class as the functions."""
    measure: MeasureName | Measure | None = None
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

    role: ClassVar[Role]
    default_measure: ClassVar[MeasureName]

    def __post_init__(self) -> None:
        for name in ("functions", "discriminators"):
            if not isinstance(getattr(self, name) or self.functions, FunctionClass):
                raise SettingError(f"{name} must be a class such as Tabular(), Linear(features), Kernel() or Neural().")
        is_named = isinstance(self.measure, str) and self.measure in get_args(MeasureName)
        if not (is_named or self.measure is None or isinstance(self.measure, Measure)):
            raise SettingError(f"measure must be one of {get_args(MeasureName)}, Measure.samples or Measure.rows.")
        if self.ball not in (None, "log", "class"):
            raise SettingError(f'ball must be "log" or "class", not {self.ball!r}.')
        if self.bound is not None and not self.bound > 0:
            raise SettingError(f"bound must be above 0, or math.inf for none, not {self.bound}.")
        if self.penalty is not None and not 0 <= self.penalty < np.inf:
            raise SettingError(f"penalty must be 0 or more, not {self.penalty}.")
        if self.regulariser is not None and self.measure == "none":
            raise SettingError('A regulariser needs a measure to be averaged under, but measure is "none".')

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
            system = SquareSystem.factor(equations.operator, equations.current.diagonal())
            solution = Solution(
                equations.solve(lambda right, _: system.solve(right)),
                companion.solve(lambda right, _: system.adjoint(right)),
            )
        else:
            solution = self._play(target, self._game(target, equations, companion, without), without)
        fitted = LinearFunction(own, solution.coefficients, prior, self._floor)
        partner = LinearFunction(other, solution.companion)
        return Functions(*((fitted, partner) if self.role == "q" else (partner, fitted)), solution.diagnostics)

    def _feature_maps(self, target: Target) -> tuple[FeatureMap, FeatureMap]:
        own = self.functions.feature_map(target, self.role)
        return own, own if self.discriminators is None else self.discriminators.feature_map(target, self.role)

    def _prior(self, target: Target) -> PairFunction | None:
        problem = target.problem
        if self.prior is not None:
            return problem.shared((self, "prior"), lambda: as_prior(self.prior, problem, self.role))
        if self.role == "q" and self._feature_maps(target)[0].needs_regularising:
            return problem.shared("average level", lambda: average_level(problem))
        return None

    def _is_square(self, target: Target) -> bool:
        """With one hard constraint for each logged pair, no regulariser has anything left to choose."""
        own, other = self._feature_maps(target)
        return own.is_sparse and other is own and self.bound in (None, np.inf) and not self.bare

    def _game(self, target: Target, equations: Equations, companion: Equations, without: int | None) -> Game:
        own, other = self._feature_maps(target)
        penalty = float(self.role == "q" and own.needs_regularising) if self.penalty is None else self.penalty
        is_class_ball = self.ball == "class" or (self.ball is None and self.role == "w" and other.needs_regularising)
        holds_unseen = not (self.bare or own.needs_regularising)
        regulariser = self.regulariser and RegulariserOnClass(
            self.regulariser, own, self._pairs(target), target.problem.data
        )
        return Game(
            equations,
            companion,
            self._measure_gram(target, own, without),
            penalty,
            np.eye(equations.current.shape[0]) if is_class_ball else _log_axes(target, other, without),
            _log_axes(target, own, without) if holds_unseen else None,
            regulariser,
        )

    def _play(self, target: Target, game: Game, without: int | None) -> Solution:
        if self.bound is not None:
            return game.solve(radius=None if self.bound == np.inf else self.bound)
        if not any(features.needs_regularising for features in self._feature_maps(target)):
            return game.solve()
        return game.solve(self._ridge(target, game) if without is None else self.solve(target).diagnostics["ridge"])

    @abstractmethod
    def _ridge(self, target: Target, game: Game) -> float: ...

    @property
    def _floor(self) -> float:
        return -np.inf

    def _measure_gram(self, target: Target, features: FeatureMap, without: int | None) -> Floats:
        name, logged = self.measure or self.default_measure, _log_gram(target, features, without)
        if name in ("log", "none"):
            return logged * (name == "log")
        pairs = (lambda: measures.start_pairs(target)) if name == "log+starts" else (lambda: self._pairs(target))
        gram = target.shared((self, "measure"), lambda: pairs().gram(features))
        return (logged + gram) / 2 if name == "log+starts" else gram

    def _pairs(self, target: Target) -> Pairs:
        problem = target.problem
        match self.measure or self.default_measure:
            case Measure() as measure:
                return measure.pairs(target)
            case "starts":
                return measures.start_pairs(target)
            case "log+starts":
                return (measures.log_pairs(problem) + measures.start_pairs(target)).scaled(0.5)
            case "uniform":
                return measures.uniform_pairs(problem)
            case "target":
                visits = MinimaxQ(self.functions).fit(target).visits
                assert visits is not None
                return measures.log_pairs(problem, visits.total.clip(0))
        return measures.log_pairs(problem)


@dataclass(frozen=True, eq=False)
class MinimaxQ(Minimax):
    """min over q, max over w, of  E_ν f(q − prior) + E_log w δ(q).  Its value is E q(s₀, π)."""

    role: ClassVar[Role] = "q"
    default_measure: ClassVar[MeasureName] = "log+starts"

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
    default_measure: ClassVar[MeasureName] = "log"

    def _is_square(self, target: Target) -> bool:
        return super()._is_square(target) and not self.fix_mass  # tabular weights are never negative anyway

    def _game(self, target: Target, equations: Equations, companion: Equations, without: int | None) -> Game:
        game = super()._game(target, equations, companion, without)
        if self.reward_term:
            game = replace(game, slope=-companion.moments[:, 0])
        if not (self.nonnegative or self.fix_mass):
            return game
        features, prior = self._feature_maps(target)[0], self._prior(target)
        constraints = weight_constraints(target.problem, features, prior, self.nonnegative, self.fix_mass, without)
        return replace(game, constraints=constraints)

    def _ridge(self, target: Target, game: Game) -> float:
        """Weights trade their variance against the size of the q that they must balance: the value problem's ridge."""
        mirror = MinimaxQ(self.discriminators or self.functions, self.discriminators and self.functions)
        return mirror.solve(target).diagnostics.get("ridge", 0.0)

    @property
    def _floor(self) -> float:
        return 0.0 if self.nonnegative else -np.inf


def _log_gram(target: Target, features: FeatureMap, without: int | None) -> Floats:
    gram = dense(current_moments(target.problem, features, features).mean(without))
    return gram + SINGLE_PRECISION_FLOOR * np.diag(np.diag(gram)) if features.needs_regularising else gram


def _log_axes(target: Target, features: FeatureMap, without: int | None) -> Floats:
    """Orthonormal under the log, and spanning only what it shows."""
    key = ("log axes", features, without)
    return target.problem.shared(key, lambda: orthonormal_axes(_log_gram(target, features, without)))
