"""Checks on the fields of a log, one value for each step."""

from typing import Any

import numpy as np
from gymnasium import spaces

from offeval.arrays import Batch, Bools, Floats
from offeval.data.origin import Origin
from offeval.errors import DataError
from offeval.spaces import Schema, as_batch, batch_length, check_numbers


def batch_field(values: Any, name: str, rows: int | None, space: spaces.Space[Any] | None, origin: Origin) -> Batch:
    with origin.naming(name):
        batch = as_batch(values, space)
        length = batch_length(batch)
        if rows is not None and length != rows:
            raise DataError(f"it has {length} rows where {rows} are needed. Give one for each.")
    return batch


def number_field(values: Any, name: str, rows: int | None, origin: Origin) -> Floats:
    column = batch_field(values, name, rows, spaces.Box(-np.inf, np.inf, ()), origin)
    with origin.naming(name):
        if not isinstance(column, np.ndarray) or column.size != len(column):
            raise DataError("it needs one number for each row.")
        return check_numbers(column.reshape(-1, 1))[:, 0].astype(np.float64, copy=False)


def flag_field(values: Any, name: str, rows: int, origin: Origin) -> Bools:
    """True and false, or 1 and 0. A field that is not given is false throughout."""
    if values is None:
        return np.zeros(rows, bool)
    numbers = number_field(values, name, rows, origin)
    refuse_rows((numbers != 0) & (numbers != 1), "a flag must be true or false, 1 or 0.", name, origin)
    return numbers == 1


def weight_field(values: Any, name: str, rows: int, origin: Origin) -> Floats:
    if values is None:
        return np.ones(rows)
    weights = number_field(values, name, rows, origin)
    refuse_rows(weights < 0, "a weight must be 0 or more.", name, origin)
    if not weights.any():
        raise origin.error("every weight is 0. At least one must be positive.", column=name)
    return weights


def probability_field(values: Any, rows: int, actions: Schema, origin: Origin) -> Floats | None:
    """The behaviour's probability of each logged action, or its density, which may pass 1."""
    if values is None:
        return None
    probs = number_field(values, "action_probs", rows, origin)
    is_impossible = (probs <= 0) | (actions.is_finite & (probs > 1 + 1e-6))
    problem = "the probability of a logged action must be above 0 and at most 1. Is this a logarithm or a percentage?"
    refuse_rows(is_impossible, problem, "action_probs", origin)
    return probs


def mask_field(values: Any, name: str, rows: int, actions: Schema, origin: Origin) -> Bools | None:
    """(rows, actions): which actions were allowed."""
    if values is None:
        return None
    batch = batch_field(values, name, rows, None, origin)
    if not actions.is_finite or np.shape(batch) != (rows, actions.size):
        problem = f"masks need one column for each action of {actions.space}, but have shape {np.shape(batch)}."
        raise origin.error(problem, column=origin.column_name(name))
    with origin.naming(name):
        return Schema(spaces.MultiBinary(actions.size)).encode(batch).astype(bool)


def refuse_rows(is_bad: Bools, problem: str, name: str, origin: Origin) -> None:
    if is_bad.any():
        raise origin.error(problem, int(is_bad.argmax()), origin.column_name(name))
