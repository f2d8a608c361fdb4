"""From the settings of a minimax estimator to its game and its solution, for either problem."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import ClassVar, Literal

import numpy as np

from offeval.arrays import Floats
from offeval.errors import SettingError
from offeval.estimators import learned
from offeval.estimators.equations import BellmanMoments, Equations
from offeval.estimators.estimator import Estimator, Fit
from offeval.estimators.game import Game, Solution, solve_square
from offeval.estimators.matrices import dense
from offeval.estimators.measures import Measure, MeasureLike, Pairs, as_measure, gram_under, log_pairs, pairs_under
from offeval.estimators.moments import log_axes
from offeval.estimators.priors import Prior, as_prior, average_level
from offeval.estimators.regulariser import Regulariser, RegulariserOnClass
from offeval.estimators.returns import check_agreement, returns_of
from offeval.estimators.sums import RowSum
from offeval.functions import FeatureMap, FunctionClass, Kernel, LinearFunction, PairFunction
from offeval.functions.features import Role
from offeval.functions.tabular import reached_pairs
from offeval.inference import Scores
from offeval.problem import Target

WEIGHT_PENALTY = 3000
"""As a multiple of the ridge, so that it too vanishes where the log leaves no doubt."""
MOST_PENALTY_ROWS = 10
LEAST_COMPANION_ROWS = 3e-5
"""A q with no noise needs no ridge, but the weights that come with it would then swing wildly."""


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

    @property
    def can_stream(self) -> bool:
        return True

    def fit(self, target: Target) -> Fit:
        solved = self.solve(target)
        returns = returns_of(target, [solved.q], [solved.w])
        scores = Scores(returns.from_q if self.role == "q" else returns.from_w, returns.influence)
        fit = Fit(
            scores,
            solved.q,
            solved.w,
            returns.visits,
            is_tabular=self._feature_maps(target)[0].is_sparse,
            findings=check_agreement(scores, returns) if self._is_restricted else (),
            diagnostics=returns.diagnostics | solved.diagnostics,
            discriminator=solved.discriminator,
        )
        return learned.with_training_checked(target, fit, self._feature_maps(target)[0])

    def early_sums(self, target: Target) -> list[RowSum]:
        if not (isinstance(self.functions, Kernel) and isinstance(self.discriminators, Kernel | None)):
            return []
        return self._moments(target).sums_for_values(self._prior(target) if self.role == "q" else None)

    def solve(self, target: Target, without_fold: int | None = None) -> Functions:
        """The functions from all rows, or from all but one fold."""
        return target.shared((self, without_fold), lambda: self._solve(target, without_fold))

    def _solve(self, target: Target, without: int | None) -> Functions:
        own, other = self._feature_maps(target)
        moments, prior = self._moments(target), self._prior(target, without)
        if self.role == "q":
            equations, companion = moments.for_values(prior, without), moments.for_weights(None, without)
        else:
            companion, equations = moments.for_values(None, without), moments.for_weights(prior, without)
        if self._is_square(target):
            solution = solve_square(equations, companion, self._gradient(target, companion, without))
        else:
            solution = self._play(target, self._game(target, equations, companion, without), without)
        fitted = LinearFunction(own, solution.coefficients, prior, self._floor)
        partner = LinearFunction(other, solution.companion)
        q, w = (fitted, partner) if self.role == "q" else (partner, fitted)
        return Functions(q, w, LinearFunction(other, solution.discriminator), solution.diagnostics)

    def _moments(self, target: Target) -> BellmanMoments:
        own, other = self._feature_maps(target)
        return BellmanMoments.of(target, *((own, other) if self.role == "q" else (other, own)))

    def _feature_maps(self, target: Target) -> tuple[FeatureMap, FeatureMap]:
        own = learned.features_around(self.functions, target, self.role, self._given_prior(target))
        other = own if self.discriminators is None else self.discriminators.feature_map(target, self.role)
        return reached_pairs(target) if self.bare and self.role == "q" and own.is_sparse else own, other

    def _given_prior(self, target: Target) -> PairFunction | None:
        problem, prior = target.problem, self.prior
        return None if prior is None else problem.shared((self, "prior"), lambda: as_prior(prior, problem, self.role))

    def _prior(self, target: Target, without: int | None = None) -> PairFunction | None:
        if without is not None and self._is_determined(target):
            # A pair that only the held-out fold shows keeps its value from all rows. No other pair feels a prior.
            return getattr(self.solve(target), self.role)
        prior = learned.centre(self._feature_maps(target)[0], self._given_prior(target))
        if prior is None and self._is_held_by_norm(target):
            return average_level(target.problem)
        return prior

    def _is_held_by_norm(self, target: Target) -> bool:
        """Whether it is the class's norm that keeps q near the prior where the log is silent."""
        return self.role == "q" and not self.bare and self._feature_maps(target)[0].needs_regularising

    def _is_determined(self, target: Target) -> bool:
        """With one hard constraint for each unknown, no regulariser has anything left to choose."""
        own, other = self._feature_maps(target)
        return other is own and self.bound in (None, np.inf) and not (self.bare or own.needs_regularising)

    def _is_square(self, target: Target) -> bool:
        return self._is_determined(target) and self._feature_maps(target)[0].is_sparse

    def _game(self, target: Target, equations: Equations, companion: Equations, without: int | None) -> Game:
        own, other = self._feature_maps(target)
        is_class_ball = self.ball == "class" or (self.ball is None and self.role == "w" and other.needs_regularising)
        holds_unseen = not (self.bare or own.needs_regularising)
        return Game(
            equations,
            companion,
            self._measure_weight(target) * dense(gram_under(self._measure(target), target, own, without)),
            float(self._is_held_by_norm(target)) if self.penalty is None else self.penalty,
            np.eye(equations.current.shape[0]) if is_class_ball else log_axes(target.problem, other, without),
            log_axes(target.problem, own, without) if holds_unseen else None,
            self._regulariser(target),
            self._slope(companion),
        )

    def _measure_weight(self, target: Target) -> float:
        """A level of q shows in the moments only 1 − γ times, so by default its norm must not count for more."""
        is_default = self.measure is None and self.regulariser is None and self._is_held_by_norm(target)
        if not is_default or target.problem.horizon or learned.is_learned(self._feature_maps(target)[0]):
            return 1.0
        return (1 - target.problem.mean_discount) ** 2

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
        own = self._feature_maps(target)[0]
        limit = largest_weight_ridge(target, own)
        if not ridge or learned.is_learned(own):
            return game.solve(ridge, companion_ridges=(0, limit))
        game = self._with_smooth_weights(target, game, min(WEIGHT_PENALTY * ridge, MOST_PENALTY_ROWS * limit), without)
        return game.solve(ridge, companion_ridges=(LEAST_COMPANION_ROWS * limit * (self.role == "q"), limit))

    @abstractmethod
    def _with_smooth_weights(self, target: Target, game: Game, penalty: float, without: int | None) -> Game:
        """The game with the class's norm added to the weights' own, unless the user has chosen that norm.

        Weights that can single out rows would punish q for the noise of each row, and so pull it toward 0.
        """

    @abstractmethod
    def _ridge(self, target: Target, game: Game) -> float: ...

    @property
    def _is_restricted(self) -> bool:
        """Whether the settings may keep the function from meeting moments that its class could meet."""
        return self.bound not in (None, np.inf)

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
            return target.shared((self, "occupancy"), lambda: self._occupancy(target))
        return self._given_measure

    def _occupancy(self, target: Target) -> Pairs:
        visits = type(self)(self.functions).fit(target).visits
        assert visits is not None
        return log_pairs(target.problem, visits.total.clip(0))

    def _regulariser(self, target: Target) -> RegulariserOnClass | None:
        if self.regulariser is None:
            return None
        pairs = pairs_under(self._measure(target), target).merged()
        return RegulariserOnClass(self.regulariser, self._feature_maps(target)[0], pairs, target.problem.data)


def largest_weight_ridge(target: Target, features: FeatureMap) -> float:
    """One row's worth. A prior that fits the log sends q's ridge to infinity; weights must not follow it to 0."""
    return target.problem.tally.squared_weights * learned.weight_ridge_share(features)
