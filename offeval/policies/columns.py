"""A target that is written in the log, for users who have its answers but no callable."""

import fnmatch
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from offeval.arrays import Batch, Encoded, Floats
from offeval.errors import PolicyError
from offeval.policies.answers import ProbabilityError, checked_probs
from offeval.policies.headers import outputs_of_columns
from offeval.policies.lookup import LoggedActionPolicy, LoggedProbsPolicy, Lookup
from offeval.policies.outputs import Outputs
from offeval.policies.policy import Policy
from offeval.spaces import CellError, Schema, UnknownLabelError, as_batch, column_names

AGREEMENT = 1e-4
"""Answers that differ by less than this share of their column's scale are the same, printed or rounded twice."""


class Log(Protocol):
    """What is read of a `Dataset`."""

    @property
    def observation_schema(self) -> Schema: ...
    @property
    def action_schema(self) -> Schema: ...
    @property
    def logged(self) -> Any: ...
    @property
    def starts(self) -> Any: ...
    @property
    def origin(self) -> Any: ...


def policy_from_columns(data: Log, columns: str | Sequence[str] | ArrayLike, average: bool, nearest: bool) -> Policy:
    names, values = _select(data, columns)
    schema, lookup = data.action_schema, Lookup.of(data.observation_schema, data.logged, data.starts.states, nearest)
    target = _Target(data, names, lookup, average)
    policy: Policy
    if schema.is_finite and values.shape[1] > schema.width:
        outputs = outputs_of_columns(names, values.shape[1], schema)
        policy = LoggedProbsPolicy(lookup, target.by_observation(target.probs(values)), outputs)
    elif values.shape[1] != schema.width:
        raise PolicyError(
            f"The target has {values.shape[1]} columns, but actions in {schema.space} have {schema.width}."
        )
    elif schema.is_finite and schema.width == 1:
        labels, codes = np.unique(target.labels(values[:, 0]), return_inverse=True)
        if average:
            shares = np.zeros((len(lookup.index), len(labels)))
            np.add.at(shares, (target.places, codes), 1 / np.bincount(target.places)[target.places])
            policy = LoggedProbsPolicy(lookup, shares, Outputs(labels))
        else:
            policy = LoggedActionPolicy(lookup, labels[target.agreed(codes[:, None], 0)[:, 0]])
    else:
        with data.origin.naming(target.title):
            actions = schema.encode(values)
        tolerance = 0 if schema.is_finite else AGREEMENT * np.abs(actions).max(axis=0)
        policy = LoggedActionPolicy(lookup, schema.decode(target.agreed(actions, tolerance)))
    return policy.on(data.observation_schema.space, schema.space)


def _select(data: Log, columns: Any) -> tuple[list[str], NDArray[Any]]:
    """The names of the chosen columns, if they have any, and their values as one matrix."""
    rows, names = len(data.logged), []
    kept: Mapping[str, NDArray[Any]] = data.origin.kept
    patterns = [columns] if isinstance(columns, str) else columns
    if isinstance(patterns, list | tuple) and all(isinstance(pattern, str) for pattern in patterns):
        is_labels = len(patterns) == rows and not any(_matching(pattern, kept) for pattern in set(patterns))
        if isinstance(columns, str) or not is_labels:
            names = list(dict.fromkeys(name for pattern in patterns for name in _required(pattern, kept)))
    if names:
        values = np.column_stack([kept[name] for name in names])
    else:
        names, values = column_names(columns), np.asarray(columns)
        if data.origin.rows is not None and (np.diff(data.origin.rows) < 0).any():
            raise PolicyError(
                "The log's rows were put in order as it was read, so bare values cannot be matched to them. Make the "
                'target a column of the table, load that with keep=["NAME"], and pass "NAME".'
            )
    if values.shape[:1] != (rows,):
        raise PolicyError(f"The target's values have shape {values.shape}, but the log has {rows:,} rows.")
    return names, values.reshape(rows, -1)


def _matching(pattern: str, kept: Mapping[str, Any]) -> list[str]:
    if pattern in kept:
        return [pattern]
    names = [name for name in kept if fnmatch.fnmatchcase(name.casefold(), pattern.casefold())]
    return sorted(names, key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(20), name))


def _required(pattern: str, kept: Mapping[str, Any]) -> list[str]:
    if names := _matching(pattern, kept):
        return names
    raise PolicyError(f"No kept column matches {pattern!r}; kept: {list(kept)}. Load the log with keep=[{pattern!r}].")


@dataclass(frozen=True, eq=False)
class _Target:
    """Checks the target's columns, and reports faults by the log's own rows."""

    data: Log
    names: list[str]
    lookup: Lookup
    average: bool

    @property
    def title(self) -> str:
        return ", ".join(self.names[:3]) + ("…" if len(self.names) > 3 else "") or "target"

    @cached_property
    def places(self) -> NDArray[Any]:
        observations: Batch = self.data.observation_schema.decode(self.data.logged.states)
        return self.lookup.find(observations)

    def probs(self, values: NDArray[Any]) -> Floats:
        try:
            return checked_probs(values)
        except ProbabilityError as error:
            raise self._error(
                f"probabilities must be 0 or more and sum to 1, not {values[error.row]}.", error.row
            ) from None

    def labels(self, values: NDArray[Any]) -> NDArray[Any]:
        """Labels that the log never took pass: a space that was read off the log can be widened."""
        schema = self.data.action_schema
        try:
            schema.encode(values)
        except UnknownLabelError as error:
            if error.labels.dtype.kind == "f" and (error.labels % 1).any() and schema.space.dtype != float:
                mend = "Give one column of actions, or one column of probability for each action."
                raise self._error(f"{values[error.row]} is no action of {schema.space}. {mend}", error.row) from None
        except CellError as error:
            raise self._error(error.problem, error.row) from None
        return as_batch(values)

    def by_observation(self, probs: Floats) -> Floats:
        if not self.average:
            return self.agreed(probs, AGREEMENT)
        totals = np.stack([np.bincount(self.places, column) for column in probs.T], axis=1)
        return totals / totals.sum(axis=1, keepdims=True)

    def agreed(self, values: Encoded, tolerance: Any) -> Encoded:
        """One row for each distinct observation, on which all its rows must agree."""
        firsts = np.unique(self.places, return_index=True)[1]
        differs = (np.abs(values - values[firsts][self.places].astype(float)) > tolerance).any(axis=1)
        if differs.any():
            row = int(differs.argmax())
            other = self.data.origin.row_numbers(firsts[self.places[row]])
            raise self._error(
                f"row {other} has the same observation but another answer, so the target depends on something that "
                "the observation lacks. Add that to the observation. If the answers are random draws of one discrete "
                "policy, pool them with average=True (on the command line, add ,average).",
                row,
            )
        return values[firsts]

    def _error(self, problem: str, row: int) -> PolicyError:
        return PolicyError(str(self.data.origin.error(problem, row, self.title)))
