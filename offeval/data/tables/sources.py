"""From a file, a folder of parts or a data frame to a `Table`."""

import json
import os
from abc import ABC, abstractmethod
from contextlib import AbstractContextManager
from dataclasses import replace
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np

from offeval.arrays import Ints
from offeval.data.folders import files_in
from offeval.data.origin import Origin
from offeval.data.tables.delimited import columns_differ, read_delimited
from offeval.data.tables.frames import FRAME_NAME, open_frame
from offeval.data.tables.json_lines import read_json
from offeval.data.tables.options import TableOptions
from offeval.data.tables.table import Table, literal_path, naming_faults
from offeval.data.tables.text_files import OPENERS
from offeval.errors import DataError
from offeval.spaces.description import space_from_description

SPACES_KEY = "offeval_spaces"
KINDS = {
    **dict.fromkeys((".csv", ".tsv", ".tab", ".txt"), "CSV"),
    **dict.fromkeys((".parquet", ".pq"), "Parquet"),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "JSON"),
}


class Excerpt(ABC):
    """Some rows of a stored table. Its `str` names the table."""

    @abstractmethod
    def open(self, database: Any) -> Table: ...


def kind_of(path: Path) -> str | None:
    if path.suffix.lower() not in OPENERS:
        return KINDS.get(path.suffix.lower())
    kind = KINDS.get(Path(path.stem).suffix.lower())
    return kind if kind != "Parquet" or path.suffix.lower() == ".gz" else None  # pandas suggests .parquet.gz


def naming_faults_of(source: Any) -> AbstractContextManager[None]:
    if isinstance(source, str | os.PathLike | Excerpt):
        return naming_faults(str(source))
    return naming_faults(FRAME_NAME, "Keep only columns of numbers, text, dates, lists or structs.")


def open_table(source: Any, database: Any, scratch: Path, options: TableOptions) -> Table:
    if isinstance(source, Excerpt):
        return source.open(database)
    if not isinstance(source, str | os.PathLike):
        return open_frame(source, database)
    path = Path(source).expanduser()
    files = table_files(path)
    match kind_of(files[0]):
        case "CSV":
            header, rows = read_delimited(database, files, scratch, options)
            title = [f"The header was found in row {header.line}; the lines above it were passed over."]
            origin = replace(_origin(path, files, rows), assumptions=tuple(title if header.line > 1 else ()))
            return replace(Table.of(database, database.table("cells"), origin, header.names), is_delimited=True)
        case "JSON":
            relation, rows = read_json(database, files, scratch, options)
            return Table.of(database, relation, _origin(path, files, rows))
        case _:
            relation, counts = read_parquet(database, files, path)
            table = Table.of(database, relation, origin_of_parts(path, files, counts))
            return replace(table, spaces=stored_spaces(database, files))


def origin_of_parts(path: Path, files: list[Path], sizes: list[int]) -> Origin:
    """The rows of a folder are numbered through, and each file takes up `size` of the numbers."""
    names = [str(file.relative_to(path)) for file in files]
    return Origin(str(path), parts=tuple(zip(names, accumulate(sizes, initial=0), strict=False)) * path.is_dir())


def _origin(path: Path, files: list[Path], lines: list[Ints]) -> Origin:
    """Of text files, given the line of each of their rows."""
    sizes = [int(part[-1]) + 1 if len(part) else 0 for part in lines]
    numbers = [part + first for part, first in zip(lines, accumulate(sizes, initial=0), strict=False)]
    return replace(origin_of_parts(path, files, sizes), rows=np.concatenate(numbers))


def table_files(path: Path) -> list[Path]:
    supported = f"Tables end in {', '.join(KINDS)}; text may be compressed as {', '.join(OPENERS)}."
    if not path.exists():
        raise DataError(f"{path}: there is no such file or folder. Give a local path; for several parts, their folder.")
    if not path.is_dir():
        if kind_of(path) is None:
            raise DataError(f"{path}: it is no kind of log that offeval reads. {supported}")
        return [path]
    files = files_in(path, kind_of)
    # Notes and settings often lie beside the parts.
    files = [file for file in files if file.suffix.lower() not in (".txt", ".json")] or files
    kinds = sorted({str(kind_of(file)) for file in files})
    if len(kinds) != 1:
        held = " and ".join(kinds) + " files" if kinds else "no tables"
        raise DataError(f"{path}: the folder holds {held}. Load a folder with parts of one kind. {supported}")
    return files


def read_parquet(database: Any, files: list[Path], root: Path) -> tuple[Any, list[int]]:
    """The files as one relation, and the number of rows in each."""
    counts = []
    first_columns = None
    for file in files:
        with naming_faults(str(file)):
            part = database.read_parquet(literal_path(file), hive_partitioning=False)
            counts.append(len(part))
        first_columns = first_columns or set(part.columns)
        if odd := first_columns ^ set(part.columns):
            raise columns_differ(file, files[0], odd)
    paths = [literal_path(file) for file in files]
    return database.read_parquet(paths, union_by_name=True, hive_partitioning=is_partitioned(root, files)), counts


def is_partitioned(root: Path, files: list[Path]) -> bool:
    return root.is_dir() and "=" in str(files[0].relative_to(root).parent)


def stored_spaces(database: Any, files: list[Path]) -> tuple[Any, Any]:
    """The spaces that `to_table` stored, if all parts agree on them."""
    query = f"SELECT decode(value) FROM parquet_kv_metadata(?) WHERE key = '{SPACES_KEY}'"
    texts = [text for (text,) in database.execute(query, [list(map(literal_path, files))]).fetchall()]
    if len(texts) != len(files) or len(set(texts)) != 1:
        return None, None
    try:
        observations, actions = (stored and space_from_description(stored) for stored in json.loads(texts[0]))
    except (TypeError, ValueError, RecursionError) as error:
        raise DataError(f"{files[0]}: the spaces stored in it cannot be read: {error} Export it again.") from None
    return observations, actions
