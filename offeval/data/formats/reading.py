"""What all readers share: one error for damaged sources, and a few steps from their values to ours."""

import json
from collections.abc import Container, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from offeval.arrays import Bools, Floats, Ints
from offeval.data import limits
from offeval.data.episodes import Episodes
from offeval.errors import DataError, OffevalError

PROBABILITY_KEYS = ("action_prob", "action_probs")
LOG_PROBABILITY_KEYS = ("action_log_prob", "action_log_probs", "action_logp", "log_prob")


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


def lines_of(path: Path) -> Iterator[tuple[int, bytes]]:
    """The lines that are not blank, numbered from 1."""
    with path.open("rb") as file:
        for number, line in enumerate(iter(partial(file.readline, limits.LINE_BYTES.most + 1), b""), start=1):
            if len(line) > limits.LINE_BYTES.most:
                limits.LINE_BYTES.check(len(line), str(path))
            if not line.isspace():
                yield number, line


def parse_line(line: bytes, number: int, path: Path) -> Any:
    try:
        return json.loads(line)
    except (ValueError, RecursionError) as error:
        problem = f"the line is damaged, cut short or nested too deeply ({error}). Mend or remove it."
        raise DataError(f"{path}, line {number}: {problem}") from error


def probability_key(keys: Container[str]) -> str | None:
    """The name under which a source keeps the behaviour's probabilities, or their logarithms."""
    return next((key for key in (*LOG_PROBABILITY_KEYS, *PROBABILITY_KEYS) if key in keys), None)


def as_probabilities(key: str, values: ArrayLike) -> Floats:
    numbers = np.asarray(values, np.float64)
    with np.errstate(over="ignore"):  # an infinite result is refused later, with its row
        return numbers if key in PROBABILITY_KEYS else np.exp(numbers)


def steps_since(is_first: Bools) -> Ints:
    """For each row its step, from 1, where `is_first` marks the first row of each episode."""
    rows = np.arange(len(is_first))
    return rows - np.maximum.accumulate(rows * is_first) + 1


def with_starts(episodes: Episodes, is_start: Bools) -> Episodes:
    """Tell which episodes are logged from their first step, given that flag for each row."""
    return replace(episodes, is_from_start=is_start[episodes.lengths.cumsum() - episodes.lengths])


def from_unit_range(actions: Floats, space: spaces.Box) -> Floats:
    """Actions in [-1, 1], as learners keep them, in the env's own units."""
    low, high = space.low.astype(np.float64), space.high.astype(np.float64)
    return (low + high) / 2 + actions.reshape(len(actions), *space.shape) * (high - low) / 2
