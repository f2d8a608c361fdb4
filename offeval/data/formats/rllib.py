"""RLlib's rows: JSON lines of sample batches, and Parquet. Neither a line nor a file is an episode."""

import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from offeval.arrays import Batch, Floats, Ints
from offeval.data import limits
from offeval.data.episodes import Episodes, LoneFlag
from offeval.data.fields import flag_field
from offeval.data.formats.numpy_pickle import Unpacker
from offeval.data.formats.reading import (
    Declared,
    as_probabilities,
    from_unit_range,
    lines_of,
    parse_line,
    probability_key,
    reading,
    steps_since,
    with_starts,
)
from offeval.data.jumps import jumps
from offeval.data.origin import Origin
from offeval.data.tables.table import connect, literal_path
from offeval.errors import DataError
from offeval.spaces import as_batch, batch_length, concatenate, leaves, map_leaves, take

REQUIRED = ("eps_id", "obs", "new_obs", "actions", "rewards")
_AGENT_KEYS = ("agent_index", "agent_id", "module_id")
_OPTIONAL = ("t", "terminateds", "truncateds", "dones", "action_logp", "action_prob", *_AGENT_KEYS)
_FOOTER_BYTES = 2**20
_ONE_AGENT = "it holds several agents or policies, but a log must be one agent's. Write each to a file of its own."


def read_json(files: list[Path], name: str, declared: Declared) -> Episodes:
    batches = [batch for path in files for batch in _json_batches(path)]
    if not batches:
        raise DataError("the log holds no rows.")
    if any(batch.keys() != batches[0].keys() for batch in batches):
        raise DataError(f"not every line has the columns {list(batches[0])}. Load the recordings one by one.")
    return _episodes(concatenate(batches), name, declared)


def is_parquet_log(path: Path) -> bool:
    """Whether the file has RLlib's columns. Most other files are told apart by their footer's bytes alone."""
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - _FOOTER_BYTES))
        footer = file.read()
    if not footer.endswith(b"PAR1") or (b"new_obs" not in footer and b"\x04item" not in footer):
        return False
    with connect() as (connection, _):
        columns = connection.read_parquet(literal_path(path)).columns
    return columns == ["item"] or set(REQUIRED) <= set(columns)


def read_parquet(files: list[Path], name: str, declared: Declared) -> Episodes:
    # DuckDB, unlike Arrow, has no extension types through which Ray could unpickle a cell.
    with connect() as (connection, _):
        table = connection.read_parquet(list(map(literal_path, files)), hive_partitioning=False)
        if table.columns == ["item"]:
            raise DataError("RLlib wrote whole episodes here. Record rows instead, with output_write_episodes=False.")
        limits.CELLS.check(len(table) * len(table.columns), name)
        cells = table.select(*(key for key in (*REQUIRED, *_OPTIONAL) if key in table.columns)).fetchnumpy()
    columns = {}
    for key, column in cells.items():
        if np.ma.is_masked(column):
            if key in _AGENT_KEYS:  # a single agent has no id
                continue
            raise Origin(name).error("the value is missing.", int(column.mask.argmax()), key)
        columns[key] = np.asarray(column) if column.dtype != object else _from_cells(key, column.tolist())
    return _episodes(columns, name, declared)


def _from_cells(key: str, cells: list[Any]) -> Batch:
    if key in ("obs", "new_obs", "actions") and cells and isinstance(cells[0], str | bytes | bytearray):
        return map_leaves(lambda *rows: np.array(rows), *map(Unpacker(), cells))
    return as_batch(cells)


def _json_batches(path: Path) -> Iterator[dict[str, Batch]]:
    unpack = None
    for number, line in lines_of(path):
        fields = parse_line(line, number, path)
        with reading(f"{path}, line {number}", "an RLlib sample batch"):
            if fields["type"] == "MultiAgentBatch":
                if len(fields["policy_batches"]) != 1:
                    raise DataError(_ONE_AGENT)
                ((policy, fields),) = fields["policy_batches"].items()
                fields["module_id"] = [policy] * len(fields["rewards"])
            batch = {}
            for key in (key for key in (*REQUIRED, *_OPTIONAL) if key in fields):
                if isinstance(fields[key], str):
                    unpack = unpack or Unpacker()
                    batch[key] = unpack(fields[key])
                else:
                    batch[key] = as_batch(fields[key])
            if "dones" in batch and "terminateds" not in batch:
                infos = fields.get("infos") or [None] * len(batch["dones"])
                batch["timeouts"] = np.array(
                    [isinstance(i, dict) and bool(i.get("TimeLimit.truncated")) for i in infos]
                )
            if batch_length(batch):
                yield batch


def _episodes(columns: dict[str, Batch], name: str, declared: Declared) -> Episodes:
    if missing := [key for key in REQUIRED if key not in columns]:
        raise DataError(f"it lacks RLlib's columns {missing}. Record them too.")
    if not (rows := batch_length(columns)):
        raise DataError("the log holds no rows.")
    if any((columns[key] != columns[key][0]).any() for key in _AGENT_KEYS if key in columns):
        raise DataError(_ONE_AGENT)
    order, ids = _episode_order(columns)
    columns = take(columns, order)
    origin = Origin(name, rows=order, columns={"next_observations": ["new_obs"]})
    assumptions: list[str] = []

    def flag(key: str) -> Any:
        return flag_field(columns.get(key), key, rows, origin)

    is_new_id = np.r_[True, ids[1:] != ids[:-1]]
    is_last = jumps(columns["obs"], columns["new_obs"]) | flag("terminateds") | flag("truncateds") | flag("dones")
    if "t" in columns:
        steps = columns["t"] + 1
        is_last[:-1] |= np.diff(steps) != 1
        is_start = steps == min(steps.min(), 2)
        if steps.min() == 2:
            assumptions.append("No row has t = 0, so episodes were taken to start at t = 1.")
    else:
        steps, is_start = steps_since(is_new_id), is_new_id
    terminated = flag("terminateds") if "terminateds" in columns else flag("dones") & ~flag("timeouts")
    key = probability_key(columns)
    probs = None if key is None else as_probabilities(key, columns[key])
    actions, probs, action_space = _env_actions(columns["actions"], probs, declared.action_space, assumptions)
    episodes = Episodes.from_rows(
        observations=columns["obs"],
        actions=actions,
        rewards=columns["rewards"],
        next_observations=columns["new_obs"],
        terminated=terminated,
        truncated=is_last,
        episode_ids=ids,
        action_probs=probs,
        observation_space=declared.observation_space,
        action_space=action_space,
        origin=replace(origin, assumptions=tuple(assumptions)),
    )
    if "dones" in columns and "terminateds" not in columns and not flag("timeouts").any():
        episodes = replace(episodes, lone_flag=LoneFlag("dones", steps[episodes.lengths.cumsum() - 1]))
    return with_starts(episodes, is_start)


def _episode_order(columns: dict[str, Batch]) -> tuple[Ints, Ints]:
    """The rows episode by episode, in order of first appearance, and a number for each one's episode."""
    _, first_rows, codes = np.unique(columns["eps_id"], return_index=True, return_inverse=True)
    ids = first_rows[codes]
    order = np.argsort(ids, kind="stable")
    if "t" in columns:
        by_step = np.lexsort((columns["t"], ids))
        # Ids are drawn at random, so two episodes can share one. Then only the file's order tells them apart.
        is_repeat = (np.diff(ids[by_step]) == 0) & (np.diff(columns["t"][by_step]) == 0)
        order = np.where(np.isin(ids[order], ids[by_step][1:][is_repeat]), order, by_step)
    return order, ids[order]


def _env_actions(
    actions: Batch, probs: Floats | None, space: spaces.Space[Any] | None, assumptions: list[str]
) -> tuple[Batch, Floats | None, spaces.Space[Any] | None]:
    """The actions that the env received. RLlib logs continuous ones before it clips and rescales them."""
    if all(part.dtype.kind != "f" for part in leaves(actions)):
        if space is None and isinstance(actions, np.ndarray) and actions[0].size > 1 and actions.min() >= 0:
            space = spaces.MultiDiscrete(actions.max(axis=0) + 1)
            assumptions.append(f"No action space was given; actions were read as {space}.")
        return actions, probs, space
    if space is None:
        raise DataError(
            "RLlib logs continuous actions in units of its own, and the file does not hold the env's bounds. "
            "Pass action_space=, the env's Box; or an unbounded Box if the run had normalize_actions=False."
        )
    if isinstance(space, spaces.Dict | spaces.Tuple):
        raise DataError("continuous actions inside a Dict or Tuple cannot be brought back to the env's units.")
    if not isinstance(space, spaces.Box) or not space.is_bounded():
        return actions, probs, space
    assumptions.append(f"Actions were taken as normalised, clipped to [-1, 1] and rescaled to {space}.")
    if probs is not None and (np.abs(actions) > 1).any():
        assumptions.append("The logged densities were left out: they are those of the actions before clipping.")
        probs = None
    stretch = math.prod(((space.high - space.low) / 2).ravel().tolist())
    return from_unit_range(np.clip(actions, -1, 1), space), None if probs is None else probs / stretch, space
