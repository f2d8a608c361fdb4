"""From a `Dataset` to a table in the default layout, which `load` reads back."""

import json
import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from offeval.arrays import Encoded
from offeval.data import limits
from offeval.data.tables.cells import Column
from offeval.data.tables.formulas import guarded
from offeval.data.tables.parquet import SPACES_KEY
from offeval.data.tables.roles import could_play_role
from offeval.data.tables.table import connect, naming_faults
from offeval.errors import SettingError
from offeval.spaces import Labels, Schema
from offeval.spaces.description import describe_space

if TYPE_CHECKING:
    from offeval.data.dataset import Dataset

_TEXT_FORMATS = {".csv": "FORMAT csv", ".tsv": "FORMAT csv, DELIMITER '\t'", ".jsonl": "FORMAT json"}
FORMATS = {
    ".parquet": "FORMAT parquet",
    **_TEXT_FORMATS,
    **{f"{suffix}.gz": f"{options}, COMPRESSION gzip" for suffix, options in _TEXT_FORMATS.items()},
}


def export_table(data: "Dataset", path: str | os.PathLike[str] | None, overwrite: bool) -> dict[str, NDArray[Any]]:
    columns = list(_columns(data))
    limits.COLUMNS.check(len(columns), "the table")
    if path is not None:
        _write(columns, Path(path).expanduser(), overwrite, _stored_spaces(data))
    return {column.name: column.cells_or_blanks for column in columns}


def _columns(data: "Dataset") -> Iterator[Column]:
    rows, index = data.logged, data.episodes
    if index is None or data.starts.episodes is None:
        what = "loose tuples and their start states" if index is None else "start states that stand apart"
        raise SettingError(f"A table holds episodes, and has no place for {what}. Save the arrays with numpy.savez.")
    never = np.zeros(len(rows), bool)
    truncated, lacks_final = never.copy(), never.copy()
    truncated[index.last_rows], lacks_final[index.last_rows] = ~index.terminated, ~index.has_final
    # An episode that was joined in the middle must not begin at step 0.
    first_steps = np.full(len(index), index.lengths.max() + 1)
    first_steps[data.starts.episodes] = 0

    yield Column("episode", rows.episodes, never)
    yield Column("step", index.steps + first_steps[rows.episodes], never)
    yield from _spread("obs", data.observation_space, iter(rows.states.T), never)
    yield from _spread("action", data.action_space, iter(rows.actions.T), never)
    yield Column("reward", rows.rewards, never)
    if index.has_final.any():
        yield from _spread("next_obs", data.observation_space, iter(rows.next_states.T), lacks_final)
    yield Column("terminated", rows.terminated, never)
    yield Column("truncated", truncated, never)
    if rows.action_probs is not None:
        yield Column("action_prob", rows.action_probs, never)
    if rows.masks is not None:
        for label, is_allowed in zip(_action_labels(data.action_schema), rows.masks.T, strict=True):
            yield Column(f"action_mask_{label}", is_allowed, never)
    for name, values in data.origin.kept.items():
        yield from _kept(f"kept_{name}" if could_play_role(name) else name, values)


def _spread(name: str, space: spaces.Space[Any], codes: Iterator[Encoded], is_blank: Any) -> Iterator[Column]:
    """One column for each of the space's: obs, or obs_0 and obs_1, or obs.colour and obs.position_0."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, part in space.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces):
            yield from _spread(f"{name}.{key}", part, codes, is_blank)
        return
    schema = Schema(space)
    values = np.column_stack([next(codes) for _ in range(schema.width)])
    if isinstance(space, Labels) and space.labels.dtype.kind in "US":
        yield Column(name, values[:, 0].astype(np.int64), is_blank, space.labels.astype(str))
        return
    if schema.is_finite:
        values = schema.decode(values).reshape(values.shape)
    elif values.dtype.kind != "f":
        values = values.astype(np.float32)
    for place, column in enumerate(values.T):
        yield Column(f"{name}_{place}" if space.shape else name, column, is_blank)


def _action_labels(schema: Schema) -> Any:
    return schema.decoded_members if isinstance(schema.space, spaces.Discrete | Labels) else range(schema.size)


def _kept(name: str, values: NDArray[Any]) -> Iterator[Column]:
    for place, column in enumerate(values.reshape(len(values), -1).T):
        full_name = f"{name}_{place}" if values.ndim > 1 else name
        if column.dtype.kind == "U":
            labels, codes = np.unique(column, return_inverse=True)
            yield Column(full_name, codes, column == "", labels)
        else:
            yield Column(full_name, column, np.isnan(column))


def _stored_spaces(data: "Dataset") -> str:
    """Actions that were read off the log are left to be read again, so that they still count as a guess."""
    is_guessed = data.is_action_space_inferred and isinstance(data.action_space, spaces.Discrete | Labels)
    return json.dumps(
        [describe_space(data.observation_space), None if is_guessed else describe_space(data.action_space)]
    )


def _write(columns: list[Column], path: Path, overwrite: bool, stored_spaces: str) -> None:
    options = next((options for suffix, options in FORMATS.items() if path.name.lower().endswith(suffix)), None)
    if options is None:
        raise SettingError(f"{path}: the name must end in one of {', '.join(FORMATS)}.")
    if path.exists() and not overwrite:
        raise SettingError(f"{path} exists already. Choose another name, or say overwrite=True.")
    if not path.parent.is_dir():
        raise SettingError(f"{path}: there is no folder {path.parent}. Create it first.")
    is_parquet = "parquet" in options
    if "csv" in options:
        columns = list(map(_safe_in_spreadsheets, columns))
    arrays, selected, parameters = {}, [], {}
    for place, column in enumerate(columns):
        cell = f"c{place}"
        arrays[cell] = np.ascontiguousarray(column.values)
        if column.labels is not None:
            parameters[f"labels{place}"] = column.labels.tolist()
            cell = f"($labels{place}::VARCHAR[])[{cell} + 1]"
        elif column.values.dtype.kind == "f" and not is_parquet:
            cell += "::DOUBLE"  # the shortest digits of a float32 would be read back as another number
        if column.is_blank.any():
            arrays[f"blank{place}"], cell = column.is_blank, f"CASE WHEN NOT blank{place} THEN {cell} END"
        quoted = column.name.replace('"', '""')
        selected.append(f'{cell} AS "{quoted}"')
    if is_parquet:
        options, parameters["spaces"] = f"{options}, KV_METADATA {{{SPACES_KEY}: $spaces}}", stored_spaces
    # Written aside and then moved, so that a failure leaves no half of a file.
    with (
        connect() as (database, _),
        TemporaryDirectory(dir=path.parent, prefix=".") as folder,
        naming_faults(str(path), "It could not be written."),
    ):
        draft = Path(folder, "draft").absolute()
        database.register("arrays", arrays)
        query = f"COPY (SELECT {', '.join(selected)} FROM arrays) TO $draft ({options})"
        database.execute(query, {**parameters, "draft": str(draft)})
        draft.replace(path)


def _safe_in_spreadsheets(column: Column) -> Column:
    labels = None if column.labels is None else np.array([guarded(label) for label in column.labels])
    return replace(column, name=guarded(column.name), labels=labels)
