"""The errors that offeval raises on purpose, and the commonest checks. Each message names the cause and the mend."""

import importlib
import math
from numbers import Integral, Real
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


def check_count(count: object, name: str, least: int = 1, most: float = math.inf) -> None:
    if isinstance(count, bool) or not isinstance(count, Integral) or not least <= int(count) <= most:
        allowed = f"of {least} or more" if most == math.inf else f"from {least} to {most:,}"
        raise SettingError(f"{name} must be a whole number {allowed}, not {count!r}.")


def check_gamma(gamma: object) -> None:
    if not isinstance(gamma, Real) or not 0 <= float(gamma) <= 1:
        raise SettingError(f"gamma must be a number from 0 to 1, not {gamma!r}.")
