"""Checks on what a policy answers."""

from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike, NDArray

from offeval.arrays import Batch, Encoded, Floats
from offeval.errors import DataError, PolicyError
from offeval.spaces import Schema, UnknownLabelError

SUM_TOLERANCE = 1e-4
"""Room for single precision and for printed tables."""


class UnknownActionsError(PolicyError):
    """The policy names actions outside the action space. Where that was read off the log, it can be widened."""

    def __init__(self, message: str, labels: NDArray[Any]) -> None:
        super().__init__(message)
        self.labels = labels


class ProbabilityError(PolicyError):
    """One row of a policy's answer is no probability distribution."""

    def __init__(self, message: str, row: int) -> None:
        super().__init__(message)
        self.row = row


def checked_probs(values: ArrayLike, rows: int | None = None) -> Floats:
    """A matrix whose rows are probability distributions."""
    try:
        probs = np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise PolicyError(f"The policy's probabilities are not a matrix of numbers: {error}") from error
    if probs.ndim != 2 or (rows is not None and len(probs) != rows):
        raise PolicyError(
            f"The policy's probabilities have shape {probs.shape}; they need one row for each observation"
            f"{'' if rows is None else f' ({rows} here)'} and one column for each action."
        )
    totals = probs @ np.ones(probs.shape[1])
    is_off = ~(np.abs(totals - 1) <= SUM_TOLERANCE)
    if is_off.any() or probs.min(initial=0) < 0:
        row = int((is_off | (probs < 0).any(axis=1)).argmax())
        raise ProbabilityError(
            f"The policy's probabilities must be 0 or more and sum to 1, but row {row} is "
            f"{np.array2string(probs[row], threshold=12)}, with sum {totals[row]:g}.",
            row,
        )
    return probs / totals[:, None]


def fit_probs_to_space(probs: Floats, schema: Schema) -> Floats:
    if not schema.is_finite:
        raise PolicyError(
            f"The policy gives probabilities, but the actions are continuous ({schema.space}). "
            "Declare a discrete action space, or use Policy.from_sampler or Policy.from_function."
        )
    if probs.shape[1] != schema.size:
        raise UnknownActionsError(
            f"The policy gives {probs.shape[1]} probabilities, but the action space {schema.space} has "
            f"{schema.size} actions. Give one for each, or declare the whole action space.",
            np.arange(probs.shape[1]),
        )
    return probs


def encode_actions(actions: Batch, schema: Schema, rows: int) -> Encoded:
    try:
        encoded = schema.encode(actions)
    except UnknownLabelError as error:
        raise UnknownActionsError(f"The policy's action {error.problem}", error.labels) from error
    except DataError as error:
        raise PolicyError(f"The policy's actions do not fit the action space: {error}") from error
    if len(encoded) != rows:
        raise PolicyError(f"The policy gave {len(encoded)} actions for {rows} observations; it must take a batch.")
    return encoded


def conformed_actions(actions: Batch, schema: Schema, rows: int) -> Batch:
    """Checked, and in the space's own form. One discrete action is checked in plain Python, which is far quicker."""
    space = schema.space
    is_lone = isinstance(actions, np.ndarray) and actions.shape == (rows,) == (1,) and actions.dtype == space.dtype
    if is_lone and isinstance(space, spaces.Discrete) and 0 <= actions.item() - space.start < space.n:
        return actions
    return schema.decode(encode_actions(actions, schema, rows))
