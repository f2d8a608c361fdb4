"""Policies that are a table of probabilities, with one row for each state."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike, NDArray

from offeval.arrays import Batch, Floats
from offeval.errors import DataError, PolicyError
from offeval.policies.answers import checked_probs
from offeval.policies.headers import in_space_order
from offeval.policies.policy import FinitePolicy, Policy
from offeval.spaces import Labels, Schema, column_names


@dataclass(frozen=True, eq=False)
class TablePolicy(FinitePolicy):
    """Rows follow the order of the observation space; where their number differs, state i takes row i."""

    table: Floats

    @cached_property
    def row_schema(self) -> Schema:
        return Schema(self._space_of_rows())

    def raw_probs(self, observations: Batch) -> ArrayLike:
        schema = self.row_schema
        try:
            return self.table.take(schema.indices(schema.encode(observations)), axis=0)
        except DataError as error:
            raise PolicyError(
                f"The policy's table has {len(self.table)} rows, which do not cover the observations ({error})"
            ) from error

    def _space_of_rows(self) -> spaces.Space[Any]:
        schema = self.observation_schema
        if schema is not None and schema.is_finite and schema.size == len(self.table):
            return schema.space
        return spaces.Discrete(len(self.table))


@dataclass(frozen=True, eq=False)
class HeadedTablePolicy(TablePolicy):
    header: tuple[str, ...]
    states: NDArray[Any] | None = None
    """The label of each row's state, where the table names them."""

    def _space_of_rows(self) -> spaces.Space[Any]:
        return super()._space_of_rows() if self.states is None else Labels(self.states)

    def raw_probs(self, observations: Batch) -> ArrayLike:
        return in_space_order(np.asarray(super().raw_probs(observations)), self.header, self.action_schema)


def table_policy(table: Any) -> Policy:
    """The policy of an array, or of a data frame. An index that pandas did not simply number names the states."""
    probs, header = checked_probs(table), column_names(table)
    is_indexed = hasattr(table, "iloc") and type(table.index).__name__ != "RangeIndex"
    states = np.array(table.index.tolist()) if is_indexed else None
    return HeadedTablePolicy(probs, tuple(header), states) if header or is_indexed else TablePolicy(probs)
