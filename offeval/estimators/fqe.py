"""Fitted Q evaluation: regress r + γ q(s′, π) on (s, a), again and again."""

import math
import numbers
from dataclasses import KW_ONLY, dataclass

import numpy as np

from offeval.errors import SettingError
from offeval.estimators import learned
from offeval.estimators.bounds import plausible_values
from offeval.estimators.equations import BellmanMoments
from offeval.estimators.estimator import Estimator, Fit
from offeval.estimators.fqe_backups import Backups, Iterate
from offeval.estimators.priors import Prior, as_prior, average_level
from offeval.estimators.returns import returns_of
from offeval.functions import FeatureMap, FunctionClass, LinearFunction, PairFunction
from offeval.inference import Finding, Scores
from offeval.problem import Problem, Target

TRUNCATION = 1e-8
"""By default, the backups go on until the discount leaves this share of the return uncounted."""
MOST_BACKUPS = 100_000
MOST_REMAINING = 0.01
"""As a share of q's size."""


@dataclass(frozen=True, eq=False)
class FQE(Estimator):
    """Backups under squared loss, starting from the prior. Its value is E q(s₀, π).

    A neural class makes its own backups first; these then go on in its last layer.
    """

    functions: FunctionClass
    _: KW_ONLY
    backups: int | None = None
    """At most; they stop once q no longer changes. By default they follow from the discount, or the horizon."""
    prior: Prior | None = None
    """What q is where the log is silent. By default 0, or for a rich class the log's average level."""

    def __post_init__(self) -> None:
        if not isinstance(self.functions, FunctionClass):
            raise SettingError("functions must be a class such as Tabular(), Linear(features), Kernel() or Neural().")
        if self.backups is not None and not (isinstance(self.backups, numbers.Integral) and self.backups >= 1):
            raise SettingError(f"backups must be a whole number, 1 or more, not {self.backups!r}.")

    def fit(self, target: Target) -> Fit:
        problem, count, given = target.problem, self._count(target.problem), self._given_prior(target.problem)
        features = learned.features_around(self.functions, target, "q", given)
        prior = _starting_point(problem, features, given)
        moments = BellmanMoments.of(target, features, features)
        equations = moments.for_values(prior, None)
        backups = Backups.stable(problem, equations, features)
        values = backups.with_ridge(learned.least_ridge(problem, features)).run(equations, count)
        # The transposed backups give the value's gradient in the rewards, which is w.
        weights = backups.run(moments.for_weights(None, None), count)
        q, w = LinearFunction(features, values.coefficients, prior), LinearFunction(features, weights.coefficients)
        returns = returns_of(target, [q], [w])
        low, high = plausible_values(problem)
        doubt, size = min(values.remaining, high - low), max(abs(returns.from_q), values.size)
        fit = Fit(
            Scores(returns.from_q, returns.influence, doubt=(doubt, doubt)),
            q,
            w,
            returns.visits,
            is_tabular=features.is_sparse,
            findings=(_not_converged(values),) if values.remaining > MOST_REMAINING * size else (),
            diagnostics=returns.diagnostics | {"backups": values.backups, "residual": values.change},
        )
        return learned.with_training_checked(fit, features)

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


def _starting_point(problem: Problem, features: FeatureMap, given: PairFunction | None) -> PairFunction | None:
    prior = learned.centre(features, given)
    if prior is None and features.needs_regularising:
        return problem.shared("average level", lambda: average_level(problem))
    return prior


def _not_converged(values: Iterate) -> Finding:
    seen = f"FQE has not converged after {values.backups:,} backups"
    if np.isfinite(values.remaining):
        seen += f": more of them would move q by about {values.remaining:.3g}."
        return Finding("not-converged", seen, "Raise backups, or use MinimaxQ, which needs none.", blocks_trust=True)
    advice = "Backups can diverge off-policy, or where episodes never end. Try MinimaxQ, or a lower gamma."
    return Finding("not-converged", f"{seen}, and its changes are not shrinking.", advice, blocks_trust=True)
