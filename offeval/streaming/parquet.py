"""Parquet files as shards. An episode's rows are brought together, whichever parts hold them."""

from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from offeval.arrays import Ints
from offeval.data.episodes import Episodes
from offeval.data.formats.reading import Declared
from offeval.data.formats.rllib import is_parquet_log
from offeval.data.tables import TableOptions, read_table
from offeval.data.tables.cells import NUMBERS
from offeval.data.tables.parquet import is_partitioned, read_parquet, stored_spaces
from offeval.data.tables.roles import Roles, how_to_map
from offeval.data.tables.sources import Excerpt, first_rows_of, kind_of, table_files
from offeval.data.tables.table import Table, connect, literal_path, naming_faults
from offeval.errors import DataError
from offeval.streaming.parts import RESERVED_NAMES, ROW, Parts
from offeval.streaming.shards import Source, changed_since_opening, rows_in_a_shard


@dataclass(frozen=True, eq=False)
class ParquetRows(Source, Excerpt):
    parts: Parts
    columns: list[str]
    options: TableOptions
    first_row: int
    last_row: int
    rows: int
    keys: Ints | None
    """Those of its episodes, where the rows of others lie in between."""

    def __str__(self) -> str:
        return str(self.parts.root)

    def episodes(self, spaces: Declared) -> Episodes:
        return read_table(self, self.options, *spaces)

    def open(self, database: Any) -> Table:
        relation = self.parts.relation(database, self.first_row, self.last_row)
        names = relation.columns
        if set(names) != {*self.columns, ROW}:
            raise changed_since_opening(str(self))
        if self.keys is None:
            numbers = np.arange(self.first_row, self.last_row + 1)
        else:
            relation = self._own_episodes(Table.of(database, relation, self.parts.origin))
            (numbers,) = relation.project(f"#{names.index(ROW) + 1}").fetchnumpy().values()
        # Parts may list their columns in different orders.
        relation = relation.project(", ".join(f"#{names.index(name) + 1}" for name in self.columns))
        table = Table.of(database, relation, replace(self.parts.origin, rows=numbers), self.columns)
        table = replace(table, spaces=stored_spaces(database, self.parts.paths))
        if table.size != self.rows:
            raise changed_since_opening(str(self))
        return table

    def _own_episodes(self, table: Table) -> Any:
        """They are picked once, since each column is read by a query of its own."""
        table.database.register("wanted", {"key": self.keys})
        condition = f"{_episode_key(table, self.options)} IN (FROM wanted)"
        table.database.execute(f"CREATE TABLE shard AS FROM log WHERE {condition}; DROP VIEW log")
        return table.database.table("shard")


def parquet_sources(path: Path, options: TableOptions, shard_rows: int | None) -> list[Source]:
    files = table_files(path)
    if kind_of(files[0]) != "Parquet" or is_parquet_log(files[0]):
        raise DataError(
            f"{path}: only Parquet tables and Minari datasets stream. Load it, or save it as a table in Parquet."
        )
    with connect() as (database, _), naming_faults(str(path)):
        relation, counts = read_parquet(database, files, path)
        columns, total = relation.columns, sum(counts)
        if not total:
            raise DataError(f"{path}: the log holds no rows.")
        if taken := [name for name in columns if name.lower() in RESERVED_NAMES]:
            raise DataError(f"{path}: a stream numbers its rows under the name {taken[0]!r}. Rename that column.")
        keys = {folder.partition("=")[0] for folder in files[0].parent.parts if "=" in folder}
        types = {name: str(kind) for name, kind in zip(columns, relation.types, strict=True) if name in keys}
        parts = Parts(path, files, first_rows_of(counts), types if is_partitioned(path, files) else {})
        size = shard_rows or rows_in_a_shard(_cells(database, files[int(np.argmax(counts))]) / max(counts))
        if options.one_step:
            edges = _even_steps(total, size).tolist()
            spans = [(start, stop - 1, stop - start, None) for start, stop in pairwise(edges)]
        else:
            table = Table.of(database, parts.relation(database, 0, total - 1), parts.origin)
            spans = _spans_of_episodes(table, options, size)
    return [ParquetRows(parts.within(*span[:2]), columns, options, *span) for span in spans]


def _spans_of_episodes(table: Table, options: TableOptions, size: int) -> list[tuple[int, int, int, Any]]:
    """Episodes go to shards in the order in which they first appear."""
    row = table.fields[ROW].sql
    query = f"SELECT {_episode_key(table, options)}, min({row}), max({row}), count(*) FROM log GROUP BY 1 ORDER BY 2"
    keys, firsts, lasts, counts = table.database.sql(query).fetchnumpy().values()
    edges, spans = np.unique(np.searchsorted(np.r_[0, counts.cumsum()], _even_steps(counts.sum(), size))), []
    for start, stop in pairwise(edges):
        first, last, rows = int(firsts[start]), int(lasts[start:stop].max()), int(counts[start:stop].sum())
        spans.append((first, last, rows, None if rows == last - first + 1 else keys[start:stop].copy()))
    return spans


def _even_steps(total: int, most: int) -> Ints:
    return np.linspace(0, total, -(-total // most) + 1).astype(int)


def _episode_key(table: Table, options: TableOptions) -> str:
    """A hash of the episode's id. Two episodes that share one merely land in the same shard."""
    roles = Roles.of([name for name in table.fields if name != ROW], options, table.origin)
    if "episode" not in roles:
        raise table.origin.error(f"a streamed table needs an episode column. {how_to_map('episode')} Or load it.")
    fields = [table.fields[name] for name in roles["episode"]]
    ids = [f"{field.sql}::DOUBLE" if field.type.id in NUMBERS else _trimmed(field.sql) for field in fields]
    return f"hash({', '.join(ids)})"


def _trimmed(cell: str) -> str:
    return f"trim({cell}::VARCHAR, ' \t\u00a0')"


def _cells(database: Any, file: Path) -> int:
    return database.execute("SELECT sum(num_values) FROM parquet_metadata(?)", [literal_path(file)]).fetchall()[0][0]
