"""Reading a range of rows out of a log's Parquet files."""

from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from offeval.data.origin import Origin
from offeval.data.tables.table import literal_path

ROW = "offeval_row"
"""A column that is added: the row's number in the whole log."""
RESERVED_NAMES = (ROW, "file_index", "file_row_number")
"""A column of such a name would be taken for a part of that number."""


@dataclass(frozen=True, eq=False)
class Parts:
    """Some consecutive files of a log."""

    root: Path
    paths: list[Path]
    first_rows: list[int]
    partition_types: dict[str, str]
    """Of the columns that folder names give. Left to itself, each scan would guess from its own files."""

    def within(self, first_row: int, last_row: int) -> "Parts":
        low, high = np.searchsorted(self.first_rows, [first_row, last_row], side="right").tolist()
        return replace(self, paths=self.paths[low - 1 : high], first_rows=self.first_rows[low - 1 : high])

    @property
    def origin(self) -> Origin:
        return Origin.of_files(self.root, self.paths, self.first_rows)

    def relation(self, database: Any, first_row: int, last_row: int) -> Any:
        """These rows, with their numbers. Only a scan of one file can skip row groups, so the ends get their own."""
        types = ", ".join(f"{_quoted(name)}: {_quoted(kind)}" for name, kind in self.partition_types.items())
        partitions, scans = f"hive_types = {{{types}}}" if types else "hive_partitioning = false", []
        for start, stop in pairwise(sorted({0, 1, len(self.paths) - 1, len(self.paths)})):
            files = ", ".join(_quoted(literal_path(path)) for path in self.paths[start:stop])
            firsts = self.first_rows[start:stop]
            scans.append(
                f"SELECT *, {firsts}[file_index::BIGINT + 1] + file_row_number AS {ROW} "
                f"FROM read_parquet([{files}], union_by_name = true, {partitions}) "
                f"WHERE file_row_number BETWEEN {first_row - firsts[0]} AND {last_row - firsts[0]}"
            )
        return database.sql(" UNION ALL BY NAME ".join(scans))


def _quoted(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
