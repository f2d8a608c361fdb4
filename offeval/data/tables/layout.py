"""How the columns of one role make up its observations or actions."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from offeval.arrays import Batch
from offeval.data.origin import Origin
from offeval.data.tables.cells import Column
from offeval.data.tables.roles import Roles, keys_of, listed, plain
from offeval.data.tables.values import numbers, refuse_blanks, refuse_cells
from offeval.spaces import Schema, has_text, infer_space, space_of_labels

_WITH_UNIT = re.compile(r"[-+]?[$€£¥]? ?[-+]?\d[\d.,]* ?[^\d\s]{0,6}")
_MOST_LABELS_WITH_UNITS = 20


class Layout:
    """Lone integers and text are labels, and other numbers quantities, unless the user says otherwise."""

    def __init__(
        self, columns: list[Column], space: spaces.Space[Any] | None, roles: Roles, origin: Origin, notes: list[str]
    ) -> None:
        self.columns, self.space = columns, space
        self.keys = keys_of([column.name for column in columns])
        self.is_label = [_is_label(column, len(columns) == 1, roles) for column in columns]
        self.order = list(range(len(columns))) if space is None else _by_key(self.keys, space, origin)
        for column in columns:
            if space is None and column.name not in (*roles.categorical, *roles.continuous):
                _check_guess(column, len(columns) == 1 and not self.is_label[0], origin, notes)
        widths = [column.values[0].size for column in columns]
        if space is not None and sum(widths) != Schema(space).width:
            problem = f"hold {sum(widths)} values a row, but {space} has {Schema(space).width}."
            raise origin.error(f"the columns {listed([c.name for c in columns])} {problem} Mend one or the other.")

    def batch(self, columns: list[Column], origin: Origin) -> Batch:
        """The batch in these columns, which are the layout's own or their counterparts, such as next_obs_*."""
        if self.space is not None:
            return _fill(self.space, _scalars([columns[place] for place in self.order]), origin)
        arrays = [
            _labels(column, model.labels is not None, origin) if is_label else _quantities(column, origin)
            for column, model, is_label in zip(columns, self.columns, self.is_label, strict=True)
        ]
        if len(arrays) == 1:
            return arrays[0][:, None] if arrays[0].ndim == 1 and not self.is_label[0] else arrays[0]
        if any(self.is_label) or any(array.ndim > 1 for array in arrays):
            return dict(zip(self.keys, arrays, strict=True))
        return np.stack(arrays, axis=1)

    def declared_space(self, batch: Batch) -> spaces.Space[Any] | None:
        """The given space; or one of our own, where labels are fractions and would pass for quantities."""
        arrays = list(batch.values()) if isinstance(batch, dict) else [batch]
        fractions = [
            is_label and array.dtype.kind == "f" for array, is_label in zip(arrays, self.is_label, strict=False)
        ]
        if self.space is not None or not any(fractions):
            return self.space
        parts = [(space_of_labels if is_so else infer_space)(a) for a, is_so in zip(arrays, fractions, strict=True)]
        return spaces.Dict(list(zip(self.keys, parts, strict=True))) if isinstance(batch, dict) else parts[0]

    def names(self, columns: list[Column]) -> list[str]:
        """The source's name for each encoded column."""
        return [column.name for column in _scalars([columns[place] for place in self.order])]


def _is_label(column: Column, is_lone: bool, roles: Roles) -> bool:
    if column.values.ndim > 1 or column.name in roles.continuous:
        return False
    if column.labels is not None or column.name in roles.categorical:
        return True
    # pandas turns integers into floats as soon as one cell is blank.
    return is_lone and (column.values.dtype.kind != "f" or (bool(column.is_blank.any()) and _is_whole(column)))


def are_codes(columns: list[Column], roles: Roles) -> bool:
    """Whether a lone column of decimals only counts, as 0.0, 1.0, 2.0 do: many tools save integers so."""
    first, *others = columns
    if others or first.name in roles.continuous or first.values.ndim > 1 or first.values.dtype.kind != "f":
        return False
    distinct = np.unique(first.values if _is_whole(first[:100]) else first.values[:0])
    return len(distinct) > 1 and distinct[0] in (0, 1) and bool((np.diff(distinct) == 1).all())


def _check_guess(column: Column, is_lone_quantity: bool, origin: Origin, notes: list[str]) -> None:
    """Refuse labels that look like slips of the pen, or like quantities."""
    if column.labels is None:
        if is_lone_quantity and column.values.ndim == 1 and _is_whole(column[:10_000]):
            notes.append(
                f"{column.name!r} holds whole numbers as decimals. If they are labels, declare it categorical."
            )
        return
    labels, mend = column.labels.tolist(), "or declare the column categorical."
    if len(labels) > _MOST_LABELS_WITH_UNITS and all(map(_WITH_UNIT.fullmatch, labels)):
        refuse_cells(~column.is_blank, column, f"{{cell}} is a number with a unit. Remove the units, {mend}", origin)
    spellings: dict[str, str] = {}
    for place, label in enumerate(labels):
        bare = unicodedata.normalize("NFKC", label).casefold().rstrip(".,;")
        if (other := spellings.setdefault(bare, label)) != label:
            problem = f"{{cell}} is spelt {other!r} elsewhere. Spell them alike, {mend}"
            refuse_cells((column.values == place) & ~column.is_blank, column, problem, origin)


def _is_whole(column: Column) -> bool:
    values = column.values[~column.is_blank]
    return bool(((values == values.round()) & (np.abs(values) < 2**53)).all())


def _labels(column: Column, is_text: bool, origin: Origin) -> NDArray[Any]:
    if is_text:
        refuse_blanks(column, origin)
        return column.cells.astype(str, copy=False)
    values = numbers(column, origin)
    return values.astype(np.int64, copy=False) if values.dtype.kind != "f" or _is_whole(column) else values


def _quantities(column: Column, origin: Origin) -> NDArray[Any]:
    values = numbers(column, origin)
    is_image = values.dtype == np.uint8 and values.ndim > 1
    return values if values.dtype.kind == "f" or is_image else values.astype(np.float64)


def _scalars(columns: Sequence[Column]) -> Iterator[Column]:
    for column in columns:
        if column.values.ndim == 1:
            yield column
        else:
            for place, values in enumerate(column.values.reshape(len(column.values), -1).T):
                yield replace(column, name=f"{column.name}[{place}]", values=values)


def _by_key(keys: list[str], space: spaces.Space[Any], origin: Origin) -> list[int]:
    """The columns in the space's order. The parts of a Dict are found by name, since a Dict may sort its keys."""
    if not isinstance(space, spaces.Dict) or len(space) == 1:
        return list(range(len(keys)))
    groups: dict[str, dict[int, str]] = {part: {} for part in space}
    for place, key in enumerate(keys):
        spelt = plain(key).replace(".", "_") + "_"
        parts = [part for part in space if spelt.startswith(plain(str(part)).replace(".", "_") + "_")]
        if not parts:
            raise origin.error(f"the column for {key!r} is named after no key of the space: {listed(list(space))}.")
        part = key if key in space.spaces else max(parts, key=lambda part: len(str(part)))
        groups[part][place] = key[len(str(part)) + 1 :]
    return [
        list(group)[inner]
        for part, group in groups.items()
        for inner in _by_key(list(group.values()), space[part], origin)
    ]


def _fill(space: spaces.Space[Any], columns: Iterator[Column], origin: Origin) -> Batch:
    if isinstance(space, spaces.Dict):
        return {key: _fill(part, columns, origin) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(_fill(part, columns, origin) for part in space.spaces)
    if has_text(space):
        return _labels(next(columns), True, origin)
    arrays = [numbers(next(columns), origin) for _ in range(Schema(space).width)]
    matrix = arrays[0] if len(arrays) == 1 else np.stack(arrays, axis=1)
    return matrix.reshape(len(matrix), *(space.shape or ()))
