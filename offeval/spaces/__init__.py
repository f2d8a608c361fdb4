"""Gymnasium spaces as the schema of a log: from users' values to plain matrices, and back."""

from offeval.spaces.batches import as_batch, batch_length, column_names, concatenate, leaves, map_leaves, take
from offeval.spaces.cells import CellError, UnknownLabelError, check_numbers
from offeval.spaces.guess import infer_space, space_of_labels
from offeval.spaces.index import RowIndex
from offeval.spaces.labels import Labels, has_text
from offeval.spaces.named_box import NamedBox, with_names
from offeval.spaces.schema import Schema

__all__ = [
    "CellError",
    "Labels",
    "NamedBox",
    "RowIndex",
    "Schema",
    "UnknownLabelError",
    "as_batch",
    "batch_length",
    "check_numbers",
    "column_names",
    "concatenate",
    "has_text",
    "infer_space",
    "leaves",
    "map_leaves",
    "space_of_labels",
    "take",
    "with_names",
]
