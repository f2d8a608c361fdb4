"""The estimator that is used when none is named: one procedure for all logs, which says what it chose."""

import math
from dataclasses import dataclass, replace

from offeval.estimators.bounds import plausible_values
from offeval.estimators.estimator import Estimator, Fit
from offeval.estimators.minimax import MinimaxQ
from offeval.estimators.model_based import CRITIC, Model
from offeval.estimators.pooled import PooledTable
from offeval.estimators.support import outside_among, outside_neighbourhoods
from offeval.functions import FunctionClass, Kernel, Tabular
from offeval.functions.tabular import suits_a_table
from offeval.inference import Finding, Scores
from offeval.model import obstacle_to_modelling
from offeval.problem import Problem, Target

KERNEL = MinimaxQ(Kernel())
KERNEL_ERROR_FACTOR = 2.0
"""A kernel solve's error, bias included, over its standard error, where its Bellman errors are all noise."""
SMALLEST_RESIDUAL_RATIO = 0.1
SMALLEST_SHARE = 0.05
REFIT_SHARE = 0.3
MOST_DISAGREEMENT = 3.0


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

    def fit(self, target: Target) -> Fit:
        obstacle = obstacle_to_modelling(target)
        if suits_a_table(target.problem) and (self.selection or obstacle):
            table = PooledTable() if self.prior else MinimaxQ(Tabular())
            return _explained(table.fit(target), "The log's states repeat, so each logged pair got its own value.")
        if obstacle or not self.prior:
            reason = obstacle or "it was switched off"
            return _explained(KERNEL.fit_once(target), f"The kernel solve answered with no model, since {reason}.")
        model = Model(self.correction).fit(target)
        return _weigh(target, model) if self.selection else model


def default_class(problem: Problem) -> FunctionClass:
    return Tabular() if suits_a_table(problem) else Kernel()


def _weigh(target: Target, model: Fit) -> Fit:
    """Blend the model with the kernel solve, each in inverse proportion to its likely squared error."""
    kernel = CRITIC.fit_once(target)
    share = _kernel_share(target, model, kernel)
    if share > REFIT_SHARE:  # it matters, so it gets its full size
        kernel = KERNEL.fit_once(target)
        share = _kernel_share(target, model, kernel)
    share = 0.0 if share < SMALLEST_SHARE else 1.0 if share > 1 - SMALLEST_SHARE else share
    own, other = model.scores, kernel.scores
    scores = Scores(
        (1 - share) * own.value + share * other.value,
        (1 - share) * own.influence + share * other.influence,
        unshared=math.hypot((1 - share) * own.unshared, share * other.standard_error),
    )
    figures = model.diagnostics
    diagnostics = {**kernel.diagnostics, **figures, "kernel_value": other.value, "kernel_share": share}
    fit = replace(kernel if share > 0.5 else model, scores=scores, diagnostics=diagnostics)
    likely_gap = math.hypot(_model_error(target, model, kernel), _kernel_error(model, kernel))
    if 0 < share < 1 and abs(own.value - other.value) > MOST_DISAGREEMENT * likely_gap:
        fit = replace(fit, findings=(*fit.findings, _disagreement(own.value, other.value)))
    return _explained(
        fit,
        f"A learned model gave {figures['model_value']:.4g}, which the real rows put off by "
        f"{figures['model_gap']:.2g} ± {figures['model_gap_error']:.2g}; the kernel solve gave {other.value:.4g} "
        f"± {other.standard_error:.2g}. By their likely errors the model got {1 - share:.0%} of the weight.",
    )


def _kernel_share(target: Target, model: Fit, kernel: Fit) -> float:
    model_variance = _model_error(target, model, kernel) ** 2
    return model_variance / (model_variance + _kernel_error(model, kernel) ** 2 + 1e-300)


def _kernel_error(model: Fit, kernel: Fit) -> float:
    """Bellman errors that the model can explain are not noise but misfit, which a standard error understates."""
    noise_share = min(1.0, max(SMALLEST_RESIDUAL_RATIO, model.diagnostics["model_residual_ratio"]))
    return KERNEL_ERROR_FACTOR * kernel.scores.standard_error / noise_share


def _model_error(target: Target, model: Fit, kernel: Fit) -> float:
    """A model is also doubted as far as its runs stray from the log more than the policy's next steps do."""
    low, high = plausible_values(target.problem)

    def drift() -> float:
        assert model.occupancy is not None
        strayed = outside_among(target.problem, *model.occupancy).share
        return strayed and max(0.0, strayed - outside_neighbourhoods(target, kernel.visits).share)

    return math.hypot(model.scores.standard_error, target.shared("model drift", drift) ** 2 * (high - low))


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
