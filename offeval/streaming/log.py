"""`stream`: opening a log without holding it. Two passes find its spaces and episodes, and draw a sample."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from offeval.arrays import Bools, Floats
from offeval.data import Dataset
from offeval.data.censoring import last_row_weights
from offeval.data.formats.minari import is_minari_dataset
from offeval.data.formats.reading import Declared
from offeval.data.rows import EpisodeIndex, Starts, Transitions
from offeval.data.summary import Summary, summarize, summarize_episodes
from offeval.data.tables import TableOptions
from offeval.errors import DataError, SettingError, check_count
from offeval.spaces import Schema
from offeval.streaming.agreement import joint_origin
from offeval.streaming.minari import minari_sources
from offeval.streaming.parquet import parquet_sources
from offeval.streaming.shards import Reading, Shard, Source
from offeval.streaming.survey import survey
from offeval.tasks import runner

SAMPLE_ROWS = 300_000
SAMPLE_CELLS = 2**24
FEWEST_EPISODES = 20
FEWEST_DRAWN = 5


@dataclass(frozen=True, eq=False, repr=False)
class Stream:
    """A log that stays on disk. `evaluate` and `compare` take it in place of a `Dataset`."""

    shards: tuple[Shard, ...]
    episodes: EpisodeIndex
    sample: Dataset
    """The rows of some episodes, under their numbers in the whole log, and the starts of all."""
    summary: Summary

    @property
    def weight(self) -> float:
        """Of all rows."""
        return float((self.episodes.lengths - 1).sum() + sum(shard.last_weights.sum() for shard in self.shards))

    def __len__(self) -> int:
        return self.summary.transitions

    def __repr__(self) -> str:
        size = f"{len(self):,} transitions in {len(self.episodes):,} episodes and {len(self.shards):,} shards"
        return f"Stream({size}, {self.sample.observation_space}, {self.sample.action_space})"


def stream(
    source: Any,
    *,
    shard_rows: int | None = None,
    sample_rows: int | None = None,
    client: Any = None,
    observation_space: spaces.Space[Any] | None = None,
    action_space: spaces.Space[Any] | None = None,
    initial_observations: Any = None,
    time_limit: int | None = None,
    **table_options: Any,
) -> Stream:
    """Open a Parquet file, a folder of Parquet parts or a Minari dataset that is too large to `load`.

    It is read in shards of about `shard_rows` rows; centres and networks are fitted on about `sample_rows`. Both suit
    the log's width by default. A Dask `client` reads the shards side by side. The other options are those of `load`.
    """
    for option, rows in (("shard_rows", shard_rows), ("sample_rows", sample_rows)):
        if rows is not None:
            check_count(rows, option)
    run, sources = runner(client), _sources(source, TableOptions(**table_options), shard_rows)
    name = os.fspath(source) if isinstance(source, str | os.PathLike) else type(source).__name__
    given = Reading(Declared(observation_space, action_space), initial_observations, time_limit)
    found, indices, origins = survey(run, sources, given, name)
    episodes, edges = EpisodeIndex.joined(indices), np.cumsum([0, *map(len, indices)]).tolist()
    if len(episodes) < FEWEST_EPISODES:
        raise DataError(f"{name}: a stream needs {FEWEST_EPISODES} episodes, but it has {len(episodes)}. Load it.")
    reading, weights = replace(given, spaces=found.spaces), last_row_weights(episodes)
    spans = [slice(*span) for span in pairwise(edges)]
    shards = tuple(Shard(part, reading, span, weights[span]) for part, span in zip(sources, spans, strict=True))
    observations, actions = (Schema(space) for space in found.spaces if space is not None)
    is_drawn = _draw(episodes, sample_rows or min(SAMPLE_ROWS, SAMPLE_CELLS // (observations.width + actions.width)))
    drawn, starts, returns = zip(*run(_excerpt, ((shard, is_drawn[shard.episodes]) for shard in shards)), strict=True)
    note = (
        f"The log was streamed in {len(shards):,} shard(s), as {observations.space} and {actions.space}. The spread "
        f"of rewards and actions, and any centres and networks, come from {is_drawn.sum():,} of its episodes."
    )
    sample = Dataset(
        observations,
        actions,
        Transitions.joined(drawn),
        starts[0] if starts[0].episodes is None else Starts.joined(starts),
        episodes[is_drawn],
        joint_origin(name, origins, [note]),
        found.is_action_space_inferred,
    )
    steps = int(episodes.lengths.sum())
    summary = replace(
        summarize(sample),
        steps=steps,
        transitions=steps - int(episodes.lacks_successor.sum()),
        episodes=summarize_episodes(episodes, np.concatenate(returns)),
    )
    return Stream(shards, episodes, sample, summary)


def _sources(source: Any, options: TableOptions, shard_rows: int | None) -> Sequence[Source]:
    if not (isinstance(source, str | os.PathLike) or is_minari_dataset(source)):
        raise SettingError(f"stream takes a path or a Minari dataset, not a {type(source).__name__}. Use load.")
    if options.keep:
        raise SettingError("A stream keeps no further columns, so no policy can be read from them. Load the log.")
    if (sources := minari_sources(source, shard_rows)) is None:
        return parquet_sources(Path(source).expanduser().absolute(), options, shard_rows)
    if options.given:
        raise SettingError(f"A Minari dataset says what each part holds. Leave out: {', '.join(options.given)}.")
    return sources


def _draw(episodes: EpisodeIndex, rows: int) -> Bools:
    """Episodes at random, until they hold this many rows. It is a property of the log, and takes no seed."""
    order = np.random.default_rng(0).permutation(len(episodes))
    is_drawn = np.zeros(len(episodes), bool)
    is_drawn[order[: max(FEWEST_DRAWN, int(np.searchsorted(episodes.lengths[order].cumsum(), rows)) + 1)]] = True
    return is_drawn


def _excerpt(place: tuple[Shard, Bools]) -> tuple[Transitions, Starts, Floats]:
    """The shard's part of the sample, its starts, and its episodes' returns."""
    shard, is_drawn = place
    data, first = shard.read(), shard.episodes.start
    rows, starts = data.logged[is_drawn[data.logged.episodes]], data.starts
    if starts.episodes is not None:
        starts = replace(starts, episodes=first + starts.episodes)
    return replace(rows, episodes=first + rows.episodes), starts, data.episode_returns()
