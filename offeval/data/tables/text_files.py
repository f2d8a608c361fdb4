"""From a text file, compressed or not, to the plain UTF-8 copy that DuckDB reads."""

import bz2
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

from offeval.data import limits
from offeval.errors import DataError, SettingError, import_extra

_BLOCK = 2**22


def _open_zip(path: Path) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:
        members = [name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX")]
        if len(members) != 1:
            raise DataError(f"{path}: the archive holds {len(members)} files. Unpack it, and load the folder.")
        return archive.open(members[0])


def _open_zstd(path: Path) -> IO[bytes]:
    return import_extra("pyarrow", "arrow").input_stream(path, compression="zstd")


OPENERS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _open_zip,
    ".zst": _open_zstd,
}


def copy_as_utf8(path: Path, copy: Path, encoding: str | None) -> int:
    """Write the file's text with plain line ends and no byte-order mark, and count its lines."""
    opener = OPENERS.get(path.suffix.lower(), lambda file: file.open("rb"))
    lines = size = open_line = 0
    try:
        with opener(path) as stream, copy.open("w", encoding="utf-8", newline="") as target:
            text = io.TextIOWrapper(stream, encoding or "utf-8-sig")
            while block := text.read(_BLOCK):
                if "\0" in block:
                    raise UnicodeError
                lines, size = lines + block.count("\n"), size + target.write(block)
                open_line = len(block) - 1 - block.rfind("\n") + (0 if "\n" in block else open_line)
                limits.LINE_BYTES.check(open_line, str(path))
                limits.TEXT_BYTES.check(size, str(path))
    except UnicodeError:
        mend = 'Save it as UTF-8, or name its encoding, as in encoding="cp1252" or "utf-16" (--encoding).'
        raise DataError(f"{path}: it is not {encoding or 'UTF-8'} text. {mend}") from None
    except LookupError:
        raise SettingError(f'{encoding!r} is no text encoding. Try "cp1252" or "utf-16".') from None
    except (OSError, EOFError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        raise DataError(f"{path}: {error}. It may be cut short or damaged; save or copy it again.") from None
    return lines + bool(open_line)
