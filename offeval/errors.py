"""The errors that offeval raises on purpose. Each message names the cause and the mend."""

import importlib
from types import ModuleType


class OffevalError(Exception):
    """Something that the user can mend; the command line shows it without a traceback."""


class DataError(OffevalError, ValueError):
    """A log or a saved file cannot be read as it stands."""


class PolicyError(DataError):
    """A policy cannot be loaded, or its answers do not fit the log."""


class SettingError(OffevalError, ValueError):
    """An argument is out of range, or does not suit the log."""


class SolveError(OffevalError, ArithmeticError):
    """A solver failed to reach its answer."""


class MissingExtraError(OffevalError, ImportError):
    """An optional library is not installed."""


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional library, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f'This needs {module}, which could not be imported. From the offeval checkout: pip install ".[{extra}]"'
        ) from error
