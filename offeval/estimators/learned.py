"""What estimators owe to a class that learns its features: a place to start from, and an account of the training."""

from dataclasses import replace

import numpy as np

from offeval.estimators.estimator import Fit
from offeval.estimators.returns import influence_of, start_values
from offeval.functions import FeatureMap, FunctionClass, PairFunction
from offeval.functions.features import Role
from offeval.functions.neural import Neural, NeuralFeatures
from offeval.inference import Finding
from offeval.problem import Problem, Target

RIDGE_ROWS = 4
"""The network has fitted its last layer already, so it takes the evidence of this many rows to move it."""
WEIGHT_RIDGE_SHARE = 0.03
"""A network's q lies along faint directions of its features. Weights must balance those too, or they see no gap."""
MOST_UNSETTLED = 0.1
"""As a share of the value, or of q's variation where that is larger."""


def features_around(functions: FunctionClass, target: Target, role: Role, prior: PairFunction | None) -> FeatureMap:
    """A network learns only what the prior lacks. Fixed features take no notice of it."""
    if isinstance(functions, Neural):
        return functions.feature_map(target, role, prior)
    return functions.feature_map(target, role)


def centre(features: FeatureMap, prior: PairFunction | None) -> PairFunction | None:
    """What the solve corrects: the prior, plus whatever a network has learned on top of it."""
    return (features.own_q or prior) if isinstance(features, NeuralFeatures) else prior


def is_learned(features: FeatureMap) -> bool:
    return isinstance(features, NeuralFeatures)


def value_ridge(problem: Problem, features: FeatureMap, by_evidence: float) -> float:
    """Off-policy, an unrestrained last layer can undo a network's work. A table needs no restraint."""
    if not isinstance(features, NeuralFeatures):
        return by_evidence
    return 0.0 if features.is_table else max(by_evidence, RIDGE_ROWS * problem.tally.squared_weights)


def weight_ridge_share(features: FeatureMap) -> float:
    """Of the largest ridge that a fixed class allows its weights."""
    return WEIGHT_RIDGE_SHARE if isinstance(features, NeuralFeatures) else 1.0


def with_training_checked(target: Target, fit: Fit, features: FeatureMap) -> Fit:
    """Count the network's error of fitting in the interval, and withhold trust where it has not settled.

    The gap is how far the Bellman errors that remain, weighted by w, would still move the value.
    """
    if not isinstance(features, NeuralFeatures):
        return fit
    training, scores = features.training, fit.scores
    gap = abs(fit.diagnostics["j_dr"] - scores.value)
    diagnostics = {**fit.diagnostics, "gap": gap, "network_backups": training.backups}
    if features.is_table:
        return replace(fit, diagnostics=diagnostics)
    diagnostics |= {"drift": training.drift, "optimism": training.optimism}
    doubt = float(np.hypot(gap, training.drift))
    findings = fit.findings
    if doubt > max(MOST_UNSETTLED * max(abs(scores.value), training.spread), 2 * scores.standard_error):
        findings += (_unsettled(training.drift, gap),)
    assert fit.q is not None
    # Only the rows' share of the error is understated by a network that has learned them by heart.
    of_starts = influence_of(target.problem, start_values(target, fit.q), np.zeros(len(target.problem.rows)))
    influence = of_starts + training.optimism * (scores.influence - of_starts)
    widened = replace(scores, influence=influence, doubt=(scores.doubt[0] + doubt, scores.doubt[1] + doubt))
    return replace(fit, scores=widened, findings=findings, diagnostics=diagnostics)


def _unsettled(drift: float, gap: float) -> Finding:
    return Finding(
        "not-converged",
        f"The network has not converged: its last backups moved the value by {drift:.3g}, "
        f"and the Bellman errors that remain would move it by {gap:.3g}.",
        'Train for longer, with Neural(steps=...) or effort="thorough", or log more of what this policy does.',
        blocks_trust=True,
    )
