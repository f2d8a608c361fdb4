"""Fitted Q evaluation: regress r + γ q(s′, π) on (s, a), again and again."""

import math
from dataclasses import KW_ONLY, dataclass, replace

import numpy as np

from offeval.errors import SettingError, check_count
from offeval.estimators import learned
from offeval.estimators.bounds import plausible_values
from offeval.estimators.equations import BellmanMoments
from offeval.estimators.estimator import Estimator, Fit
from offeval.estimators.fqe_backups import Backups, Iterate
from offeval.estimators.minimax import MinimaxQ
from offeval.estimators.priors import Prior, as_prior, average_level
from offeval.estimators.returns import returns_of
from offeval.estimators.sums import RowSum
from offeval.functions import FeatureMap, FunctionClass, Kernel, LinearFunction, PairFunction
from offeval.functions.neural import Neural, NeuralFeatures
from offeval.inference import Finding, Scores
from offeval.problem import Problem, Target

TRUNCATION = 1e-8
"""By default, the backups go on until the discount leaves this share of the return uncounted."""
MOST_BACKUPS = 100_000
MOST_REMAINING = 0.01
"""As a share of q's size."""


@dataclass(frozen=True, eq=False)
class FQE(Estimator):
    """Backups under squared loss, starting from the prior. Its value is E q(s₀, π)."""

    functions: FunctionClass
    _: KW_ONLY
    backups: int | None = None
    """At most; they stop once q no longer changes. By default they follow from the discount, or the horizon."""
    prior: Prior | None = None
    """What q is where the log is silent. By default 0, or for a rich class the log's average level."""

    def __post_init__(self) -> None:
        if not isinstance(self.functions, FunctionClass):
            raise SettingError("functions must be a class such as Tabular(), Linear(features), Kernel() or Neural().")
        if self.backups is not None:
            check_count(self.backups, "backups")
        if self.backups is not None and isinstance(self.functions, Neural) and self.functions.steps is not None:
            raise SettingError("backups and Neural's steps both set the length of the training. Give only one.")

    def early_sums(self, target: Target) -> list[RowSum]:
        if not isinstance(self.functions, Kernel):
            return []
        features = self.functions.feature_map(target, "q")
        prior = _starting_point(target.problem, features, self._given_prior(target.problem))
        return BellmanMoments.of(target, features, features).sums_for_values(prior)

    def fit(self, target: Target) -> Fit:
        functions, prior = self._functions, self._given_prior(target.problem)
        count, features = self._count(target.problem), learned.features_around(functions, target, "q", prior)
        if isinstance(features, NeuralFeatures) and features.own_q is not None and not features.is_table:
            # The network has made the backups. Its last layer gives the weights that judge them.
            w = MinimaxQ(functions, prior=prior).solve(target).w
            fit = _fit_of(target, features.own_q, w)
        else:
            fit = _by_least_squares(target, features, _starting_point(target.problem, features, prior), count)
        return learned.with_training_checked(target, fit, features)

    @property
    def _functions(self) -> FunctionClass:
        if isinstance(self.functions, Neural) and self.backups is not None:
            return self.functions.with_backups(self.backups)
        return self.functions

    def _given_prior(self, problem: Problem) -> PairFunction | None:
        prior = self.prior
        return None if prior is None else problem.shared((self, "prior"), lambda: as_prior(prior, problem, "q"))

    def _count(self, problem: Problem) -> int:
        if problem.horizon is not None and (self.backups or math.inf) < problem.horizon:
            raise SettingError(
                f"A horizon of {problem.horizon} takes as many backups, not {self.backups}. "
                "Leave backups unset, or lower the horizon."
            )
        if self.backups is not None:
            return self.backups
        if problem.gamma == 1:
            return MOST_BACKUPS
        return min(MOST_BACKUPS, 1 + math.ceil(math.log(TRUNCATION) / math.log(max(problem.gamma, TRUNCATION))))


def _by_least_squares(target: Target, features: FeatureMap, prior: PairFunction | None, count: int) -> Fit:
    moments = BellmanMoments.of(target, features, features)
    equations = moments.for_values(prior, None)
    backups = Backups.stable(target.problem, equations, features)
    # The transposed backups give the value's gradient in the rewards, which is w.
    values, weights = (backups.run(each, count) for each in (equations, moments.for_weights(None, None)))
    q, w = LinearFunction(features, values.coefficients, prior), LinearFunction(features, weights.coefficients)
    fit, (low, high) = _fit_of(target, q, w), plausible_values(target.problem)
    doubt, size = min(values.remaining, high - low), max(abs(fit.scores.value), values.size)
    return replace(
        fit,
        scores=replace(fit.scores, doubt=(doubt, doubt)),
        is_tabular=features.is_sparse,
        findings=(_not_converged(values),) if values.remaining > MOST_REMAINING * size else (),
        diagnostics={**fit.diagnostics, "backups": values.backups, "residual": values.change, "ridge": backups.ridge},
    )


def _fit_of(target: Target, q: PairFunction, w: PairFunction) -> Fit:
    returns = returns_of(target, [q], [w])
    return Fit(Scores(returns.from_q, returns.influence), q, w, returns.visits, diagnostics=returns.diagnostics)


def _starting_point(problem: Problem, features: FeatureMap, given: PairFunction | None) -> PairFunction | None:
    prior = learned.centre(features, given)
    if prior is None and features.needs_regularising:
        return average_level(problem)
    return prior


def _not_converged(values: Iterate) -> Finding:
    seen = f"FQE has not converged after {values.backups:,} backups"
    if np.isfinite(values.remaining):
        seen += f": more of them would move q by about {values.remaining:.3g}."
        return Finding("not-converged", seen, "Raise backups, or use MinimaxQ, which needs none.", blocks_trust=True)
    advice = "Backups can diverge off-policy, or where episodes never end. Try MinimaxQ, or a lower gamma."
    return Finding("not-converged", f"{seen}, and its changes are not shrinking.", advice, blocks_trust=True)
