"""From a file, a folder of parts or a data frame to a `Table`."""

import glob
import json
import os
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from offeval.arrays import Ints
from offeval.data import limits
from offeval.data.origin import Origin
from offeval.data.tables.delimited import columns_differ, read_delimited
from offeval.data.tables.options import TableOptions
from offeval.data.tables.table import Table, naming_faults
from offeval.data.tables.text_files import OPENERS, copy_as_utf8
from offeval.errors import DataError, import_extra
from offeval.spaces.description import space_from_description

SPACES_KEY = "offeval_spaces"
KINDS = {
    **dict.fromkeys((".csv", ".tsv", ".tab", ".txt"), "CSV"),
    **dict.fromkeys((".parquet", ".pq"), "Parquet"),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "JSON"),
}


def kind_of(path: Path) -> str | None:
    if path.suffix.lower() not in OPENERS:
        return KINDS.get(path.suffix.lower())
    kind = KINDS.get(Path(path.stem).suffix.lower())
    return kind if kind != "Parquet" or path.suffix.lower() == ".gz" else None  # pandas suggests .parquet.gz


def name_of(source: Any) -> str:
    return str(source) if isinstance(source, str | os.PathLike) else "the table"


def open_table(source: Any, database: Any, scratch: Path, options: TableOptions) -> Table:
    if not isinstance(source, str | os.PathLike):
        return _open_frame(source, database)
    path = Path(source).expanduser()
    files = _files(path)
    names = None
    match kind := kind_of(files[0]):
        case "CSV":
            names, rows = read_delimited(database, files, scratch, options)
            relation = database.table("cells")
        case "JSON":
            relation, rows = _read_json(database, files, scratch, options)
        case _:
            relation, rows = _read_parquet(database, files, path)
    table = Table.of(database, relation, _origin(path, files, rows), names)
    if kind == "Parquet":
        return replace(table, spaces=_stored_spaces(database, files))
    return replace(table, is_delimited=kind == "CSV")


def _origin(path: Path, files: list[Path], rows: list[Ints]) -> Origin:
    if path.is_file():
        return Origin(str(path), rows[0])
    firsts = np.cumsum([0, *(part[-1] + 1 if len(part) else 0 for part in rows[:-1])]).tolist()
    numbers = np.concatenate([part + first for part, first in zip(rows, firsts, strict=True)])
    parts = tuple((str(file.relative_to(path)), first) for file, first in zip(files, firsts, strict=True))
    return Origin(str(path), numbers, parts=parts)


def _files(path: Path) -> list[Path]:
    supported = f"Tables end in {', '.join(KINDS)}; text may be compressed as {', '.join(OPENERS)}."
    if not path.exists():
        raise DataError(f"{path}: there is no such file or folder. Give a local path; for several parts, their folder.")
    if not path.is_dir():
        if kind_of(path) is None:
            raise DataError(f"{path}: it is no kind of log that offeval reads. {supported}")
        return [path]
    files = []
    for folder, subfolders, names in os.walk(path):
        # Tools leave their own files, such as _SUCCESS and .crc, beside the parts.
        subfolders[:] = [name for name in subfolders if not name.startswith((".", "_"))]
        files += [Path(folder, name) for name in names if not name.startswith((".", "_")) and kind_of(Path(name))]
        limits.FILES.check(len(files), str(path))
    # Notes and settings often lie beside the parts.
    files = [file for file in files if file.suffix.lower() not in (".txt", ".json")] or files
    kinds = sorted({str(kind_of(file)) for file in files})
    if len(kinds) != 1:
        held = " and ".join(kinds) + " files" if kinds else "no tables"
        raise DataError(f"{path}: the folder holds {held}. Load a folder with parts of one kind. {supported}")
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(file)))


def _literal(path: Path) -> str:
    """DuckDB takes every path for a pattern or a URL, unless it is absolute and escaped."""
    return glob.escape(str(path.absolute()))


def _read_parquet(database: Any, files: list[Path], root: Path) -> tuple[Any, list[Ints]]:
    rows, first_columns = [], None
    for file in files:
        with naming_faults(str(file)):
            part = database.read_parquet(_literal(file), hive_partitioning=False)
            rows.append(np.arange(len(part)))
        first_columns = first_columns or set(part.columns)
        if odd := first_columns ^ set(part.columns):
            raise columns_differ(file, files[0], odd)
    is_partitioned = root.is_dir() and "=" in str(files[0].relative_to(root).parent)
    paths = [_literal(file) for file in files]
    return database.read_parquet(paths, union_by_name=True, hive_partitioning=is_partitioned), rows


def _stored_spaces(database: Any, files: list[Path]) -> tuple[Any, Any]:
    """The spaces that `to_table` stored, if all parts agree on them."""
    query = f"SELECT decode(value) FROM parquet_kv_metadata(?) WHERE key = '{SPACES_KEY}'"
    texts = [text for (text,) in database.execute(query, [list(map(_literal, files))]).fetchall()]
    if len(texts) != len(files) or len(set(texts)) != 1:
        return None, None
    try:
        observations, actions = (stored and space_from_description(stored) for stored in json.loads(texts[0]))
    except (TypeError, ValueError, RecursionError) as error:
        raise DataError(f"{files[0]}: the spaces stored in it cannot be read: {error} Export it again.") from None
    return observations, actions


def _read_json(database: Any, files: list[Path], scratch: Path, options: TableOptions) -> tuple[Any, list[Ints]]:
    import duckdb

    copies = [scratch / f"{place}.json" for place in range(len(files))]
    line_counts = [copy_as_utf8(file, copy, options.encoding) for file, copy in zip(files, copies, strict=True)]
    query = """
        CREATE TABLE cells AS FROM read_json(
            ?, records = true, sample_size = -1, maximum_sample_files = -1, union_by_name = true,
            map_inference_threshold = -1, field_appearance_threshold = 0, dateformat = 'iso', timestampformat = 'iso',
            maximum_depth = ?, maximum_object_size = ?, filename = '_part_', hive_partitioning = false)"""
    filled = [_literal(copy) for copy, lines in zip(copies, line_counts, strict=True) if lines]
    if not filled:
        raise DataError(f"{files[0]}: the log holds no rows.")
    try:
        database.execute(query, [filled, limits.NESTING.most + 3, limits.LINE_BYTES.most])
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
            except (ValueError, RecursionError):
                is_record = False
            if not is_record:
                raise DataError(
                    f"{file}, row {number}: {line.strip()!r:.60} is no complete JSON object. "
                    "Write one object to a line, for each step. Is the file cut short?"
                )


def _open_arrays(columns: Mapping[Any, Any], database: Any) -> Table:
    origin, arrays = Origin(name_of(columns)), [np.ascontiguousarray(values) for values in columns.values()]
    if len({array.shape for array in arrays}) != 1 or arrays[0].ndim != 1:
        raise origin.error("a dict must hold flat columns of one length. For other arrays, use Dataset.from_arrays.")
    plain = {
        f"c{place}": array.astype(object) if array.dtype.kind == "U" else array for place, array in enumerate(arrays)
    }
    database.register("arrays", plain)
    return Table.of(database, database.sql("FROM arrays"), origin, list(map(str, columns)))


def _open_frame(frame: Any, database: Any) -> Table:
    if isinstance(frame, Mapping):
        return _open_arrays(frame, database)
    library = type(frame).__module__.partition(".")[0]
    if library == "polars":
        import_extra("pyarrow", "arrow")
        frame = frame.lazy().collect().to_arrow()
    elif hasattr(frame, "reset_index") and hasattr(frame, "columns"):
        # An index such as (episode, step) is part of the log.
        if levels := [name for name in frame.index.names if name is not None and name not in frame.columns]:
            frame = frame.reset_index(levels)
    elif hasattr(frame, "__arrow_c_stream__"):
        frame = import_extra("pyarrow", "arrow").table(frame)
    else:
        raise DataError(
            f"A {type(frame).__name__} is no kind of log that offeval reads. "
            "Give a path, or a pandas, Polars or Arrow table; for arrays, use Dataset.from_arrays."
        )
    is_arrow = hasattr(frame, "column_names") and not hasattr(frame, "index")
    relation = database.from_arrow(frame) if is_arrow else database.from_df(frame)
    names = frame.column_names if is_arrow else list(map(str, frame.columns))
    return Table.of(database, relation, Origin(name_of(frame)), names)
