"""Choosing how to read each column: by its type, or, where it is text, by what its cells hold."""

import re
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from offeval.data.tables.cells import LISTS, NUMBERS, Column, column_of, read_lists, read_text
from offeval.data.tables.numerals import find_decimal, standard_sql
from offeval.data.tables.table import Table

_MISSING = "('', 'na', 'n/a', '#n/a', '<na>', 'null', 'nan', '\\n')"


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
            columns[name] = read_lists(table, name, field.sql, field.type)
        elif field.type.id in ("map", "blob"):
            problem = f"cells of type {field.type!s:.60} cannot be read. Store numbers, text, lists or structs."
            raise table.origin.error(problem, column=name)
        elif field.type.id == "varchar" and name not in as_text:
            written.append(name)
        else:
            columns[name] = read_text(table, name)
    for name, values in zip(typed, table.select(list(typed.values())), strict=True):
        columns[name] = column_of(name, values)
    words = _plain_words(table, written)
    return columns | words | _from_text(table, [name for name in written if name not in words], decimal)


def _plain_words(table: Table, names: list[str]) -> dict[str, Column]:
    """Columns that open with a word and hold no digit. Their few labels show that sooner than all their rows."""
    cells = {name: table.fields[name].sql for name in names}
    conditions = {name: f"{_is_word(cell)} AND NOT regexp_matches({cell}, '[0-9]')" for name, cell in cells.items()}
    columns = {name: read_text(table, name) for name in table.columns_where(conditions, rows=100)}
    return {
        name: _truths_as_numbers(column)
        for name, column in columns.items()
        if column.labels is not None and not re.search("[0-9]", "".join(column.labels.tolist()))
    }


def _from_text(table: Table, names: list[str], decimal: str | None) -> dict[str, Column]:
    cells = {name: table.fields[name].sql for name in names}

    def parse(names: list[str]) -> dict[str, NDArray[Any]]:
        return dict(zip(names, table.select([f"try_cast({cells[name]} AS DOUBLE)" for name in names]), strict=True))

    def where(condition: Callable[[str], str], names: list[str]) -> list[str]:
        return table.columns_where({name: condition(cells[name]) for name in names})

    numbers = parse(names)
    unread = where(_is_word, [name for name in names if np.ma.is_masked(numbers[name])])
    with_digits = where(lambda cell: f"regexp_matches({cell}, '[0-9]')", unread)
    columns = {name: _truths_as_numbers(read_text(table, name)) for name in unread if name not in with_digits}
    names = [name for name in names if name not in columns]
    if with_digits or decimal == ",":
        decimal = decimal or find_decimal(table, names)
        again = names if decimal == "," else with_digits
        cells |= {name: standard_sql(cells[name], decimal) for name in again}
        numbers |= parse(again)
    for name in where(_is_word, [name for name in names if np.ma.is_masked(numbers[name])] if unread else []):
        columns[name] = _with_words(table, column_of(name, numbers[name]), cells[name])
    columns |= (read := {name: column_of(name, numbers[name]) for name in names if name not in columns})
    # 20 is an integer, and may be a label; 20.0 is a quantity.
    whole = [name for name, column in read.items() if not np.any(np.mod(np.nan_to_num(column.values[:100]), 1))]
    for name in set(whole).difference(where(_has_point, whole)):
        columns[name] = _as_integers(table, columns[name], cells[name])
    return columns


def _is_word(cell: str) -> str:
    return f"try_cast({cell} AS DOUBLE) IS NULL AND lower(trim({cell})) NOT IN {_MISSING} AND {cell} != 'None'"


def _has_point(cell: str) -> str:
    return f"regexp_matches({cell}, '[.eE]') AND try_cast({cell} AS DOUBLE) IS NOT NULL"


def _with_words(table: Table, numbers: Column, cell: str) -> Column:
    name, raw = numbers.name, table.fields[numbers.name].sql
    is_list = rf"regexp_full_match({raw}, '\s*([\[(][-+\d.,\s\[\]eE]*[\])])?\s*')"
    only_lists, words = table.aggregate(f"bool_and({is_list})", f"count(*) FILTER ({_is_word(cell)})")
    if only_lists:
        split = rf"regexp_extract_all({raw}, '[^\s,\[\]()]+')"
        return read_lists(table, name, f"try_cast({split} AS DOUBLE[])", table.database.sqltype("DOUBLE[]"))
    # One mistyped cell must not turn a quantity into categories.
    read = numbers.values[~numbers.is_blank]
    if len(read) >= words or (read != read.round()).any():
        problem = "is not a number, as other cells are. Mend it, or declare the column categorical."
        raise table.cell_error(_is_word(cell), name, problem)
    return read_text(table, name)


def _as_integers(table: Table, column: Column, cell: str) -> Column:
    largest = np.abs(column.values).max(initial=0, where=~column.is_blank)
    if largest >= 2**63:
        return column
    if largest >= 2**53:
        return column_of(column.name, table.select([f"try_cast({cell} AS BIGINT)"])[0])
    return replace(column, values=np.where(column.is_blank, 0, column.values).astype(np.int64))


def _truths_as_numbers(column: Column) -> Column:
    if column.labels is None or not {label.casefold() for label in column.labels} <= {"true", "false"}:
        return column
    return Column(column.name, (np.strings.lower(column.labels) == "true")[column.values], column.is_blank)
