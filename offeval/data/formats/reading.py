"""What all readers share: one error for damaged sources, and a few steps from their values to ours."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from offeval.arrays import Floats
from offeval.errors import DataError, OffevalError


class Declared(NamedTuple):
    """The spaces that the user gave. They take the place of any that the source holds."""

    observation_space: spaces.Space[Any] | None = None
    action_space: spaces.Space[Any] | None = None

    def otherwise(
        self, observation_space: spaces.Space[Any] | None, action_space: spaces.Space[Any] | None
    ) -> "Declared":
        return Declared(
            observation_space if self.observation_space is None else self.observation_space,
            action_space if self.action_space is None else self.action_space,
        )


@contextmanager
def reading(name: str, kind: str) -> Iterator[None]:
    """Name the source in every error. Damage can surface as any exception of h5py, Arrow, JSON or NumPy."""
    try:
        yield
    except DataError as error:
        if str(error).startswith(name):
            raise
        raise DataError(f"{name}: {error}") from error
    except OffevalError:
        raise
    except Exception as error:
        raise DataError(
            f"{name}: it cannot be read as {kind}; it is damaged, cut short or laid out differently "
            f"({error!r:.200}). Copy or write it again."
        ) from error


def from_logarithms(log_probs: ArrayLike) -> Floats:
    with np.errstate(over="ignore"):  # an infinite result is refused later, with its row
        return np.exp(np.asarray(log_probs, np.float64))


def is_from_library(source: object, library: str) -> bool:
    """Whether the object's class, or a base of it, comes from the library. Asking imports nothing."""
    return any(base.__module__.partition(".")[0] == library for base in type(source).__mro__)
