"""pandas, Polars and Arrow tables, and dicts of columns."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from offeval.data.origin import Origin
from offeval.data.tables.table import Table
from offeval.errors import DataError, import_extra

FRAME_NAME = "the table"


def _open_arrays(columns: Mapping[Any, Any], database: Any) -> Table:
    origin, arrays = Origin(FRAME_NAME), [np.ascontiguousarray(values) for values in columns.values()]
    if len({array.shape for array in arrays}) != 1 or arrays[0].ndim != 1:
        raise origin.error("a dict must hold flat columns of one length. For other arrays, use Dataset.from_arrays.")
    plain = {
        f"c{place}": array.astype(object) if array.dtype.kind == "U" else array for place, array in enumerate(arrays)
    }
    database.register("arrays", plain)
    return Table.of(database, database.sql("FROM arrays"), origin, list(map(str, columns)))


def open_frame(frame: Any, database: Any) -> Table:
    if isinstance(frame, Mapping):
        return _open_arrays(frame, database)
    library = type(frame).__module__.partition(".")[0]
    if library == "polars" and hasattr(frame, "lazy"):
        import_extra("pyarrow", "arrow")
        frame = frame.lazy().collect().to_arrow()
    elif hasattr(frame, "reset_index") and hasattr(frame, "columns"):
        # An index such as (episode, step) is part of the log.
        if levels := [name for name in frame.index.names if name is not None and name not in frame.columns]:
            frame = frame.reset_index(levels)
        # DuckDB reads nested lists, but not a matrix in a cell.
        for name in frame.columns[frame.dtypes == np.dtype(object)]:
            if any(np.ndim(cell) > 1 for cell in frame[name][:1] if isinstance(cell, np.ndarray)):
                frame = frame.copy(deep=False)
                frame[name] = [np.asarray(cell).tolist() for cell in frame[name]]
    elif hasattr(frame, "__arrow_c_stream__") and hasattr(frame, "schema"):
        frame = import_extra("pyarrow", "arrow").table(frame)
    else:
        raise DataError(
            f"A {type(frame).__name__} is no kind of log that offeval reads. "
            "Give a path, or a pandas, Polars or Arrow table; for arrays, use Dataset.from_arrays."
        )
    is_arrow = hasattr(frame, "column_names") and not hasattr(frame, "index")
    relation = database.from_arrow(frame) if is_arrow else database.from_df(frame)
    names = frame.column_names if is_arrow else list(map(str, frame.columns))
    return Table.of(database, relation, Origin(FRAME_NAME), names)
