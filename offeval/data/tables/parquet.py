"""Parquet files, and the spaces that an export stores in them."""

import json
from pathlib import Path
from typing import Any

from offeval.data.tables.delimited import columns_differ
from offeval.data.tables.table import literal_path, naming_faults
from offeval.errors import DataError
from offeval.spaces.description import space_from_description

SPACES_KEY = "offeval_spaces"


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
