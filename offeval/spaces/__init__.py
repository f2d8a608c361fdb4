"""Gymnasium spaces as the schema of a log: from users' values to plain matrices, and back."""

from offeval.spaces.batches import as_batch, batch_length, concatenate, leaves, map_leaves, take
from offeval.spaces.index import RowIndex
from offeval.spaces.labels import Labels, space_of_labels
from offeval.spaces.schema import CellError, Schema, UnknownLabelError, check_numbers, infer_space

__all__ = [
    "CellError",
    "Labels",
    "RowIndex",
    "Schema",
    "UnknownLabelError",
    "as_batch",
    "batch_length",
    "check_numbers",
    "concatenate",
    "infer_space",
    "leaves",
    "map_leaves",
    "space_of_labels",
    "take",
]
