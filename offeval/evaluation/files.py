"""Writing a file whole or not at all."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO, TypeAlias

from offeval.errors import SettingError

PathLike: TypeAlias = str | os.PathLike[str]
SIGNATURE_WITHIN = 256


def check_destination(path: PathLike, overwrite: bool, signature: bytes | None = None) -> Path:
    """Refuse to replace a file, unless asked to or unless `signature` near its start shows that offeval wrote it."""
    place = Path(path).expanduser().resolve()
    if not place.parent.is_dir():
        raise SettingError(f"{path} cannot be written: the folder {place.parent} does not exist.")
    if place.exists() and not place.is_file():
        raise SettingError(f"{path} is not a regular file. Name a file to write.")
    if not os.access(place.parent, os.W_OK) or (place.exists() and not os.access(place, os.W_OK)):
        raise SettingError(f"{path} cannot be written: permission is denied.")
    if not overwrite and place.exists() and place.stat().st_size:
        with place.open("rb") as file:
            if signature is None or signature not in file.read(SIGNATURE_WITHIN):
                option = "--overwrite" if signature is None else "overwrite=True"
                raise SettingError(f"{path} exists already. Choose another name, or pass {option}.")
    return place


@contextmanager
def writing(path: PathLike, overwrite: bool, signature: bytes | None = None) -> Iterator[BinaryIO]:
    """A draft beside `path`, which takes its place only once it is complete and on the disk."""
    place = check_destination(path, overwrite, signature)
    with TemporaryDirectory(dir=place.parent, prefix=".") as scratch:
        with (draft := Path(scratch, "draft")).open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if place.exists():
            shutil.copymode(place, draft)
        draft.replace(place)
