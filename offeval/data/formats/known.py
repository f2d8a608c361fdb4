"""Telling which library's format a source is in, from its type or its first bytes."""

import os
from pathlib import Path
from typing import Any

from gymnasium import spaces

from offeval.data.episodes import Episodes
from offeval.data.formats import d3rlpy, d4rl
from offeval.data.formats.reading import Declared, reading
from offeval.errors import DataError


def read_known_format(
    source: Any, *, observation_space: spaces.Space[Any] | None = None, action_space: spaces.Space[Any] | None = None
) -> Episodes | None:
    """The episodes of a file, folder or object in another library's format; None for anything else."""
    declared = Declared(observation_space, action_space)
    if isinstance(source, str | os.PathLike) and Path(source).suffix in (".h5", ".hdf5") and Path(source).is_file():
        with reading(str(source), "an HDF5 file"):
            return _read_hdf5(Path(source), str(source), declared)
    return None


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
