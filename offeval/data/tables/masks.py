"""Columns that say which actions were allowed, and what they reveal about the action space."""

from typing import Any

import numpy as np
from gymnasium import spaces

from offeval.arrays import Batch, Bools
from offeval.data.origin import Origin
from offeval.data.tables.cells import Column
from offeval.data.tables.roles import keys_of
from offeval.data.tables.values import as_labels, flags
from offeval.spaces import Labels, Schema, space_of_labels


def read_masks(
    columns: list[Column], actions: Batch, space: spaces.Space[Any] | None, origin: Origin
) -> tuple[Bools, spaces.Space[Any] | None]:
    """The masks in the order of the action space, and that space. Masks also name actions that were never taken."""
    masks = np.column_stack([flags(column, origin) for column in columns])
    keys = keys_of([column.name for column in columns])
    if space is None and isinstance(actions, np.ndarray) and actions.ndim == 1:
        space = _space_of_masks(np.unique(actions), keys, masks.shape[1], columns[0].name, origin)
    if isinstance(space, spaces.Discrete | Labels):
        labels = [str(label) for label in Schema(space).decoded_members]
        if sorted(labels) == sorted(keys):
            masks = masks[:, [keys.index(label) for label in labels]]
    return masks, space


def _space_of_masks(taken: Any, keys: list[str], size: int, name: str, origin: Origin) -> spaces.Space[Any] | None:
    if len(keys) == size and set(taken.astype(str)) <= set(keys):
        return space_of_labels(np.array(keys) if taken.dtype.kind == "U" else as_labels(keys))
    if taken.dtype.kind == "U":
        problem = "nothing says which action each entry of the mask stands for."
        raise origin.error(
            f"{problem} Give the labels in order, as action_space=Labels([...]) (--actions).", column=name
        )
    return spaces.Discrete(size) if taken.dtype.kind == "i" and 0 <= taken[0] <= taken[-1] < size else None
