"""The stored arrays of Minari's episodes, from HDF5, Arrow or Parquet. Nested values come as dicts."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from offeval.data import limits
from offeval.data.formats.reading import LOG_PROBABILITY_KEYS, PROBABILITY_KEYS
from offeval.errors import DataError, import_extra
from offeval.spaces import take

_FIELDS = ("observations", "actions", "rewards", "terminations")
_INFO_KEYS = (*PROBABILITY_KEYS, *LOG_PROBABILITY_KEYS, "action_mask")


def hdf5_episodes(folder: Path, numbers: Iterable[int]) -> Iterator[dict[str, Any]]:
    from offeval.data.formats.hdf5 import open_hdf5

    def nested(member: Any, depth: int = 0) -> Any:
        if isinstance(member, np.ndarray):
            return member
        limits.NESTING.check(depth, str(folder))
        return {name: nested(member[name], depth + 1) for name in member.names()}

    with open_hdf5(folder / "main_data.hdf5") as file:
        for number in numbers:
            episode = file[f"episode_{number}"]
            infos = episode.get("infos")
            wanted = {} if infos is None else {key: infos[key] for key in infos.names() if key in _INFO_KEYS}
            yield {"id": number, "infos": wanted} | {key: nested(episode[key]) for key in _FIELDS}


def arrow_episodes(folder: Path, numbers: Iterable[int], storage: str) -> Iterator[dict[str, Any]]:
    arrow = import_extra("pyarrow", "minari")
    parquet = import_extra("pyarrow.parquet", "minari") if storage == "parquet" else None
    cells = 0

    def nested(column: Any) -> Any:
        nonlocal cells
        if column.null_count and not arrow.types.is_string(column.type):
            raise DataError("an episode has missing values. Write the dataset again.")
        if arrow.types.is_struct(column.type):
            return {field.name: nested(column.field(place)) for place, field in enumerate(column.type)}
        if arrow.types.is_fixed_size_list(column.type) or arrow.types.is_list(column.type):
            return nested(column.flatten()).reshape(len(column), -1)
        limits.CELLS.check(cells := cells + len(column), str(folder))
        return column.to_numpy(zero_copy_only=False)

    for number in numbers:
        with arrow.OSFile(str(folder / str(number) / f"part-0.{storage}")) as file:
            table = (
                parquet.ParquetFile(file).read(use_threads=False) if parquet else arrow.ipc.open_file(file).read_all()
            )
        table.validate(full=True)  # Arrow trusts the offsets in a file unless told not to
        fields = {key: nested(table[key].combine_chunks()) for key in _FIELDS}
        infos = table["infos"].combine_chunks() if "infos" in table.column_names else None
        keys = [] if infos is None else [field.name for field in infos.type if field.name in _INFO_KEYS]
        # The last row holds the final observation; its other values are padding.
        yield take(fields, slice(-1)) | {
            "id": number,
            "observations": fields["observations"],
            "infos": {key: nested(infos.field(key)) for key in keys},  # type: ignore[union-attr]
        }
