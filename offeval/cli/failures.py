"""From an exception to a short message and an exit code."""

import os
import sys
import sysconfig
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum
from pathlib import Path

from offeval.errors import DataError, MissingExtraError, OffevalError, PolicyError, SettingError, SolveError
from offeval.text import printable

PACKAGE = Path(__file__).parents[1]
LIBRARIES = [sysconfig.get_path(name) for name in ("stdlib", "purelib")]


class Exit(IntEnum):
    FAULT = 1
    USAGE = 2
    DATA = 3
    POLICY = 4
    SOLVE = 5
    SYSTEM = 6
    NOT_MET = 10
    INTERRUPTED = 130


EXITS: dict[type[BaseException], Exit] = {
    PolicyError: Exit.POLICY,
    DataError: Exit.DATA,
    SettingError: Exit.USAGE,
    SolveError: Exit.SOLVE,
    MissingExtraError: Exit.SYSTEM,
    OffevalError: Exit.FAULT,
    OSError: Exit.SYSTEM,
    MemoryError: Exit.SYSTEM,
}
"""The first that fits counts."""


@contextmanager
def reporting_failures() -> Iterator[None]:
    """Only a fault of offeval's own shows a traceback, unless OFFEVAL_TRACEBACK is set."""
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _say(f"Warning: {message}")
            yield
    except (Exception, KeyboardInterrupt) as error:
        # DuckDB turns Ctrl-C into an error of its own.
        if any(isinstance(link, KeyboardInterrupt) for link in _chain(error)):
            sys.exit(Exit.INTERRUPTED)
        explained = _explained(error)
        if explained is None or os.environ.get("OFFEVAL_TRACEBACK"):
            raise
        _say(f"Error: {explained[1]}")
        sys.exit(explained[0])


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__


def _explained(error: BaseException) -> tuple[Exit, str] | None:
    if not isinstance(error, OffevalError) and (frame := _policy_frame(error)):
        where = f"{frame.filename}, line {frame.lineno}, in {frame.name}"
        return Exit.POLICY, f"A policy raised {type(error).__name__}: {error} ({where})."
    code = next((code for kind, code in EXITS.items() if isinstance(error, kind)), None)
    if isinstance(error, OSError) and error.filename:
        return Exit.SYSTEM, f"{error.filename}: {error.strerror}."
    return code and (code, str(error) or "Memory ran out. Try --effort quick, or a smaller log.")


def _policy_frame(error: BaseException) -> traceback.FrameSummary | None:
    """Where a policy's code failed: the deepest line that the user wrote, or else the library's that was called."""
    frames = traceback.extract_tb(error.__traceback__)
    last_own = max(place for place, frame in enumerate(frames) if Path(frame.filename).is_relative_to(PACKAGE))
    caller, called = Path(frames[last_own].filename), frames[last_own + 1 :]
    if not called or "polic" not in caller.relative_to(PACKAGE).as_posix():
        return None
    written = [frame for frame in called if not frame.filename.startswith((*LIBRARIES, "<frozen"))]
    return written[-1] if written else called[0]


def _say(message: str) -> None:
    print("\n".join(map(printable, message.split("\n"))), file=sys.stderr)
