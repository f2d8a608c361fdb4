"""How far to believe the learned model, and how far the kernel solve, judged without the truth."""

import math
from dataclasses import dataclass

from offeval.estimators.bounds import plausible_values
from offeval.estimators.estimator import Fit
from offeval.estimators.support import outside_neighbourhoods
from offeval.problem import Target

KERNEL_ERROR_FACTOR = 2.0
"""A kernel solve's error, bias included, over its standard error, where its Bellman errors are all noise."""
SMALLEST_RESIDUAL_RATIO = 0.1
CLEARLY_BETTER_RATIO = 0.95
MOST_DISAGREEMENT = 3.0
SMALLEST_SHARE = 0.05
NEGLIGIBLE_SHARE = 0.002
"""Of the range of possible values: a smaller distance is no disagreement, however exact the two claim to be."""


@dataclass(frozen=True)
class Contest:
    model_error: float
    kernel_error: float
    distance: float
    """Between the two values."""
    negligible: float
    kernel_doubt: float
    """What the kernel solve's bias adds to an interval, judging by its noise and by its distance from the model."""

    @staticmethod
    def between(target: Target, model: Fit, kernel: Fit) -> "Contest":
        low, high = plausible_values(target.problem)
        drift = target.shared("model drift", lambda: _drift(target, model, kernel))
        model_error = math.hypot(model.scores.standard_error, drift**2 * (high - low))
        # Bellman errors that the model can explain are not noise but misfit, which a standard error understates.
        ratio, distance = model.diagnostics["model_residual_ratio"], abs(model.scores.value - kernel.scores.value)
        kernel_error = KERNEL_ERROR_FACTOR * kernel.scores.standard_error / min(1, max(SMALLEST_RESIDUAL_RATIO, ratio))
        if ratio < CLEARLY_BETTER_RATIO:  # then a distance that the model's error cannot cover is the kernel's bias
            kernel_error = max(kernel_error, distance - MOST_DISAGREEMENT * model_error)
        return Contest(
            model_error,
            kernel_error,
            distance,
            NEGLIGIBLE_SHARE * (high - low),
            math.hypot(kernel.scores.standard_error, distance / 2),
        )

    @property
    def kernel_share(self) -> float:
        share = self.model_error**2 / (self.model_error**2 + self.kernel_error**2 + 1e-300)
        return 0.0 if share < SMALLEST_SHARE else 1.0 if share > 1 - SMALLEST_SHARE else share

    @property
    def is_unsettled(self) -> bool:
        """Both count, yet they are farther apart than their errors allow."""
        likely_distance = math.hypot(self.model_error, self.kernel_error)
        return 0 < self.kernel_share < 1 and self.distance > max(MOST_DISAGREEMENT * likely_distance, self.negligible)


def _drift(target: Target, model: Fit, kernel: Fit) -> float:
    """How much more of the model's runs leave the log than of the policy's own next steps do."""
    assert model.outside is not None
    strayed = model.outside.share
    return strayed and max(0.0, strayed - outside_neighbourhoods(target, kernel.visits).share)
