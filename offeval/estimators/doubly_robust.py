"""The doubly robust return: right when either function is."""

from dataclasses import dataclass

from offeval.estimators.estimator import Estimator, Fit
from offeval.estimators.returns import returns_of
from offeval.estimators.sources import Source, function_from
from offeval.estimators.sums import RowSum
from offeval.inference import Scores
from offeval.problem import Target

CORRECTED = ("held-back", "rests-on-prior")
"""Findings on the return of one function alone, which the other function corrects."""


@dataclass(frozen=True, eq=False)
class DoublyRobust(Estimator):
    """E q(s₀, π) + E w δ(q) / (1 − γ). With enough episodes, each meets functions that were fitted without it.

    `q` and `w` are estimators, or fixed functions in any form that a prior takes.
    """

    q: Source
    w: Source

    @property
    def can_stream(self) -> bool:
        return all(part.can_stream for part in self._estimators)

    def early_sums(self, target: Target) -> list[RowSum]:
        return [each for part in self._estimators for each in part.early_sums(target)]

    @property
    def _estimators(self) -> list[Estimator]:
        return [part for part in (self.q, self.w) if isinstance(part, Estimator)]

    def fit(self, target: Target) -> Fit:
        q, w = function_from(self.q, "q", target), function_from(self.w, "w", target)
        returns = whole = returns_of(target, [q], [w])
        if target.problem.folds > 1:
            folds = range(target.problem.folds)
            qs = [function_from(self.q, "q", target, fold) for fold in folds]
            ws = [function_from(self.w, "w", target, fold) for fold in folds]
            returns = returns_of(target, qs, ws)
        parts = [source.fit_once(target) for source in self._estimators]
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
