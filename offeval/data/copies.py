"""Keeping what an env hands over, safe from its reuse of buffers. Each operation here is paid at every step."""

from collections.abc import Callable
from copy import deepcopy
from typing import Any

import numpy as np
from gymnasium import spaces

from offeval.arrays import Batch
from offeval.errors import DataError
from offeval.spaces import as_batch, concatenate, map_leaves


def copier(space: spaces.Space[Any]) -> Callable[[Any], Any]:
    """The quickest way to copy a member of the space."""
    if isinstance(space, spaces.Discrete):
        return int
    return deepcopy if isinstance(space, spaces.Dict | spaces.Tuple) else np.array


class Roll:
    """Copies of arrays, as they come. Their bytes grow in place, which spares stacking thousands of them later."""

    def __init__(self) -> None:
        self._stretches: list[tuple[bytearray, Any, tuple[int, ...]]] = []
        """A new one begins where the type or the shape changes, as when rewards of 0 give way to 0.5."""
        self._bytes = bytearray()
        self._dtype: Any = None
        self._shape: tuple[int, ...] | None = None

    def add(self, values: Any) -> None:
        array = np.asarray(values, order="C")
        if array.shape != self._shape or array.dtype != self._dtype:
            if (array := as_batch(array)).dtype == object:
                raise DataError(f"The env gave {values!r:.60}, where numbers or labels are needed.")
            self._bytes, self._dtype, self._shape = bytearray(), array.dtype, array.shape
            self._stretches.append((self._bytes, self._dtype, self._shape))
        self._bytes += array.tobytes()

    def stacked(self) -> Any:
        """One row for each array, or None if there are none. Nothing can be added afterwards."""
        parts = [np.frombuffer(cells, dtype).reshape(-1, *shape) for cells, dtype, shape in self._stretches]
        return concatenate(parts) if len(parts) > 1 else next(iter(parts), None)


class NestedRoll:
    """A roll for each part of a Dict or Tuple space."""

    def __init__(self, rolls: Batch) -> None:
        self._rolls = rolls

    def add(self, values: Any) -> None:
        map_leaves(lambda roll, part: roll.add(part), self._rolls, values)

    def stacked(self) -> Batch:
        return map_leaves(lambda roll: roll.stacked(), self._rolls)


class IntegerRoll:
    """For single integers, plain Python is several times as quick."""

    def __init__(self) -> None:
        self._values: list[int] = []

    def add(self, value: Any) -> None:
        self._values.append(int(value))

    def stacked(self) -> Batch:
        return np.array(self._values)


def roll_for(space: spaces.Space[Any], is_batch: bool = False) -> Roll | NestedRoll | IntegerRoll:
    """A roll for members of the space, or for batches of them."""
    if isinstance(space, spaces.Dict):
        return NestedRoll({key: roll_for(part, is_batch) for key, part in space.items()})
    if isinstance(space, spaces.Tuple):
        return NestedRoll(tuple(roll_for(part, is_batch) for part in space.spaces))
    return IntegerRoll() if isinstance(space, spaces.Discrete) and not is_batch else Roll()
