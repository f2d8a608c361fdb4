"""Regression of the logged actions on features of the state."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import TypeAlias

import numpy as np
import scipy
from scipy import special

from offeval.arrays import Bools, Encoded, Floats
from offeval.data.rows import Transitions
from offeval.functions.distances import squared_distances
from offeval.functions.embedding import Embedding
from offeval.spaces import Schema

Features: TypeAlias = Callable[[Encoded], Floats]

CENTRES = (0, 24, 128)
RIDGE = 0.1


def feature_sets(schema: Schema, sample: Encoded, rng: np.random.Generator) -> Iterator[Features]:
    """A constant; then the state itself, with more and more bumps around logged states."""
    embed = Embedding.fit(schema, sample)

    def with_bumps(centres: Floats, states: Encoded) -> Floats:
        points = embed(states)
        bumps = np.exp(-squared_distances(points, centres) / embed.columns)
        return np.column_stack([np.ones(len(points), points.dtype), points, bumps])

    yield lambda states: np.ones((len(states), 1), np.float32)
    for count in CENTRES:
        yield partial(with_bumps, embed(rng.permutation(sample)[:count]))


def fit_logistic(schema: Schema, features: Features, rows: Transitions, masks: Bools | None) -> Floats:
    """The coefficients of a multinomial logistic regression with a light ridge."""
    inputs, whitening = _whitened(features(rows.states))
    taken = np.arange(len(rows)), schema.indices(rows.actions)

    def loss(flat: Floats) -> tuple[float, Floats]:
        logits = inputs @ flat.reshape(-1, schema.size).astype(inputs.dtype)
        log_probs = special.log_softmax(masked(logits, masks), axis=1)
        errors = np.exp(log_probs)
        errors[taken] -= 1
        total = RIDGE * flat @ flat / 2 - log_probs[taken].sum(dtype=float)
        return total / len(inputs), (RIDGE * flat + (inputs.T @ errors).ravel()) / len(inputs)

    # Stopping short only costs fit, which the held-out rows then count against this model.
    start = np.zeros(inputs.shape[1] * schema.size)
    best = scipy.optimize.minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": 40}).x
    return whitening @ best.reshape(-1, schema.size)


def fit_linear(features: Features, rows: Transitions) -> Floats:
    """The coefficients of the mean of continuous actions."""
    inputs, whitening = _whitened(features(rows.states))
    return whitening @ np.linalg.solve(inputs.T @ inputs + RIDGE * np.eye(len(whitening)), inputs.T @ rows.actions)


def masked(logits: Floats, masks: Bools | None) -> Floats:
    return logits if masks is None else np.where(masks, logits, -np.inf)


def _whitened(inputs: Floats) -> tuple[Floats, Floats]:
    """The inputs in about orthonormal axes, and the matrix that takes them there."""
    precise = inputs.astype(np.float64)
    variances, axes = np.linalg.eigh(precise.T @ precise / len(inputs))
    whitening = axes / np.sqrt(variances.clip(0) + 1 / len(inputs))
    return inputs @ whitening.astype(inputs.dtype), whitening
