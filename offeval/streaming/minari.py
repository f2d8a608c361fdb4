"""A Minari dataset as shards. It stores each episode apart, so a shard is a list of their numbers."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from offeval.arrays import Ints
from offeval.data.episodes import Episodes
from offeval.data.formats import minari
from offeval.data.formats.reading import Declared, reading
from offeval.errors import DataError
from offeval.spaces import leaves
from offeval.streaming.shards import Source, rows_in_a_shard

KIND = "a Minari dataset"


@dataclass(frozen=True, eq=False)
class MinariEpisodes(Source):
    folder: Path
    numbers: Ints

    def episodes(self, spaces: Declared) -> Episodes:
        name = f"{self.folder.parent} from episode {self.numbers[0]}"  # its rows are counted from there
        with reading(name, KIND):
            return minari.read_folder(self.folder, name, spaces, self.numbers.tolist())


def minari_sources(source: Any, shard_rows: int | None) -> list[Source] | None:
    """None if the source is no Minari dataset."""
    is_object = minari.is_minari_dataset(source)
    path = Path(source.storage.data_path if is_object else source).expanduser()
    if (folder := minari.data_folder(path if path.exists() else minari.local_root() / path)) is None:
        return None
    with reading(str(path), KIND):
        metadata = json.loads((folder / "metadata.json").read_bytes())
        numbers = np.asarray(source.episode_indices) if is_object else np.arange(metadata["total_episodes"])
        if not len(numbers):
            raise DataError("the log holds no episodes.")
        rows = metadata["total_steps"] / metadata["total_episodes"] * len(numbers)
    whole = MinariEpisodes(folder.absolute(), numbers)
    first = replace(whole, numbers=numbers[:1]).episodes(Declared())
    size = shard_rows or rows_in_a_shard(sum(part[0].size for part in leaves((first.observations, first.actions))))
    return [replace(whole, numbers=part) for part in np.array_split(numbers, min(len(numbers), -(-rows // size)))]
