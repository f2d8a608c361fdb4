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
CALLERS = {"policies": "A policy", "collect.py": "The env"}
"""The parts of offeval that run users' code, and what that code is."""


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
    if not isinstance(error, OffevalError) and (message := _blame_users_code(error)):
        return Exit.POLICY, message
    if isinstance(error, OSError) and error.filename:
        return Exit.SYSTEM, f"{error.filename}: {error.strerror}."
    if isinstance(error, MemoryError):
        return Exit.SYSTEM, "Memory ran out. Try --effort quick, or a smaller log."
    return next(((code, str(error)) for kind, code in EXITS.items() if isinstance(error, kind)), None)


def _blame_users_code(error: BaseException) -> str | None:
    """Names the deepest line that the user wrote, or else the line of the library that was called."""
    frames = traceback.extract_tb(error.__traceback__)
    last_own = max(place for place, frame in enumerate(frames) if Path(frame.filename).is_relative_to(PACKAGE))
    caller, called = Path(frames[last_own].filename).relative_to(PACKAGE), frames[last_own + 1 :]
    culprit = next((CALLERS[part] for part in caller.parts if part in CALLERS), None)
    if not (culprit and called):
        return None
    written = [frame for frame in called if not frame.filename.startswith((*LIBRARIES, "<frozen"))]
    frame = written[-1] if written else called[0]
    return f"{culprit} raised {type(error).__name__}: {error} ({frame.filename}, line {frame.lineno}, in {frame.name})."


def _say(message: str) -> None:
    print("\n".join(map(printable, message.split("\n"))), file=sys.stderr)
