"""The behaviour, estimated from the log. Each row is judged by models that were fitted without its episode."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import TypeAlias

import numpy as np
from scipy import optimize, special

from offeval.arrays import Encoded, Floats, Ints, slices
from offeval.data import Dataset
from offeval.data.rows import Transitions
from offeval.errors import SettingError
from offeval.functions.embedding import Embedding, squared_distances
from offeval.problem import Problem
from offeval.spaces import RowIndex, Schema

Model: TypeAlias = Callable[[Transitions, Transitions], Floats]
"""Fits on the first rows, and gives the log-probability of the actions in the second."""
Features: TypeAlias = Callable[[Encoded], Floats]

FOLDS = 4
MOST_TRAINING_ROWS = 20_000
PSEUDO_COUNTS = (0.5, 2.0, 8.0, 32.0, 1e9)
CENTRES = (0, 24, 128)
RIDGE = 0.1
MOST_ACTIONS = 1024
MOST_ON_BOUND = 0.01


def estimated_log_probs(problem: Problem) -> Floats:
    """For each row of `data.logged`, from the model that predicts the held-out actions best."""
    rows, rng = problem.data.logged, problem.rng("behaviour")
    _check_estimable(problem.data)
    units = rows.episodes if rows.episodes[-1] >= 2 * FOLDS else np.arange(len(rows))
    folds = (rng.permutation(units[-1] + 1) % FOLDS)[units]
    splits = [(rng.permutation(np.flatnonzero(folds != fold)), folds == fold) for fold in range(FOLDS)]
    candidates = []
    for model in _models(problem, rng):
        log_probs = np.empty(len(rows))
        for training, is_held_out in splits:
            log_probs[is_held_out] = model(rows[training], rows[is_held_out])
        candidates.append(log_probs)
    return max(candidates, key=np.sum)


def _check_estimable(data: Dataset) -> None:
    schema, rows = data.action_schema, data.logged
    if len(rows) < 2 * FOLDS:
        reason = f"the log has fewer than {2 * FOLDS} rows"
    elif data.episodes is None and np.ptp(rows.weights):
        reason = "the tuples have weights"
    elif schema.is_finite and schema.size > MOST_ACTIONS:
        reason = f"there are more than {MOST_ACTIONS:,} actions"
    elif not schema.is_finite and schema.levels.any():
        reason = "the actions mix discrete and continuous parts"
    elif not schema.is_finite and _repeats_on_bound(rows.actions) > MOST_ON_BOUND * len(rows):
        reason = "continuous actions pile up on a bound, where they have no density"
    else:
        return
    raise SettingError(f"The behaviour cannot be estimated: {reason}. Pass it as behavior=, or log action_prob.")


def _repeats_on_bound(actions: Encoded) -> int:
    return int(max((actions == bound).sum(axis=0).max() for bound in (actions.min(axis=0), actions.max(axis=0)))) - 1


def _models(problem: Problem, rng: np.random.Generator) -> Iterator[Model]:
    observations, actions = problem.data.observation_schema, problem.data.action_schema
    if actions.is_finite:
        states = RowIndex.of(problem.data.logged.states)
        is_repeated = len(states) < len(problem.data.logged) and len(states) * actions.size <= 2**24
        for strength in PSEUDO_COUNTS if is_repeated else ():
            yield partial(_counted, actions, states, strength)
        if observations.is_finite and observations.width == 1 and is_repeated:
            return
    for features in _feature_sets(observations, problem.sample.rows.states, rng):
        if actions.is_finite:
            yield partial(_logistic, actions, features)
        else:
            yield from (partial(_regressed, density, features) for density in (_gaussian, _histogram))


def _feature_sets(schema: Schema, sample: Encoded, rng: np.random.Generator) -> Iterator[Features]:
    """A constant; then the state itself, with more and more bumps around logged states."""
    embed = Embedding.fit(schema, sample)

    def with_bumps(centres: Floats, states: Encoded) -> Floats:
        points = embed(states)
        bumps = np.exp(-squared_distances(points, centres) / embed.columns)
        return np.column_stack([np.ones(len(points), points.dtype), points, bumps])

    yield lambda states: np.ones((len(states), 1), np.float32)
    for count in CENTRES:
        yield partial(with_bumps, embed(rng.permutation(sample)[:count]))


def _counted(schema: Schema, states: RowIndex, strength: float, training: Transitions, held: Transitions) -> Floats:
    """Each state's own counts, plus `strength` rows that act as the whole log does."""
    counts = np.zeros((len(states), schema.size))
    np.add.at(counts, (states.find(training.states), schema.indices(training.actions)), 1)
    overall = counts.sum(axis=0) + 0.5
    logits = np.log(counts + strength * overall / overall.sum())
    return _log_softmax_at(schema, held, lambda part: logits[states.find(part)])


def _logistic(schema: Schema, features: Features, training: Transitions, held: Transitions) -> Floats:
    """Multinomial logistic regression with a light ridge."""
    training = training[:MOST_TRAINING_ROWS]
    inputs, whitening = _whitened(features(training.states))
    taken = np.arange(len(training)), schema.indices(training.actions)

    def loss(flat: Floats) -> tuple[float, Floats]:
        logits = inputs @ flat.reshape(-1, schema.size).astype(inputs.dtype)
        log_probs = special.log_softmax(_masked(logits, training), axis=1)
        errors = np.exp(log_probs)
        errors[taken] -= 1
        total = RIDGE * flat @ flat / 2 - log_probs[taken].sum(dtype=float)
        return total / len(inputs), (RIDGE * flat + (inputs.T @ errors).ravel()) / len(inputs)

    # Stopping short only costs fit, which the held-out rows then count against this model.
    start = np.zeros(inputs.shape[1] * schema.size)
    best = optimize.minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": 40}).x
    coefficients = whitening @ best.reshape(-1, schema.size)
    return _log_softmax_at(schema, held, lambda part: features(part) @ coefficients)


def _log_softmax_at(schema: Schema, rows: Transitions, logits: Features) -> Floats:
    def at(part: Transitions) -> Floats:
        log_probs = special.log_softmax(_masked(logits(part.states), part), axis=1)
        return log_probs[np.arange(len(part)), schema.indices(part.actions)]

    return np.concatenate([at(rows[part]) for part in slices(len(rows), schema.size + max(CENTRES))])


def _masked(logits: Floats, rows: Transitions) -> Floats:
    return logits if rows.masks is None else np.where(rows.masks, logits, -np.inf)


def _whitened(inputs: Floats) -> tuple[Floats, Floats]:
    """The inputs in about orthonormal axes, and the matrix that takes them there."""
    precise = inputs.astype(np.float64)
    variances, axes = np.linalg.eigh(precise.T @ precise / len(inputs))
    whitening = axes / np.sqrt(variances.clip(0) + 1 / len(inputs))
    return inputs @ whitening.astype(inputs.dtype), whitening


def _regressed(
    density: Callable[[Floats, Floats], Floats], features: Features, training: Transitions, held: Transitions
) -> Floats:
    """A mean that depends on the state, plus independent noise in each column that does not."""
    training = training[:MOST_TRAINING_ROWS]
    inputs, whitening = _whitened(features(training.states))
    weights = np.linalg.solve(inputs.T @ inputs + RIDGE * np.eye(len(whitening)), inputs.T @ training.actions)
    means = [features(held.states[part]) @ (whitening @ weights) for part in slices(len(held), len(whitening))]
    seen, asked = training.actions - inputs @ weights, held.actions - np.concatenate(means)
    return np.sum([density(*column) for column in zip(seen.T, asked.T, strict=True)], axis=0)


def _gaussian(seen: Floats, asked: Floats) -> Floats:
    variance = max(float(np.mean(seen**2)), 1e-300)
    return -(asked**2 / variance + np.log(2 * np.pi * variance)) / 2


def _histogram(seen: Floats, asked: Floats) -> Floats:
    """Bins of equal mass. The outer two stretch to hold every value."""
    bins = int(len(seen) ** (1 / 3))
    edges = np.quantile(seen, np.linspace(0, 1, bins + 1))
    edges[[0, -1]] = min(edges[0], asked.min()), max(edges[-1], asked.max())
    places: Ints = np.searchsorted(edges[1:-1], asked)
    return -np.log(bins * np.maximum(np.diff(edges), 1e-300))[places]
