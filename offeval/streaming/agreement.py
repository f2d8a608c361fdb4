"""One account of a log from its shards' own: the spaces, the assumptions and the unusable rows."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from offeval.data.origin import Origin, SkippedRows
from offeval.errors import DataError
from offeval.spaces import Labels, Schema, has_text, space_of_labels


def joint_space(first: spaces.Space[Any], second: spaces.Space[Any], role: str, name: str) -> spaces.Space[Any]:
    """The space that the values of both shards would have been read as."""
    if isinstance(first, spaces.Dict) and isinstance(second, spaces.Dict) and list(first) == list(second):
        return spaces.Dict([(key, joint_space(first[key], second[key], role, name)) for key in first])
    if first == second:
        return first
    are_labels = all(isinstance(space, spaces.Discrete | Labels) for space in (first, second))
    if are_labels and has_text(first) == has_text(second):
        return space_of_labels(np.concatenate([Schema(first).decoded_members, Schema(second).decoded_members]))
    raise DataError(
        f"{name}: one shard's {role}s read as {first}, and another's as {second}. "
        f"Give the columns one type in all parts, or pass {role}_space."
    )


def joint_origin(name: str, origins: Sequence[Origin], notes: Sequence[str]) -> Origin:
    """Sentences that differ only in their numbers are given once."""
    sentences: dict[str, list[str]] = {}
    skipped: dict[str, list[Any]] = {}
    for origin in origins:
        for sentence in origin.assumptions:
            sentences.setdefault(re.sub(r"\d[\d,]*", "", sentence), []).append(sentence)
        for unusable in origin.skipped:
            skipped.setdefault(unusable.reason, []).append(unusable.rows)
    said = [
        alike[0] if alike.count(alike[0]) == len(origins) else f"In the first of {len(alike)} shard(s): {alike[0]}"
        for alike in sentences.values()
    ]
    return Origin(
        name,
        columns=origins[0].columns,
        assumptions=(*said, *notes),
        skipped=tuple(SkippedRows(reason, np.concatenate(rows)) for reason, rows in skipped.items()),
        parts=tuple(dict.fromkeys(part for origin in origins for part in origin.parts)),
    )
