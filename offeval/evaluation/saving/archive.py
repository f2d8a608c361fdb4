"""The file: an uncompressed zip of one JSON manifest and arrays in NumPy's format, each with a checksum."""

import functools
import importlib
import io
import json
import zipfile
from collections.abc import Mapping
from dataclasses import asdict, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from offeval.data.limits import Limit
from offeval.errors import DataError, OffevalError
from offeval.evaluation.files import PathLike, writing
from offeval.evaluation.saving.codec import Decoder, Encoder, UnknownRecordError
from offeval.evaluation.saving.users_code import Omission, stand_ins
from offeval.version import version

FORMAT = 1
MANIFEST = "offeval-result.json"
FILE_BYTES = Limit(2**34, "bytes", "Save fewer policies to a file.")
MANIFEST_BYTES = Limit(2**28, "bytes of description", "Save fewer policies to a file.")
NEWER = "Upgrade offeval to read it."


def save_result(record: Any, path: PathLike, *, overwrite: bool = False) -> None:
    """Write any record of the catalogue. An earlier saved result is replaced; any other file needs `overwrite`."""
    encoder = Encoder()
    root = encoder.encode(record)
    omissions = [asdict(omission) for omission in encoder.omissions]
    manifest = {"format": FORMAT, "written_by": version(), "omitted": omissions, "table": encoder.table, "root": root}
    text = json.dumps(manifest, allow_nan=False, separators=(",", ":"))
    MANIFEST_BYTES.check(len(text), str(path))
    with writing(path, overwrite, signature=MANIFEST.encode()) as file:
        with zipfile.ZipFile(file, "w") as archive:
            # A ZipInfo carries a fixed date, so the same result makes the same file.
            archive.writestr(zipfile.ZipInfo(MANIFEST), text)
            for place, array in enumerate(encoder.arrays):
                with archive.open(zipfile.ZipInfo(f"{place}.npy"), "w", force_zip64=array.nbytes > 2**30) as member:
                    np.lib.format.write_array(member, array, allow_pickle=False)
        FILE_BYTES.check(file.tell(), str(path))


def load_result(path: PathLike, **callables: Any) -> Any:
    """Read what `save` wrote. No code in the file is ever run.

    Where a fitted function rests on your own code, pass it again: `features=`, `prior=` or `policy=`, each alone or as
    a dict by name. Without it the numbers and the report work, and a prediction raises an error that names it.
    """
    name, place = str(path), Path(path).expanduser()
    if not place.is_file():
        raise DataError(f"{name}: there is no such file.")
    FILE_BYTES.check(size := place.stat().st_size, name)
    with place.open("rb") as file:
        if MANIFEST.encode() not in file.read(64):
            raise DataError(f"{name} is not a saved offeval result. Write one with save, or with --save.")
        try:
            with zipfile.ZipFile(file) as archive:
                return _record(archive, _manifest(archive, name, size), name, callables)
        except UnknownRecordError as error:
            raise DataError(f"{name} holds {error}, which offeval {version()} does not know. {NEWER}") from None
        except OffevalError:
            raise
        except Exception as error:
            problem = f"{type(error).__name__}: {error!s:.120}"
            raise DataError(f"{name} is damaged ({problem}). Restore it from a copy, or evaluate again.") from error


def _manifest(archive: zipfile.ZipFile, name: str, size: int) -> dict[str, Any]:
    members = archive.infolist()
    if any(member.compress_type for member in members) or sum(member.file_size for member in members) > size:
        raise ValueError("its parts are packed, or larger than the file")
    MANIFEST_BYTES.check(archive.getinfo(MANIFEST).file_size, name)
    manifest = json.loads(archive.read(MANIFEST))
    if manifest["format"] > FORMAT:
        raise DataError(f"{name} has format {manifest['format']}; offeval {version()} reads up to {FORMAT}. {NEWER}")
    return manifest


def _record(archive: zipfile.ZipFile, manifest: dict[str, Any], name: str, callables: Mapping[str, Any]) -> Any:
    @functools.cache
    def read_array(place: int) -> NDArray[Any]:
        # Reading a member to its end is what verifies its checksum.
        return np.lib.format.read_array(io.BytesIO(archive.read(f"{place}.npy")), allow_pickle=False)

    importlib.import_module("offeval.api")  # later parts add their classes to the catalogue as they are imported
    omissions = [Omission(**omission) for omission in manifest["omitted"]]
    decoder = Decoder(read_array, omissions, stand_ins(omissions, callables, name))
    for entry in manifest["table"]:
        decoder.table.append(decoder.decode(entry))
    record = decoder.decode(manifest["root"])
    if not is_dataclass(record):
        raise ValueError("it holds no record")
    if hasattr(record, "to_dict"):
        record.to_dict()  # parts that do not fit together must fail here, not in the user's next line
    return record
