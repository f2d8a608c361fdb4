"""The behaviour, estimated from the log. Each row is judged by models that were fitted without its episode."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import TypeAlias

import numpy as np
from scipy import special

from offeval.arrays import Encoded, Floats, Ints, slices
from offeval.data import Dataset
from offeval.data.rows import Transitions
from offeval.errors import SettingError
from offeval.estimators.action_regression import CENTRES, feature_sets, fit_linear, fit_logistic, masked
from offeval.estimators.propensities import MOST_ACTIONS, Features
from offeval.problem import Problem
from offeval.spaces import RowIndex, Schema

Model: TypeAlias = Callable[[Transitions, Transitions], Floats]
"""Fits on the first rows, and gives the log-probability of the actions in the second."""

FOLDS = 4
MOST_TRAINING_ROWS = 20_000
PSEUDO_COUNTS = (0.5, 2.0, 8.0, 32.0, 1e9)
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
    for features in feature_sets(observations, problem.sample.rows.states, rng):
        if actions.is_finite:
            yield partial(_logistic, actions, features)
        else:
            yield from (partial(_regressed, density, features) for density in (_gaussian, _histogram))


def _counted(schema: Schema, states: RowIndex, strength: float, training: Transitions, held: Transitions) -> Floats:
    """Each state's own counts, plus `strength` rows that act as the whole log does."""
    counts = np.zeros((len(states), schema.size))
    np.add.at(counts, (states.find(training.states), schema.indices(training.actions)), 1)
    overall = counts.sum(axis=0) + 0.5
    logits = np.log(counts + strength * overall / overall.sum())
    return _log_softmax_at(schema, held, lambda part: logits[states.find(part)])


def _logistic(schema: Schema, features: Features, training: Transitions, held: Transitions) -> Floats:
    training = training[:MOST_TRAINING_ROWS]
    coefficients = fit_logistic(schema, features, training, training.masks)
    return _log_softmax_at(schema, held, lambda part: features(part) @ coefficients)


def _log_softmax_at(schema: Schema, rows: Transitions, logits: Features) -> Floats:
    def at(part: Transitions) -> Floats:
        log_probs = special.log_softmax(masked(logits(part.states), part.masks), axis=1)
        return log_probs[np.arange(len(part)), schema.indices(part.actions)]

    return np.concatenate([at(rows[part]) for part in slices(len(rows), schema.size + max(CENTRES))])


def _regressed(
    density: Callable[[Floats, Floats], Floats], features: Features, training: Transitions, held: Transitions
) -> Floats:
    """A mean that depends on the state, plus independent noise in each column that does not."""
    training = training[:MOST_TRAINING_ROWS]
    coefficients = fit_linear(features, training)
    means = [features(held.states[part]) @ coefficients for part in slices(len(held), len(coefficients))]
    seen, asked = training.actions - features(training.states) @ coefficients, held.actions - np.concatenate(means)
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
