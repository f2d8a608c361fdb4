"""Columns as numbers, flags or labels, with errors that name the cell."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from offeval.arrays import Bools
from offeval.data.origin import Origin
from offeval.data.tables.cells import Column
from offeval.data.tables.roles import keys_of
from offeval.spaces import CellError, check_numbers

_FLAGS = {
    **dict.fromkeys(("1", "1.0", "1,0", "true", "t", "yes", "y", "on", "x", "wahr", "vrai", "verdadero", "ja"), 1),
    **dict.fromkeys(("0", "0.0", "0,0", "false", "f", "no", "n", "off", "falsch", "faux", "falso", "nein"), 0),
}


def refuse_cells(is_bad: Bools, column: Column, problem: str, origin: Origin) -> None:
    if is_bad.any():
        row = int(is_bad.argmax())
        raise origin.error(problem.replace("{cell}", f"{column[[row]].cells[0].tolist()!r:.60}"), row, column.name)


def refuse_blanks(column: Column, origin: Origin) -> None:
    refuse_cells(column.is_blank, column, "the cell is blank or NaN. Fill it in, or remove its episode.", origin)


def numbers(column: Column, origin: Origin) -> NDArray[Any]:
    refuse_blanks(column, origin)
    if column.labels is not None:
        is_word = np.array([not re.fullmatch(r"[-+]?[\d.]+", label) for label in column.labels])[column.values]
        refuse_cells(
            is_word | ~is_word.any(), column, "{cell} is not a number. Mend it, or name another column.", origin
        )
    try:
        check_numbers(column.values.reshape(len(column.values), -1))
    except CellError as error:
        raise origin.error(error.problem, error.row, column.name) from None
    return column.values


def flags(column: Column, origin: Origin) -> Bools:
    """True and false in any common spelling. A blank is false."""
    values = column.values
    if values.dtype == bool:
        return (values.T & ~column.is_blank).T
    if column.labels is not None:
        values = np.array([_FLAGS.get(label.casefold(), -1) for label in column.labels])[values]
    is_bad = ((values != 0) & (values != 1)).reshape(len(values), -1).any(axis=1) & ~column.is_blank
    refuse_cells(is_bad, column, "{cell} is neither true nor false. Write true or false, 1 or 0.", origin)
    return ((values == 1).T & ~column.is_blank).T


def joined_one_hot(columns: list[Column]) -> list[Column]:
    """Rows such as {"left": 1} and {"right": 1} name one label each."""
    if len(columns) < 2 or not all(column.is_blank.any() and column.values.ndim == 1 for column in columns):
        return columns
    is_set = np.array([~column.is_blank for column in columns])
    if is_set.sum(axis=0).max() > 1 or any((c.values[~c.is_blank] != 1).any() or c.labels is not None for c in columns):
        return columns
    labels, codes = as_labels(keys_of([column.name for column in columns])), is_set.argmax(axis=0)
    name, is_blank = columns[0].name.rpartition(".")[0] or columns[0].name, is_set.sum(axis=0) == 0
    return [
        Column(name, labels[codes], is_blank) if labels.dtype.kind == "i" else Column(name, codes, is_blank, labels)
    ]


def as_labels(keys: list[str]) -> NDArray[Any]:
    return np.array([int(key) for key in keys] if all(key.removeprefix("-").isdecimal() for key in keys) else keys)
