"""The doubly robust return: right when either function is."""

from dataclasses import dataclass

from offeval.errors import SettingError
from offeval.estimators.estimator import Estimator, Fit
from offeval.estimators.minimax_base import Minimax
from offeval.estimators.priors import Prior, as_prior
from offeval.estimators.returns import returns_of
from offeval.functions import PairFunction
from offeval.functions.features import Role
from offeval.inference import Scores
from offeval.problem import Target

CORRECTED = ("held-back", "rests-on-prior")
"""Findings on the return of one function alone, which the other function corrects."""


@dataclass(frozen=True, eq=False)
class DoublyRobust(Estimator):
    """E q(s₀, π) + E w δ(q) / (1 − γ). With enough episodes, each meets functions that were fitted without it.

    `q` and `w` are estimators, or fixed functions in any form that a prior takes.
    """

    q: Estimator | Prior
    w: Estimator | Prior

    @property
    def can_stream(self) -> bool:
        return all(part.can_stream for part in (self.q, self.w) if isinstance(part, Estimator))

    def fit(self, target: Target) -> Fit:
        q, w = _function(self.q, "q", target, None), _function(self.w, "w", target, None)
        returns = whole = returns_of(target, [q], [w])
        if target.problem.folds > 1:
            folds = range(target.problem.folds)
            qs, ws = ([_function(*source, target, fold) for fold in folds] for source in ((self.q, "q"), (self.w, "w")))
            returns = returns_of(target, qs, ws)
        parts = [_fit(source, target) for source in (self.q, self.w) if isinstance(source, Estimator)]
        findings = dict.fromkeys(finding for part in parts for finding in part.findings)
        return Fit(
            Scores(returns.doubly_robust, returns.influence),
            q,
            w,
            whole.visits,
            is_tabular=len(parts) == 2 and all(part.is_tabular for part in parts),
            findings=tuple(finding for finding in findings if finding.code not in CORRECTED),
            diagnostics=whole.diagnostics | {"j_dr": returns.doubly_robust, "td_error": returns.bellman_error},
        )


def _fit(estimator: Estimator, target: Target) -> Fit:
    return target.shared((estimator, "fit"), lambda: estimator.fit(target))


def _function(source: Estimator | Prior, role: Role, target: Target, without_fold: int | None) -> PairFunction:
    if isinstance(source, Minimax):
        return getattr(source.solve(target, without_fold), role)
    if not isinstance(source, Estimator):
        return as_prior(source, target.problem, role)
    function = getattr(_fit(source, target), role)
    if function is None:
        raise SettingError(f"{source.name} fits no {role} function, so it cannot be DoublyRobust's {role}.")
    return function
