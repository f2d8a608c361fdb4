"""JSON lines, or one JSON list, with one object for each row."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from offeval.arrays import Ints
from offeval.data import limits
from offeval.data.tables.options import TableOptions
from offeval.data.tables.table import literal_path
from offeval.data.tables.text_files import copy_as_utf8
from offeval.errors import DataError

# Types are read off every row, and objects always become columns. Only standard dates are taken for dates.
_DESCRIBE = """
    DESCRIBE FROM read_json(
        ?, maximum_object_size = ?, maximum_depth = ?, records = true, hive_partitioning = false,
        sample_size = -1, maximum_sample_files = -1, union_by_name = true,
        map_inference_threshold = -1, field_appearance_threshold = 0, dateformat = 'iso', timestampformat = 'iso')"""
_READ = """
    CREATE TABLE cells AS FROM read_json(
        ?, maximum_object_size = ?, columns = ?, records = true, hive_partitioning = false,
        format = 'auto', filename = '_part_')"""


def read_json(database: Any, files: list[Path], scratch: Path, options: TableOptions) -> tuple[Any, list[Ints]]:
    """The rows of all files as one relation, and for each file the line of each row."""
    import duckdb

    copies = [scratch / f"{place}.json" for place in range(len(files))]
    line_counts = [copy_as_utf8(file, copy, options.encoding) for file, copy in zip(files, copies, strict=True)]
    filled = [literal_path(copy) for copy, lines in zip(copies, line_counts, strict=True) if lines]
    if not filled:
        raise DataError(f"{files[0]}: the log holds no rows.")
    try:
        described = database.execute(_DESCRIBE, [filled, limits.LINE_BYTES.most, limits.NESTING.most + 3]).fetchall()
        types = {name: kind for name, kind, *_ in described}
        # Keys that differ from row to row make a small file a vast table.
        width = sum(kind.count(",") + 1 for kind in types.values())
        limits.COLUMNS.check(width, str(files[0]))
        limits.CELLS.check(width * sum(line_counts), str(files[0]))
        database.execute(_READ, [filled, limits.LINE_BYTES.most, types])
    except duckdb.Error:
        for file, copy in zip(files, copies, strict=True):
            _refuse_broken_line(file, copy)
        raise
    counts = dict(database.execute("SELECT _part_, count(*) FROM cells GROUP BY ALL").fetchall())
    rows = [_json_rows(copy, lines, counts.get(str(copy), 0)) for copy, lines in zip(copies, line_counts, strict=True)]
    return database.sql("SELECT * EXCLUDE _part_ FROM cells"), rows


def _json_rows(copy: Path, lines: int, records: int) -> Ints:
    """The line of each record; or its place, from 1, where the records do not stand one to a line."""
    if lines != records:
        with copy.open("rb") as text:
            filled = [number for number, line in enumerate(text, 1) if line.strip()]
        if len(filled) == records:
            return np.array(filled, int)
    return np.arange(1, records + 1)


def _refuse_broken_line(file: Path, copy: Path) -> None:
    with copy.open(encoding="utf-8") as text:
        for number, line in enumerate(text, 1):
            try:
                is_record = not line.strip() or isinstance(json.loads(line), dict)
            except RecursionError:
                raise DataError(f"{file}, row {number}: it is nested too deeply. {limits.NESTING.mend}") from None
            except ValueError:
                is_record = False
            if not is_record:
                raise DataError(
                    f"{file}, row {number}: {line.strip()!r:.60} is no complete JSON object. "
                    "Write one object to a line, for each step. Is the file cut short?"
                )
