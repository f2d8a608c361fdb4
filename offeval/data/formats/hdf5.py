"""Arrays out of an HDF5 file, and out of no other file.

It uses h5py's low-level calls, which are several times as fast on files of many small arrays.
"""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from h5py import h5d, h5g, h5l, h5o, h5s, h5t
from numpy.typing import NDArray

from offeval.data import limits
from offeval.errors import DataError

MAX_EXPANSION = 10_000
"""Bytes of arrays for each byte of the file. Gzip reaches about 1,000, on nothing but zeros."""


@dataclass(eq=False)
class _File:
    name: str
    size: int
    cells: int = 0
    declared_bytes: int = 0
    visits: int = 0
    memory_types: dict[np.dtype[Any], Any] = field(default_factory=dict)

    def visit(self) -> None:
        """A link takes more than 8 bytes, so only groups that share members can be visited more often than this."""
        self.visits += 1
        if self.visits > self.size // 8:
            raise DataError("its groups lead to the same members over and over. Write it again.")

    def count(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
        self.cells += math.prod(shape)
        self.declared_bytes += math.prod(shape) * dtype.itemsize
        limits.CELLS.check(self.cells, self.name)
        if self.declared_bytes > MAX_EXPANSION * self.size:
            raise DataError(
                f"it declares {self.declared_bytes:,} bytes of arrays but holds {self.size:,}. Write it again."
            )


@dataclass(frozen=True, eq=False)
class Group:
    """Maps a name, or a path with slashes, to an array or another group."""

    _id: Any
    _file: _File

    def __contains__(self, path: str) -> bool:
        name, _, rest = path.partition("/")
        if not self._id.links.exists(name.encode()):
            return False
        return not rest or (isinstance(inner := self[name], Group) and rest in inner)

    def __getitem__(self, path: str) -> Any:
        name, _, rest = path.partition("/")
        if name not in self:
            raise DataError(f"it has no {name!r}. Copy or write it again.")
        if self._id.links.get_info(name.encode()).type != h5l.TYPE_HARD:
            raise _leads_elsewhere(name)
        self._file.visit()
        member = h5o.open(self._id, name.encode())
        if not isinstance(member, h5g.GroupID):
            return self._read(member, name)
        return Group(member, self._file)[rest] if rest else Group(member, self._file)

    def get(self, path: str) -> Any:
        return self[path] if path in self else None  # noqa: SIM401

    def names(self) -> list[str]:
        found: list[bytes] = []
        self._id.links.iterate(found.append)
        return [name.decode() for name in found]

    def _read(self, dataset: Any, name: str) -> NDArray[Any]:
        layout = dataset.get_create_plist()
        if layout.get_external_count() or layout.get_layout() == h5d.VIRTUAL:
            raise _leads_elsewhere(name)
        shape, dtype = dataset.shape, dataset.dtype
        self._file.count(shape, dtype)
        if dtype.kind not in "biuf":
            return np.asarray(h5py.Dataset(dataset)[()])
        if dtype not in self._file.memory_types:
            self._file.memory_types[dtype] = h5t.py_create(dtype)
        array = np.zeros(shape, dtype)
        dataset.read(h5s.ALL, h5s.ALL, array, self._file.memory_types[dtype])
        return array


@contextmanager
def open_hdf5(path: Path) -> Iterator[Group]:
    with h5py.File(path, "r") as file:
        yield Group(h5g.open(file.id, b"/"), _File(os.fspath(path), path.stat().st_size))


def _leads_elsewhere(name: str) -> DataError:
    return DataError(f"{name!r} is a link, which could lead to another file. Store the values themselves.")
