"""From a table's columns to arrays: numbers, lists of numbers, or labels."""

import unicodedata
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from offeval.arrays import Bools, Ints
from offeval.data import limits
from offeval.data.tables.formulas import unguarded
from offeval.data.tables.table import Table

INTEGERS = {"tinyint", "smallint", "integer", "bigint", "utinyint", "usmallint", "uinteger", "ubigint"}
NUMBERS = INTEGERS | {"boolean", "float", "double"}
LISTS = {"list", "array"}


@dataclass(frozen=True, eq=False)
class Column:
    name: str
    values: NDArray[Any]
    """Numbers, with one row for each row of the table; for text, places in `labels`."""
    is_blank: Bools
    labels: NDArray[np.str_] | None = None

    def __getitem__(self, rows: Any) -> "Column":
        values = self.values[rows]
        is_blank = self.is_blank[rows] if self.is_blank.any() else np.zeros(len(values), bool)
        return replace(self, values=values, is_blank=is_blank)

    @property
    def cells(self) -> NDArray[Any]:
        return self.values if self.labels is None else self.labels[self.values]

    @property
    def cells_or_blanks(self) -> NDArray[Any]:
        """The cells, with NaN for a blank among numbers and "" for one among labels."""
        if not self.is_blank.any():
            return self.cells
        return np.where(self.is_blank, np.nan if self.labels is None else "", self.cells.T).T


def read_ids(table: Table, name: str) -> Column:
    """Whole numbers that are equal where the cells are, and in their order. "1.1" and "1.10" are different ids."""
    field = table.fields[name]
    if field.type.id in NUMBERS:
        return column_of(name, table.select([field.sql])[0])
    return read_plain_integers(table, name) or column_of(name, _codes(table, field.sql))


def read_plain_integers(table: Table, name: str) -> Column | None:
    """A column of text in which every cell is an integer as a program would print it; None for any other."""
    field = table.fields[name]
    if field.type.id != "varchar":
        return None
    cell = field.sql
    (values,) = table.select([f"CASE WHEN try_cast({cell} AS BIGINT)::VARCHAR = {cell} THEN {cell}::BIGINT END"])
    return None if np.ma.is_masked(values) else column_of(name, values)


def column_of(name: str, values: NDArray[Any]) -> Column:
    is_blank = np.ma.getmaskarray(values)
    values = np.ma.filled(values, 0)
    if values.dtype.kind == "f":
        is_blank = is_blank | np.isnan(values)
    return Column(name, values, is_blank)


def _codes(table: Table, cell: str) -> Ints:
    """Number the distinct texts inside DuckDB, so that Python meets each only once. They stay in the type `label`."""
    database = table.database
    distinct = f"SELECT DISTINCT {cell}::VARCHAR AS text FROM log WHERE text IS NOT NULL"
    database.execute(f"CREATE OR REPLACE TYPE spelling AS ENUM ({distinct})")
    (codes,) = table.select([f"enum_code({cell}::VARCHAR::spelling)"])
    # Trimming is slow, so each spelling is trimmed once.
    trimmed = "(SELECT nullif(trim(unnest(enum_range(NULL::spelling)), ' \t\u00a0'), '') AS text)"
    distinct = f"(SELECT DISTINCT text FROM {trimmed} WHERE text IS NOT NULL)"
    database.execute(f"CREATE OR REPLACE TYPE label AS ENUM (FROM {distinct} ORDER BY try_cast(text AS DOUBLE), text)")
    places = database.execute(f"SELECT coalesce(enum_code(text::label)::BIGINT, -1) AS place FROM {trimmed}")
    labelled = np.r_[places.fetchnumpy()["place"], -1].astype(np.int32)[np.ma.filled(codes.astype(np.int32), -1)]
    return np.ma.masked_less(labelled, 0)


def read_text(table: Table, name: str) -> Column:
    column = column_of(name, _codes(table, table.fields[name].sql))
    (labels,) = table.database.execute("SELECT enum_range(NULL::label)").fetchall()[0]
    if not labels:
        return column
    limits.LABEL_LENGTH.check(max(map(len, labels)), f"{table.origin.name}, column {name}")
    labels = [unicodedata.normalize("NFC", unguarded(label) if table.is_delimited else label) for label in labels]
    # Labels become numbers only if nothing is lost: "007" and "1.10" stay text.
    for kind in (int, float):
        with suppress(ValueError, OverflowError):
            if (numbers := np.array(labels).astype(kind)).astype(str).tolist() == labels:
                return replace(column, values=numbers[column.values])
    return replace(column, labels=np.array(labels))


def read_lists(table: Table, name: str, cell: str, kind: Any) -> Column:
    """Lists of one length, perhaps nested, as an array of shape (rows, ...)."""
    is_blank = np.ma.filled(table.select([f"len({cell})"])[0], 0) == 0
    shape: list[int] = []
    while kind.id in LISTS:
        limits.NESTING.check(len(shape), table.origin.name)
        lengths = f"list_transform({cell}, lambda part: len(part))" if shape else f"[nullif(len({cell}), 0)]"
        (size,) = table.aggregate(f"coalesce(mode({lengths}[1]), 0)")
        is_odd = f"list_bool_or(list_transform({lengths}, lambda size: size != {size}))"
        if table.aggregate(f"bool_or({is_odd})")[0]:
            raise table.cell_error(is_odd, name, f"differs in length from the other lists, which hold {size} values.")
        cell, kind = f"flatten({cell})" if shape else cell, kind.children[0][1]
        shape.append(size)
    holds_words = f"try_cast({cell}[1]::VARCHAR AS DOUBLE) IS NULL AND {cell}[1] IS NOT NULL"
    if kind.id not in NUMBERS and table.columns_where({name: holds_words}):
        raise table.cell_error(holds_words, name, "is no list of numbers. Give each label a column of its own.")
    limits.CELLS.check(len(is_blank) * int(np.prod(shape)), table.origin.name)
    (flat,) = table.select(
        [f"unnest({cell})" if kind.id in NUMBERS else f"try_cast(unnest({cell})::VARCHAR AS DOUBLE)"]
    )
    if np.ma.is_masked(flat):
        flat = np.ma.filled(flat.astype(float), np.nan)
    values = np.asarray(flat).reshape(np.count_nonzero(~is_blank), *shape)
    if is_blank.any():
        filled, values = values, np.zeros((len(is_blank), *shape), values.dtype)
        values[~is_blank] = filled
    if values.dtype.kind == "f":
        is_blank |= np.isnan(values).all(axis=tuple(range(1, values.ndim)))
    return Column(name, values, is_blank)
