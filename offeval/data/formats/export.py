"""A `Dataset` in Minari's or d3rlpy's form. Whatever the other format has no place for is named in a warning."""

import os
import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from offeval.arrays import Encoded
from offeval.data.dataset import Dataset
from offeval.data.formats import minari
from offeval.data.rows import EpisodeIndex
from offeval.errors import SettingError, import_extra
from offeval.spaces import Labels, Schema, take
from offeval.spaces.description import describe_space


class ExportWarning(UserWarning):
    """An export left out something that the other format cannot hold."""


def to_minari(
    data: Dataset, dataset_id: str, *, root: str | os.PathLike[str] | None = None, data_format: str = "hdf5"
) -> Any:
    """Write a new dataset to `root`/`dataset_id`, by default in Minari's own store, and return the `MinariDataset`."""
    library = import_extra("minari", "minari")
    if not minari.ID_PATTERN.fullmatch(dataset_id):
        raise SettingError(f"{dataset_id!r} is not a Minari id, such as 'shop/prices-v0'. Give the folder as root=.")
    if data_format not in ("hdf5", "arrow", "parquet"):
        raise SettingError(f"data_format must be 'hdf5', 'arrow' or 'parquet', not {data_format!r}.")
    # Minari cannot write to a relative path.
    folder = (minari.local_root() if root is None else Path(root)).expanduser().absolute() / dataset_id
    if folder.exists():
        raise SettingError(f"{folder} exists already. Remove it, or give the dataset another version.")
    index = _episode_index(data)
    lost = _lost_starts(data, index.lengths > index.lacks_successor)
    if index.lacks_successor.any():
        lost.append(f"the last step of {index.lacks_successor.sum():,} episodes that lack a final observation")
    own = [data.observation_space, data.action_space]
    coded = [_without_labels(space) for space in own]
    metadata: dict[str, Any] = {"dataset_id": dataset_id, "minari_version": library.__version__}
    if coded != own:
        metadata[minari.LABELS_KEY] = [describe_space(space) for space in own]
    buffers = [
        library.data_collector.EpisodeBuffer(**fields) for fields in _minari_episodes(data, index, *map(Schema, coded))
    ]
    _warn(lost, "Minari")
    folder.parent.mkdir(parents=True, exist_ok=True)
    # Written aside and then moved, so that a failure leaves no half of a dataset.
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".") as scratch:
        (draft := Path(scratch, "draft")).mkdir()
        storage_type = library.dataset.minari_storage.MinariStorage
        storage = storage_type.new(draft / "data", *coded, data_format=data_format, jpeg_encoding=False)
        storage.update_metadata(metadata)
        storage.update_episodes(buffers)
        draft.rename(folder)
    return library.MinariDataset(folder / "data")


def to_d3rlpy(data: Dataset) -> Any:
    """A d3rlpy `ReplayBuffer` with the same transitions, in the form of `d3rlpy_observations` and `d3rlpy_actions`.

    d3rlpy makes no transition from the last row of a cut episode. So a final observation gets a row of its own,
    which repeats the last action and pays 0.
    """
    library = import_extra("d3rlpy", "d3rlpy")
    index, rows, schema = _episode_index(data), data.logged, data.action_schema
    is_kept = index.lengths > index.lacks_successor
    lost = _lost_starts(data, is_kept)
    optional = {"the behaviour's probabilities": rows.action_probs, "the action masks": rows.masks}
    lost += [name for name, values in optional.items() if values is not None]
    if not is_kept.all():
        lost.append(f"{(~is_kept).sum():,} episodes of one step that lack a final observation")
    is_padded = index.has_final & ~index.terminated
    last = index.last_rows[is_padded]
    states = np.insert(rows.states.astype(rows.next_states.dtype), last + 1, rows.next_states[last], axis=0)
    observations = d3rlpy_observations(data.observation_schema, states)
    actions = d3rlpy_actions(schema, np.insert(rows.actions, last + 1, rows.actions[last], axis=0))
    rewards = np.insert(rows.rewards, last + 1, 0)[:, None]
    ends = (index.lengths + is_padded).cumsum()
    episodes = [
        library.dataset.Episode(observations[start:end], actions[start:end], rewards[start:end], terminated)
        for start, end, terminated in zip(np.r_[0, ends[:-1]], ends, index.terminated.tolist(), strict=True)
    ]
    _warn(lost, "d3rlpy")
    return library.dataset.ReplayBuffer(
        library.dataset.InfiniteBuffer(),
        episodes=episodes,
        action_space=library.ActionSpace.DISCRETE if schema.is_finite else library.ActionSpace.CONTINUOUS,
        action_size=schema.size if schema.is_finite else schema.width,
    )


def d3rlpy_observations(schema: Schema, states: Encoded) -> NDArray[Any]:
    """Images as they are, and anything else as one vector with its categories one-hot, as `gymnasium.flatten` does."""
    if isinstance(schema.space, spaces.Box) and len(schema.space.shape) == 3:
        return schema.decode(states)
    if not schema.levels.any():
        return states
    widths = np.maximum(schema.levels, 1)
    is_category = schema.levels > 0
    columns = widths.cumsum() - widths + np.where(is_category, states, 0).astype(np.intp)
    flat = np.zeros((len(states), widths.sum()), np.float32)
    np.put_along_axis(flat, columns, np.where(is_category, 1, states), axis=1)
    return flat


def d3rlpy_actions(schema: Schema, actions: Encoded) -> NDArray[Any]:
    """A column with each discrete action's place in its space, or continuous actions as vectors."""
    if schema.is_finite:
        return schema.indices(actions)[:, None]
    if schema.levels.any():
        raise SettingError(f"d3rlpy's actions are discrete or continuous, but {schema.space} mixes the two.")
    return actions


def _episode_index(data: Dataset) -> EpisodeIndex:
    """The log's episodes. A loose tuple is exported as an episode of one step."""
    rows = data.logged
    if not len(data):
        raise SettingError("The log has no transition with a known successor, so there is nothing to export.")
    if data.episodes is not None:
        return data.episodes
    if np.ptp(rows.weights):
        raise SettingError("The tuples have weights, which neither Minari nor d3rlpy can hold. Save them with NumPy.")
    return EpisodeIndex(np.ones(len(rows), int), rows.terminated, np.ones(len(rows), bool))


def _lost_starts(data: Dataset, is_kept: NDArray[np.bool_]) -> list[str]:
    opened = data.starts.episodes
    if opened is not None and np.isin(np.flatnonzero(is_kept), opened).all():
        return []
    return ["which states are start states (there, every episode's first observation is one)"]


def _warn(lost: list[str], library: str) -> None:
    if lost:
        warnings.warn(f"The export to {library} leaves out: {'; '.join(lost)}.", ExportWarning, stacklevel=3)


def _without_labels(space: spaces.Space[Any]) -> spaces.Space[Any]:
    if isinstance(space, spaces.Dict):
        return spaces.Dict([(key, _without_labels(part)) for key, part in space.items()])
    if isinstance(space, spaces.Tuple):
        return spaces.Tuple(map(_without_labels, space.spaces))
    return spaces.Discrete(space.n) if isinstance(space, Labels) else space


def _minari_episodes(data: Dataset, index: EpisodeIndex, observations: Schema, actions: Schema) -> Any:
    rows, taken = data.logged, actions.decode(data.logged.actions)
    lengths = index.lengths - index.lacks_successor
    for first, length, terminated in zip(index.first_rows, lengths, index.terminated, strict=True):
        if not length:
            continue
        steps, last, is_last = slice(first, first + length), first + length - 1, np.arange(length) == length - 1
        infos: dict[str, Any] = {}
        if rows.action_probs is not None:
            infos["action_prob"] = [1.0, *rows.action_probs[steps].tolist()]  # the first row belongs to the reset
        if rows.masks is not None and rows.next_masks is not None:
            infos["action_mask"] = np.vstack([rows.masks[steps], rows.next_masks[last]]).astype(np.int8)
        yield {
            "observations": observations.decode(np.vstack([rows.states[steps], rows.next_states[last]])),
            "actions": take(taken, steps),
            "rewards": rows.rewards[steps],
            "terminations": is_last & terminated,
            "truncations": is_last & ~terminated,
            "infos": infos,
        }
