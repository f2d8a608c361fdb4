"""The files that make up a log which is stored as a folder."""

import os
import re
from collections.abc import Callable
from pathlib import Path

from offeval.data import limits


def files_in(folder: Path, is_wanted: Callable[[Path], object]) -> list[Path]:
    """In subfolders too, less hidden ones and tools' markers, such as _SUCCESS. Part 2 comes before part 10."""
    files: list[Path] = []
    for parent, subfolders, names in os.walk(folder):
        subfolders[:] = filter(_is_visible, subfolders)
        files += filter(is_wanted, (Path(parent, name) for name in filter(_is_visible, names)))
        limits.FILES.check(len(files), str(folder))
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda digits: digits[0].zfill(32), str(file)))


def _is_visible(name: str) -> bool:
    return not name.startswith((".", "_"))
