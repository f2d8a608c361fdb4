"""A Box that remembers what the log called its columns."""

from collections.abc import Sequence
from typing import Any

from gymnasium import spaces


class NamedBox(spaces.Box):
    """It equals the plain Box. The names let a model that was fitted on a data frame find its own columns."""

    def __init__(self, box: spaces.Box, names: Sequence[str]) -> None:
        super().__init__(box.low, box.high, box.shape, box.low.dtype.type)
        self.names = tuple(names)


def with_names(space: spaces.Space[Any], names: Sequence[str]) -> spaces.Space[Any]:
    """The space with these names, if it is a flat Box with a column for each."""
    return NamedBox(space, names) if isinstance(space, spaces.Box) and space.shape == (len(names),) else space
