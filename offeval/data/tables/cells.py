"""From a table's columns to arrays: numbers, lists of numbers, or labels."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from offeval.arrays import Bools, Ints
from offeval.data import limits
from offeval.data.tables.formulas import unguarded
from offeval.data.tables.numerals import find_decimal, standard_sql
from offeval.data.tables.table import Table

INTEGERS = {"tinyint", "smallint", "integer", "bigint", "utinyint", "usmallint", "uinteger", "ubigint"}
NUMBERS = INTEGERS | {"boolean", "float", "double"}
LISTS = {"list", "array"}
_MISSING = "('', 'na', 'n/a', '#n/a', '<na>', 'null', 'nan', '\\n')"


@dataclass(frozen=True, eq=False)
class Column:
    name: str
    values: NDArray[Any]
    """Numbers, with one row for each row of the table; for text, places in `labels`."""
    is_blank: Bools
    labels: NDArray[np.str_] | None = None

    def __getitem__(self, rows: Any) -> "Column":
        return replace(self, values=self.values[rows], is_blank=self.is_blank[rows])

    @property
    def cells(self) -> NDArray[Any]:
        return self.values if self.labels is None else self.labels[self.values]

    @property
    def cells_or_blanks(self) -> NDArray[Any]:
        """The cells, with NaN for a blank among numbers and "" for one among labels."""
        if not self.is_blank.any():
            return self.cells
        return np.where(self.is_blank, np.nan if self.labels is None else "", self.cells.T).T


def read_columns(table: Table, names: list[str], as_text: Collection[str], decimal: str | None) -> dict[str, Column]:
    """Text is read as numbers where it holds nothing else, except in the columns `as_text`."""
    columns, typed, written = {}, {}, []
    for name in names:
        field = table.fields[name]
        if field.type.id in NUMBERS:
            typed[name] = field.sql
        elif field.type.id in ("decimal", "hugeint", "uhugeint"):
            typed[name] = f"{field.sql}::{'DOUBLE' if field.type.id == 'decimal' else 'BIGINT'}"
        elif field.type.id in LISTS:
            columns[name] = _lists(table, name, field.sql, field.type)
        elif field.type.id == "varchar" and name not in as_text:
            written.append(name)
        else:
            columns[name] = _text(table, name)
    for name, values in zip(typed, table.select(list(typed.values())), strict=True):
        columns[name] = _numbers(name, values)
    return columns | _from_text(table, written, decimal)


def read_ids(table: Table, name: str) -> Column:
    """Whole numbers that are equal where the cells are, and in their order. "1.1" and "1.10" are different ids."""
    field = table.fields[name]
    if field.type.id in NUMBERS:
        return _numbers(name, table.select([field.sql])[0])
    return _numbers(name, _codes(table, field.sql))


def _numbers(name: str, values: NDArray[Any]) -> Column:
    is_blank = np.ma.getmaskarray(values)
    values = np.ma.filled(values, 0)
    if values.dtype.kind == "f":
        is_blank = is_blank | np.isnan(values)
    return Column(name, values, is_blank)


def _codes(table: Table, cell: str) -> Ints:
    """Number the distinct texts inside DuckDB, so that Python meets each only once. They stay in the type `label`."""
    text = f"nullif(trim({cell}::VARCHAR, ' \t\u00a0'), '')"
    distinct = f"SELECT DISTINCT {text} AS text FROM log WHERE text IS NOT NULL"
    table.database.execute(
        f"CREATE OR REPLACE TYPE label AS ENUM (FROM ({distinct}) ORDER BY try_cast(text AS DOUBLE), text)"
    )
    return table.select([f"enum_code({text}::label)"])[0]


def _text(table: Table, name: str) -> Column:
    column = _numbers(name, _codes(table, table.fields[name].sql))
    (labels,) = table.database.execute("SELECT enum_range(NULL::label)").fetchone()
    if not labels:
        return column
    limits.LABEL_LENGTH.check(max(map(len, labels)), f"{table.origin.name}, column {name}")
    if table.is_delimited:
        labels = list(map(unguarded, labels))
    # Labels become numbers only if nothing is lost: "007" and "1.10" stay text.
    for kind in (int, float):
        with suppress(ValueError, OverflowError):
            if (numbers := np.array(labels).astype(kind)).astype(str).tolist() == labels:
                return replace(column, values=numbers[column.values])
    return replace(column, labels=np.array(labels))


def _truths_as_numbers(column: Column) -> Column:
    if column.labels is None or not {label.casefold() for label in column.labels} <= {"true", "false"}:
        return column
    return Column(column.name, (np.strings.lower(column.labels) == "true")[column.values], column.is_blank)


def _from_text(table: Table, names: list[str], decimal: str | None) -> dict[str, Column]:
    cells = {name: table.fields[name].sql for name in names}

    def parse(names: list[str]) -> dict[str, NDArray[Any]]:
        return dict(zip(names, table.select([f"try_cast({cells[name]} AS DOUBLE)" for name in names]), strict=True))

    numbers = parse(names)
    unread = [name for name in names if np.ma.is_masked(numbers[name]) and _count_words(table, cells[name])]
    if unread or decimal == ",":
        decimal = decimal or find_decimal(table, names)
        again = names if decimal == "," else unread
        cells |= {name: standard_sql(cells[name], decimal) for name in again}
        numbers |= parse(again)
    columns = {}
    for name in names:
        column = _numbers(name, numbers.pop(name))
        if name in unread and (words := _count_words(table, cells[name])):
            columns[name] = _with_words(table, column, cells[name], words)
        else:
            columns[name] = _whole_if_written_so(table, column, cells[name])
    return columns


def _is_word(cell: str) -> str:
    return f"try_cast({cell} AS DOUBLE) IS NULL AND lower(trim({cell})) NOT IN {_MISSING} AND {cell} != 'None'"


def _count_words(table: Table, cell: str) -> int:
    return table.aggregate(f"count(*) FILTER ({_is_word(cell)})")[0]


def _with_words(table: Table, numbers: Column, cell: str, words: int) -> Column:
    name, raw = numbers.name, table.fields[numbers.name].sql
    if table.aggregate(rf"bool_and(regexp_full_match({raw}, '\s*([\[(][-+\d.,\s\[\]eE]*[\])])?\s*'))")[0]:
        split = rf"regexp_extract_all({raw}, '[^\s,\[\]()]+')"
        return _lists(table, name, f"nullif(try_cast({split} AS DOUBLE[]), [])", table.database.sqltype("DOUBLE[]"))
    # One mistyped cell must not turn a quantity into categories.
    if np.count_nonzero(~numbers.is_blank) >= words:
        problem = "is not a number, as the other cells are. Mend it, or declare the column categorical."
        raise table.cell_error(_is_word(cell), name, problem)
    return _truths_as_numbers(_text(table, name))


def _whole_if_written_so(table: Table, column: Column, cell: str) -> Column:
    """20 is an integer, and may be a label; 20.0 is a quantity."""
    if not np.array_equal(column.values[:100], column.values[:100].round(), equal_nan=True):
        return column
    fraction = f"regexp_matches({cell}, '[.eE]') AND try_cast({cell} AS DOUBLE) IS NOT NULL"
    largest = np.abs(column.values).max(initial=0, where=~column.is_blank)
    if largest >= 2**63 or table.aggregate(f"bool_or({fraction})")[0]:
        return column
    if largest >= 2**53:
        return _numbers(column.name, table.select([f"try_cast({cell} AS BIGINT)"])[0])
    return replace(column, values=np.where(column.is_blank, 0, column.values).astype(np.int64))


def _lists(table: Table, name: str, cell: str, kind: Any) -> Column:
    """Lists of one length, perhaps nested, as an array of shape (rows, ...)."""
    (lengths,) = table.select([f"len({cell})"])
    is_blank = np.ma.filled(lengths, 0) == 0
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
