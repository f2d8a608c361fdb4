"""Timestamps, in the spellings that people and spreadsheets give them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from offeval.data.tables.cells import NUMBERS, Column, read_plain_integers
from offeval.data.tables.columns import read_columns
from offeval.data.tables.options import TableOptions
from offeval.data.tables.table import Table

_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p", " %H:%M:%S %z", " %H:%M:%S %Z")
_PLAIN_DAYS = ("%d %b %y", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%a %d %b %Y", "%A %B %d %Y", "%Y %m %d")
_DAY_FIRST, _MONTH_FIRST = ("%d %m %y", "%d %m %Y"), ("%m %d %y", "%m %d %Y")
_MEND = 'Give the form with date_format=, as in "%d/%m/%Y %H:%M" (--date-format).'


def read_times(table: Table, name: str, options: TableOptions) -> list[Column]:
    """A column that orders rows, as numbers. Dates such as 01/02/2024 have two readings, and both are given."""
    field = table.fields[name]
    cell = f"nullif(trim({field.sql}::VARCHAR), '')"
    if field.type.id.startswith(("timestamp", "date", "interval")):
        unit = "ns" if field.type.id == "timestamp_ns" else "us"
        return [_ticks(name, table.select([f"epoch_{unit}({field.sql})"])[0])]
    if options.date_format:
        readings = [f"try_strptime({cell}, $form${options.date_format.replace('$', '')}$form$)"]
    elif column := read_plain_integers(table, name):
        return [column]
    elif (
        field.type.id in NUMBERS
        or not table.aggregate(rf"bool_or(regexp_matches({cell}, '\d[-/:]\w|\..*\.|\w \w'))")[0]
    ):
        column = read_columns(table, [name], (), options.decimal)[name]
        if column.labels is not None or column.values.ndim > 1:
            raise table.cell_error(f"{cell} IS NOT NULL", name, "is no number or date, so it cannot order the rows.")
        return [column]
    else:
        readings = _readings(table, cell)
    unread = [f"{cell} IS NOT NULL AND {reading} IS NULL" for reading in readings]
    ticks = table.select([f"epoch_us({reading})" for reading in readings])
    counts = [np.ma.count(reading) for reading in ticks]
    if max(counts) < table.aggregate(f"count({cell})")[0]:
        raise table.cell_error(unread[int(np.argmax(counts))], name, f"is no date of a known form. {_MEND}")
    return [_ticks(name, reading) for reading, count in zip(ticks, counts, strict=True) if count == max(counts)]


def two_readings(table: Table, name: str) -> Exception:
    problem = f"its dates put the rows in one order as day/month, and in another as month/day. {_MEND}"
    return table.origin.error(problem, column=name)


def _readings(table: Table, cell: str) -> list[str]:
    # DuckDB would take 01/02/24 for the year 1.
    standard = rf"CASE WHEN regexp_matches({cell}, '^\d{{4}}') THEN try_cast({cell} AS TIMESTAMPTZ) END"
    clock = f"try_cast('2000-01-01 ' || {cell} AS TIMESTAMPTZ)"
    for reading in (standard, clock):
        if table.aggregate(f"count({reading}) = count({cell})")[0]:
            return [reading]
    spaced = rf"regexp_replace({cell}, '^(\w+)[-/., ]+(\w+)[-/., ]+(\w+),?', '\1 \2 \3')"
    forms = [[day + clock for day in (*days, *_PLAIN_DAYS) for clock in _CLOCKS] for days in (_DAY_FIRST, _MONTH_FIRST)]
    return [f"coalesce({standard}, try_strptime({spaced}, {form}))" for form in forms]


def _ticks(name: str, values: NDArray[Any]) -> Column:
    """Ticks are marked as durations, so that they are never counted as steps."""
    return Column(name, np.ma.filled(values, 0).view("m8[us]"), np.ma.getmaskarray(values))
