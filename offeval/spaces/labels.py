"""A finite space whose members keep the names that the log gave them."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from gymnasium import spaces

from offeval.errors import DataError


class Labels(spaces.Space[Any]):
    """A set of labels in a fixed order, such as ("none", "low", "high") or (0, 2, 3)."""

    def __init__(self, labels: Iterable[Any]) -> None:
        self.labels = np.array(list(labels))
        if self.labels.ndim != 1 or not 0 < len(self.labels) == len(set(self.labels.tolist())):
            raise DataError(f"Labels must be a list with at least one entry and no repeats, not {self.labels}.")
        self.n = len(self.labels)
        super().__init__((), self.labels.dtype)

    @property
    def is_np_flattenable(self) -> bool:
        return False

    def sample(self, mask: Any = None, probability: Any = None) -> Any:
        allowed = self.labels if mask is None else self.labels[np.asarray(mask, bool)]
        return self.np_random.choice(allowed, p=probability).item()

    def contains(self, x: Any) -> bool:
        return x in self.labels.tolist()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Labels) and self.labels.tolist() == other.labels.tolist()

    def __repr__(self) -> str:
        return f"Labels({self.labels.tolist()})" if self.n <= 12 else f"Labels({self.n} labels)"


def has_text(space: spaces.Space[Any] | None) -> bool:
    return isinstance(space, Labels) and space.labels.dtype.kind in "US"
