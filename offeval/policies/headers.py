"""Probabilities under headers, as files and data frames have them. The names say which action each stands for."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from offeval.arrays import Batch, Floats
from offeval.errors import PolicyError
from offeval.policies.answers import checked_probs
from offeval.policies.outputs import Outputs
from offeval.policies.policy import Policy, TablePolicy
from offeval.spaces import Labels, Schema, column_names


@dataclass(frozen=True, eq=False)
class HeadedTablePolicy(TablePolicy):
    header: tuple[str, ...]
    states: NDArray[Any] | None = None
    """The label of each row's state, where the table names them."""

    @property
    def row_schema(self) -> Schema:
        return super().row_schema if self.states is None else Schema(Labels(self.states))

    def raw_probs(self, observations: Batch) -> ArrayLike:
        return in_space_order(np.asarray(super().raw_probs(observations)), self.header, self.action_schema)


def table_policy(table: Any) -> Policy:
    """The policy of an array, or of a data frame. An index that pandas did not simply number names the states."""
    probs, header = checked_probs(table), column_names(table)
    is_indexed = hasattr(table, "iloc") and type(table.index).__name__ != "RangeIndex"
    states = np.array(table.index.tolist()) if is_indexed else None
    return HeadedTablePolicy(probs, tuple(header), states) if header or is_indexed else TablePolicy(probs)


def in_space_order(probs: Floats, names: Sequence[str], schema: Schema | None) -> Floats:
    if not names or schema is None or not schema.is_finite:
        return probs
    return outputs_of_columns(names, len(names), schema).spread(probs, schema)


def outputs_of_columns(names: Sequence[str], count: int, schema: Schema) -> Outputs:
    """Columns such as pi_low or p3 stand for the action that they name. Columns without names follow the space."""
    if len(names) != count or schema.width > 1:
        return Outputs.numbered(count) if count != schema.size else Outputs(schema.decode(schema.members()))
    labels = schema.decode(schema.members())
    endings = _endings(names)
    if labels.dtype.kind in "US":
        spelling = {label.casefold(): label for label in labels.tolist()} | {label: label for label in labels.tolist()}
        named = [spelling.get(ending, spelling.get(ending.casefold())) for ending in endings]
        if any(named) and len(set(endings)) == count:
            return Outputs(np.array([label or ending for label, ending in zip(named, endings, strict=True)]))
    elif all(re.fullmatch(r"-?\d+(\.\d+)?", ending) for ending in endings):
        numbers = np.array([float(ending) if "." in ending else int(ending) for ending in endings])
        # Columns 1 to 3 for the actions 0 to 2 only count them.
        is_count = count == schema.size and set(numbers.tolist()) in ({*range(count)}, {*range(1, count + 1)})
        return Outputs(np.sort(labels)[numbers.argsort().argsort()] if is_count else numbers)
    raise PolicyError(
        f"The columns {list(names)} do not say which action of {schema.space} each stands for. End each name with "
        f"its action's label, as in pi_{labels[0]}, or pass the values as an array in the action space's order."
    )


def _endings(names: Sequence[str]) -> list[str]:
    """Each name without the stem that all share, such as "pi_", "p" or "pi["."""
    stem = ""
    for end in re.finditer(r"[_.:=\[( ]|(?<=[^\W\d_])(?=-?\d)", names[0]):
        if all(name.startswith(names[0][: end.end()]) for name in names):
            stem = names[0][: end.end()]
        if re.fullmatch(r"-?\d+(\.\d+)?[])]?", names[0][len(stem) :]):
            break
    return [name[len(stem) :].rstrip("])") for name in names]
