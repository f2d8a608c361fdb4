"""From a file, a folder of parts or a data frame to a `Table`."""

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
from offeval.data.tables.delimited import read_delimited
from offeval.data.tables.frames import FRAME_NAME, open_frame
from offeval.data.tables.json_lines import read_json
from offeval.data.tables.options import TableOptions
from offeval.data.tables.parquet import read_parquet, stored_spaces
from offeval.data.tables.table import Table, naming_faults
from offeval.data.tables.text_files import OPENERS
from offeval.errors import DataError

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
            table = Table.of(database, relation, Origin.of_files(path, files, first_rows_of(counts)))
            return replace(table, spaces=stored_spaces(database, files))


def _origin(path: Path, files: list[Path], lines: list[Ints]) -> Origin:
    """Of text files, given the line of each of their rows."""
    firsts = first_rows_of([int(part[-1]) + 1 if len(part) else 0 for part in lines])
    numbers = np.concatenate([part + first for part, first in zip(lines, firsts, strict=True)])
    return replace(Origin.of_files(path, files, firsts), rows=numbers)


def first_rows_of(sizes: list[int]) -> list[int]:
    return list(accumulate(sizes[:-1], initial=0))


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
