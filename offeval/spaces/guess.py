"""The space of values that came without one."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from offeval.arrays import Batch
from offeval.spaces.index import distinct
from offeval.spaces.labels import Labels


def infer_space(batch: Batch) -> spaces.Space[Any]:
    """A lone column of integers or text is discrete, and keeps its labels; other columns are real-valued."""
    if isinstance(batch, Mapping):
        return spaces.Dict([(key, infer_space(part)) for key, part in batch.items()])
    if isinstance(batch, tuple):
        return spaces.Tuple([infer_space(part) for part in batch])
    is_lone_column = batch.size == len(batch)
    if is_lone_column and batch.dtype.kind in "biuUS":
        return space_of_labels(batch)
    if batch.dtype == np.uint8:
        return spaces.Box(0, 255, batch.shape[1:], np.uint8)
    return spaces.Box(-np.inf, np.inf, batch.shape[1:], np.float32 if batch.dtype == np.float32 else np.float64)


def space_of_labels(values: Any) -> spaces.Space[Any]:
    """The finite space of the distinct values, sorted: `Discrete` where they are consecutive integers."""
    labels = distinct(np.ravel(values))
    if labels.dtype.kind in "biu" and int(labels[-1]) - int(labels[0]) + 1 == len(labels):
        return spaces.Discrete(len(labels), start=int(labels[0]))
    return Labels(labels)
