"""A shard: some whole episodes of a log, and all that it takes to read them as the whole log would be read."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

from offeval.arrays import Floats
from offeval.data import Dataset
from offeval.data.episodes import Episodes
from offeval.data.formats.reading import Declared
from offeval.errors import DataError

SHARD_ROWS = 2**19
SHARD_CELLS = 2**23


class Source(ABC):
    """Where a shard's episodes are stored. It is small, and can be read on any machine that sees the files."""

    @abstractmethod
    def episodes(self, spaces: Declared) -> Episodes: ...


@dataclass(frozen=True, eq=False)
class Reading:
    """The arguments of `load` that hold for every shard."""

    spaces: Declared
    initial_observations: Any
    time_limit: int | None

    def dataset(self, source: Source) -> Dataset:
        episodes = source.episodes(self.spaces)
        if episodes.lone_flag is not None and self.time_limit is None:
            raise episodes.origin.error(
                "no shard can tell whether this flag also marks a time limit. If it does, say time_limit=STEPS "
                "(--time-limit STEPS); if not, time_limit=0.",
                column=episodes.lone_flag.name,
            )
        return Dataset.from_episodes(episodes, self.initial_observations, self.time_limit)


@dataclass(frozen=True, eq=False)
class Shard:
    source: Source
    reading: Reading
    episodes: slice
    """Their numbers in the whole log."""
    last_weights: Floats
    """Of each episode's last row. They depend on how the whole log's episodes end."""

    def read(self) -> Dataset:
        data = self.reading.dataset(self.source)
        if data.episodes is None or len(data.episodes) != len(self.last_weights):
            raise changed_since_opening(data.origin.name)
        data.logged.weights[data.episodes.last_rows] = self.last_weights
        if not data.logged.weights.any():
            raise data.origin.error("a shard has no row with a known successor. Raise shard_rows, or load the log.")
        return data


def rows_in_a_shard(cells_per_row: float) -> int:
    return max(1, min(SHARD_ROWS, int(SHARD_CELLS / cells_per_row)))


def changed_since_opening(name: str) -> DataError:
    return DataError(
        f"{name}: its files have changed since it was opened. Leave them as they are, and stream it again."
    )
