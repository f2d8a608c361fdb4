"""A table inside DuckDB, with its nested columns laid flat."""

import glob
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from numpy.typing import NDArray

from offeval.data import limits
from offeval.data.origin import Origin
from offeval.errors import DataError

# Nothing is fetched, and no Python variable is taken for a table. A frame's types are read off all of its rows.
_SETTINGS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    "pandas_analyze_sample": 2**40,
    "disabled_optimizers": "common_subexpressions",  # its time grows with the square of the number of columns
}


@contextmanager
def connect() -> Iterator[tuple[Any, Path]]:
    """A private DuckDB connection, and a scratch folder that goes when it closes."""
    import duckdb

    with TemporaryDirectory() as scratch, duckdb.connect(config={**_SETTINGS, "temp_directory": scratch}) as database:
        database.execute("SET TimeZone = 'UTC'")
        with suppress(duckdb.InvalidInputException):  # in a notebook without ipywidgets the bar is off, and locked
            database.execute("SET enable_progress_bar = false")
        yield database, Path(scratch)


@contextmanager
def naming_faults(name: str, mend: str = "It may be cut short or damaged; save or copy it again.") -> Iterator[None]:
    """Restate DuckDB's errors as faults of the source called `name`."""
    import duckdb

    try:
        yield
    except (duckdb.Error, UnicodeDecodeError) as error:
        raise DataError(f"{name}: {str(error).splitlines()[0].rstrip('.'):.300}. {mend}") from None


def literal_path(path: Path) -> str:
    """DuckDB takes every path for a pattern or a URL, unless it is absolute and escaped."""
    return glob.escape(str(path.absolute()))


@dataclass(frozen=True)
class Field:
    """How to ask for a column. Queries name columns by place, so users' names never enter one."""

    sql: str
    type: Any


@dataclass(frozen=True, eq=False)
class Table:
    """The view `log` of a connection, whose columns are c0, c1 and so on."""

    database: Any
    fields: dict[str, Field]
    origin: Origin
    is_delimited: bool = False
    spaces: tuple[Any, Any] = (None, None)
    """Of observations and actions, where the file stores them."""

    @staticmethod
    def of(database: Any, relation: Any, origin: Origin, names: Sequence[str] | None = None) -> "Table":
        names = relation.columns if names is None else names
        limits.COLUMNS.check(len(names), origin.name)
        relation.create_view("source")
        places = [f"c{place}" for place in range(len(names))]
        database.execute(f"CREATE VIEW log AS FROM source AS renamed({', '.join(places)})")
        fields: dict[str, Field] = {}
        for top_name, place, kind in zip(names, places, relation.types, strict=True):
            for name, field in _flattened(top_name, Field(place, kind), origin, 0):
                if name in fields:
                    raise origin.error(f"two columns are called {name!r}. Rename one.")
                fields[name] = field
        limits.COLUMNS.check(len(fields), origin.name)
        return Table(database, fields, origin)

    @cached_property
    def size(self) -> int:
        return self.aggregate("count(*)")[0]

    def select(self, expressions: Sequence[str], rows: int | None = None) -> list[NDArray[Any]]:
        """The value of each expression on all rows or the first few, in the source's order; masked where it is null."""
        if not expressions:
            return []
        named = ", ".join(f"{expression} AS e{place}" for place, expression in enumerate(expressions))
        source = "log" if rows is None else f"(FROM log LIMIT {rows})"
        # Through `execute`, the same arrays take twice as long.
        return list(self.database.sql(f"SELECT {named} FROM {source}").fetchnumpy().values())

    def aggregate(self, *expressions: str) -> tuple[Any, ...]:
        return self.database.execute(f"SELECT {', '.join(expressions)} FROM log").fetchall()[0]

    def columns_where(self, conditions: dict[str, str], rows: int | None = None) -> list[str]:
        """The columns whose condition holds on some row."""
        holds = self.select(list(conditions.values()), rows)
        return [name for name, is_so in zip(conditions, holds, strict=True) if np.ma.filled(is_so, False).any()]

    def cell_error(self, condition: str, name: str, problem: str) -> DataError:
        """An error that quotes the first cell of the column `name` for which `condition` holds."""
        (cells,) = self.select([f"CASE WHEN {condition} THEN left({self.fields[name].sql}::VARCHAR, 60) END"])
        row = int(np.ma.getmaskarray(cells).argmin())
        return self.origin.error(f"{cells[row]!r} {problem}", row, name)


def _flattened(name: str, field: Field, origin: Origin, depth: int) -> Iterator[tuple[str, Field]]:
    limits.NESTING.check(depth, origin.name)
    if str(field.type) == "JSON":  # cells of mixed types
        field = Field(f"({field.sql} ->> '$')", field.type)
    if field.type.id != "struct":
        yield name, field
        return
    for place, (key, kind) in enumerate(field.type.children, 1):
        part = Field(f"struct_extract_at({field.sql}, {place})", kind)
        yield from _flattened(f"{name}.{key}", part, origin, depth + 1)
