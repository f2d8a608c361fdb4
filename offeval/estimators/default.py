"""The estimator that is used when none is named: one procedure for all logs, which says what it chose."""

import math
from dataclasses import dataclass, replace

from offeval.estimators.contest import Contest
from offeval.estimators.estimator import Estimator, Fit
from offeval.estimators.minimax import MinimaxQ
from offeval.estimators.model_based import CRITIC, Model
from offeval.estimators.pooled import PooledTable
from offeval.estimators.sharpened import Sharpened
from offeval.estimators.sums import RowSum
from offeval.functions import FunctionClass, Kernel, Neural, Tabular
from offeval.functions.neural.inputs import image_shape
from offeval.functions.tabular import suits_a_table
from offeval.inference import Finding, Scores
from offeval.model import obstacle_to_modelling
from offeval.problem import Problem, Target

KERNEL = Sharpened(MinimaxQ(Kernel()))
SMALL_KERNEL = Sharpened(CRITIC)
NETWORK = MinimaxQ(Neural())
REFIT_SHARE = 0.3


@dataclass(frozen=True, eq=False)
class Default(Estimator):
    """A pooled table where states repeat; elsewhere a learned model, weighed against the kernel solve.

    Each switch leaves one part out, to show what it adds.
    """

    prior: bool = True
    """The learned model, or the pooled prior of a table."""
    correction: bool = True
    """The correction of the model on the real rows."""
    selection: bool = True
    """The choice of a table where states repeat, and of the kernel solve where the model is found out."""

    @property
    def can_stream(self) -> bool:
        return True

    def early_sums(self, target: Target) -> list[RowSum]:
        return self._choice(target)[0].early_sums(target)

    def fit(self, target: Target) -> Fit:
        chosen, reason = self._choice(target)
        if reason:
            return _explained(chosen.fit_once(target), reason)
        return _weigh(target, chosen.fit(target)) if self.selection else chosen.fit(target)

    def _choice(self, target: Target) -> tuple[Estimator, str | None]:
        """The model; or another estimator, and why it answers in the model's place."""
        obstacle = obstacle_to_modelling(target)
        if suits_a_table(target.problem) and (self.selection or obstacle):
            table = PooledTable() if self.prior else MinimaxQ(Tabular())
            return table, "The log's states repeat, so each logged pair got its own value."
        if image_shape(target.problem.data.observation_schema):
            return NETWORK, "Observations are images, so a network learned q's features."
        if obstacle or not self.prior:
            return KERNEL, f"The kernel solve answered with no model, since {obstacle or 'it was switched off'}."
        return Model(self.correction), None


def default_class(problem: Problem) -> FunctionClass:
    return Tabular() if suits_a_table(problem) else Kernel()


def _weigh(target: Target, model: Fit) -> Fit:
    """Blend the model with the kernel solve, each in inverse proportion to its likely squared error."""
    kernel = CRITIC.fit_once(target)
    contest = Contest.between(target, model, kernel)
    if contest.kernel_share:  # it matters, so it gets its correction, and its full size if it matters much
        kernel = (KERNEL if contest.kernel_share > REFIT_SHARE else SMALL_KERNEL).fit_once(target)
        contest = Contest.between(target, model, kernel)
    share, own, other, figures = contest.kernel_share, model.scores, kernel.scores, model.diagnostics
    scores = Scores(
        (1 - share) * own.value + share * other.value,
        (1 - share) * own.influence + share * other.influence,
        unshared=math.hypot((1 - share) * own.unshared, share * contest.kernel_doubt),
    )
    winner = kernel if share > 0.5 else model
    return _explained(
        replace(
            winner,
            scores=scores,
            findings=winner.findings + (_disagreement(own.value, other.value),) * contest.is_unsettled,
            diagnostics={**figures, "kernel_value": other.value, "kernel_share": share},
        ),
        f"A learned model gave {figures['model_value']:.4g}, and the real rows put its error at "
        f"{-figures['model_gap']:.2g} ± {figures['model_gap_error']:.2g}. The kernel solve gave {other.value:.4g} "
        f"± {other.standard_error:.2g}. By their likely errors, the model got {1 - share:.0%} of the weight.",
    )


def _explained(fit: Fit, reason: str) -> Fit:
    return replace(fit, findings=(*fit.findings, Finding("method", reason)))


def _disagreement(model: float, kernel: float) -> Finding:
    return Finding(
        "disagreement",
        f"The learned model ({model:.4g}) and the kernel solve ({kernel:.4g}) disagree far beyond their errors, "
        "and the log does not show which is right.",
        'Check that the observations hold all that decides what happens next, and try effort="thorough".',
        blocks_trust=True,
    )
