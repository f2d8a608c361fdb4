"""Telling which library's format a source is in, from its type or its first bytes."""

import io
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from offeval.data.episodes import Episodes
from offeval.data.folders import files_in
from offeval.data.formats import d3rlpy, d4rl, minari, recording, rlds, rllib, sb3
from offeval.data.formats.reading import Declared, reading
from offeval.errors import DataError
from offeval.policies.networks import comes_from

_SAMPLE_BATCH = re.compile(rb'\s*\{.*?"type"\s*:\s*"(Sample|MultiAgent)Batch"')
_SNIFFED_BYTES = 2**14


class _Reader(NamedTuple):
    kind: str
    read: Callable[[str, Declared], Episodes]


def read_known_format(
    source: Any, *, observation_space: spaces.Space[Any] | None = None, action_space: spaces.Space[Any] | None = None
) -> Episodes | None:
    """The episodes of a file, folder or object in another library's format; None for anything else."""
    is_path = isinstance(source, str | os.PathLike)
    name = os.fspath(source) if is_path else type(source).__name__
    with reading(name, "a log"):
        reader = _for_path(Path(source).expanduser()) if is_path else _for_object(source)
    if reader is None:
        return None
    with reading(name, reader.kind):
        return reader.read(name, Declared(observation_space, action_space))


def _for_path(path: Path) -> _Reader | None:
    if not path.exists() and minari.ID_PATTERN.fullmatch(dataset_id := path.as_posix()):
        path = minari.local_root() / dataset_id
        if not path.exists():
            raise DataError(
                f"there is no such folder, and no Minari dataset of that id in {minari.local_root()}. "
                f"To fetch one, run: minari download {dataset_id}"
            )
    if (folder := minari.data_folder(path.parent if path.name == "main_data.hdf5" else path)) is not None:
        return _Reader("a Minari dataset", partial(minari.read_folder, folder))
    if path.is_dir():
        files = files_in(path, lambda file: file.suffix in (".json", ".jsonl", ".parquet"))
        return _for_parts(files) if files else None
    if not path.is_file():
        return None
    head = _head(path)
    if head.startswith(b"\x89HDF") or path.suffix.lower() in (".h5", ".hdf5"):
        return _Reader("an HDF5 file", partial(_read_hdf5, path))
    if re.match(rb"\x80[\x02-\x05]", head):
        raise DataError(
            "this is a pickle, and opening one can run code. If you trust it, open it with the library that wrote it, "
            "and pass the buffer to load."
        )
    return _for_parts([path])


def _for_parts(files: list[Path]) -> _Reader | None:
    """Formats that can be spread over many files. The first that is not empty speaks for all."""
    first = next((file for file in files if file.stat().st_size), files[0])
    head = _head(first)
    if head.startswith(recording.OPENING):
        return _Reader("a recording", partial(recording.read, files))
    if _SAMPLE_BATCH.match(head):
        return _Reader("RLlib's JSON", partial(rllib.read_json, files))
    if head.startswith(b"PAR1") and rllib.is_parquet_log(first):
        return _Reader("RLlib's Parquet", partial(rllib.read_parquet, files))
    return None


def _for_object(source: Any) -> _Reader | None:
    if minari.is_minari_dataset(source):
        return _Reader("a Minari dataset", partial(minari.read_dataset, source))
    if comes_from(source, "d3rlpy") and hasattr(source, "episodes"):
        return _Reader("a d3rlpy buffer", partial(d3rlpy.read_buffer, source))
    if comes_from(source, "stable_baselines3"):
        return _Reader("a Stable-Baselines3 replay buffer", partial(sb3.read_buffer, source))
    if isinstance(source, Mapping):
        is_d4rl = all(key in source for key in d4rl.KEYS)
        return _Reader("D4RL's arrays", partial(d4rl.read, source)) if is_d4rl else None
    is_table = hasattr(source, "__arrow_c_stream__") or hasattr(type(source), "columns")
    if is_table or isinstance(source, np.ndarray | io.IOBase) or not isinstance(source, Iterable):
        return None
    rest = iter(source)
    first = next(rest, None)
    items = chain([first], rest)
    if rlds.is_episode_or_step(first):
        return _Reader("RLDS steps", partial(rlds.read, items))
    if comes_from(first, "minari"):
        return _Reader("Minari episodes", partial(minari.read_episode_list, items))
    if comes_from(first, "d3rlpy"):
        return _Reader("d3rlpy episodes", partial(d3rlpy.read_episode_list, items))
    if isinstance(source, Iterator):  # its first item is spent, so no other reader can have it
        raise DataError("an iterator must give RLDS episodes, or steps with is_first and is_last.")
    return None


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_SNIFFED_BYTES)


def _read_hdf5(path: Path, name: str, declared: Declared) -> Episodes:
    from offeval.data.formats.hdf5 import open_hdf5

    with open_hdf5(path) as file:
        if "num_episodes" in file:
            return d3rlpy.read_version_2(file, name, declared)
        if "episode_terminals" in file or "discrete_action" in file:
            return d3rlpy.read_version_1(file, name, declared)
        if all(key in file for key in d4rl.KEYS):
            return d4rl.read(file, name, declared)
        raise DataError(f"this HDF5 file holds {file.names()[:8]}, but needs arrays named {list(d4rl.KEYS)}.")
