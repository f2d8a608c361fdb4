"""Minari's datasets, read from their files: no env is built, nothing is downloaded, and Minari is not imported."""

import io
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from offeval.arrays import Batch
from offeval.data import limits
from offeval.data.env_masks import without_ignored_masks
from offeval.data.episodes import Episode, Episodes
from offeval.data.formats.minari_storage import arrow_episodes, hdf5_episodes
from offeval.data.formats.reading import Declared, as_probabilities, probability_key
from offeval.data.origin import Origin
from offeval.errors import DataError, import_extra
from offeval.policies.networks import comes_from
from offeval.spaces import Schema, space_of_labels
from offeval.spaces.description import describe_space, space_from_description

ID_PATTERN = re.compile(r"([-\w]+/)*[-\w]+-v\d+")
LABELS_KEY = "offeval_labelled_spaces"
"""Minari has no space of labels. An export stores their codes, and under this key the spaces that they stand for."""


def local_root() -> Path:
    return Path(os.environ.get("MINARI_DATASETS_PATH", Path.home() / ".minari" / "datasets"))


def is_minari_dataset(source: Any) -> bool:
    return comes_from(source, "minari") and hasattr(source, "storage")


def data_folder(path: Path) -> Path | None:
    """The folder that holds the episodes, if `path` is a Minari dataset or that folder itself."""
    for folder in (path / "data", path):
        if (folder / "main_data.hdf5").is_file() or ((folder / "metadata.json").is_file() and (folder / "0").is_dir()):
            return folder
    return None


def read_folder(folder: Path, name: str, declared: Declared, numbers: Iterable[int] | None = None) -> Episodes:
    """`numbers` picks episodes; by default all are read."""
    metadata = json.loads((folder / "metadata.json").read_bytes())
    if numbers is None:
        numbers = range(metadata["total_episodes"])
    storage = metadata.get("data_format", "hdf5")
    if storage not in ("hdf5", "arrow", "parquet"):
        raise DataError(f"its data_format is {storage!r:.40}; hdf5, arrow and parquet are supported.")
    stored = hdf5_episodes(folder, numbers) if storage == "hdf5" else arrow_episodes(folder, numbers, storage)
    layouts = [json.loads(metadata.get(key, "null")) for key in Declared._fields]
    shaped, stored_spaces = _shaped_episodes(stored, *layouts), Declared(*map(_stored_space, layouts))
    if LABELS_KEY in metadata:
        return _with_labels(_joined(shaped, name, stored_spaces), stored_spaces, metadata[LABELS_KEY], declared)
    episodes = _joined(shaped, name, declared.otherwise(*stored_spaces))
    if declared.observation_space is None and _holds_text(layouts[0]):
        episodes = replace(episodes, observation_space=_space_with_text(layouts[0], episodes))
    return episodes


def read_dataset(dataset: Any, name: str, declared: Declared) -> Episodes:
    """A `MinariDataset`, which may be a filtered view of its files."""
    return read_folder(Path(dataset.storage.data_path), name, declared, dataset.episode_indices)


def read_episode_list(items: Iterable[Any], name: str, declared: Declared) -> Episodes:
    return _joined(map(vars, items), name, declared)


def _joined(stored: Iterable[Mapping[str, Any]], name: str, declared: Declared) -> Episodes:
    episodes = [_episode(fields) for fields in stored]
    return without_ignored_masks(Episodes.from_list(episodes, origin=Origin(name), **declared._asdict()))


def _episode(fields: Mapping[str, Any]) -> Episode:
    terminations, infos = fields["terminations"], fields["infos"] or {}
    steps = len(fields["rewards"])
    if len(terminations) != steps or terminations[:-1].any():
        raise DataError(f"episode {fields['id']} needs one termination flag a step, and only the last may be set.")
    # Infos have a row from the reset: a step's probability follows its action, while its mask precedes it.
    key, masks = probability_key(infos), infos.get("action_mask")
    return Episode(
        observations=fields["observations"],
        actions=fields["actions"],
        rewards=fields["rewards"],
        terminated=bool(steps and terminations[-1]),
        action_probs=None if key is None else as_probabilities(key, infos[key][len(infos[key]) - steps == 1 :]),
        action_masks=None if masks is None else masks[:steps],
    )


def _shaped_episodes(stored: Iterable[dict[str, Any]], observations: Any, actions: Any) -> Iterator[dict[str, Any]]:
    for fields in stored:
        yield fields | {
            "observations": _shaped(fields["observations"], observations),
            "actions": _shaped(fields["actions"], actions),
        }


def _shaped(values: Any, layout: Any) -> Batch:
    """Stored values as a batch. `layout` is Minari's description of their space, or None."""
    kind = layout and layout["type"]
    if isinstance(values, dict):
        if kind == "Tuple" or (kind is None and "_index_0" in values):
            parts = [values[str(place) if "0" in values else f"_index_{place}"] for place in range(len(values))]
            return tuple(_shaped(part, layout and layout["subspaces"][place]) for place, part in enumerate(parts))
        return {key: _shaped(part, layout and layout["subspaces"][key]) for key, part in values.items()}
    if kind == "Text":
        return np.array([cell.decode() if isinstance(cell, bytes) else cell for cell in values])
    if kind == "Box" and layout["dtype"] == "uint8" and len(layout["shape"]) > 1 and values.ndim <= 2:
        shape = tuple(layout["shape"])
        if values.dtype == object or values.shape[1] != np.prod(shape):
            return _images(values, shape)
    return values


def _images(frames: Any, shape: tuple[int, ...]) -> Batch:
    limits.CELLS.check(len(frames) * int(np.prod(shape)), "an episode")
    library, images = import_extra("PIL.Image", "minari"), []
    for frame in frames:
        image = library.open(io.BytesIO(frame), formats=["JPEG"])
        if image.size != shape[1::-1]:
            raise DataError(f"an image is {image.size[1]} by {image.size[0]}, but its space has shape {shape}.")
        images.append(np.asarray(image))
    return np.array(images)


def _holds_text(layout: Any) -> bool:
    return '"type": "Text"' in json.dumps(layout)


def _stored_space(layout: Any) -> spaces.Space[Any] | None:
    return None if layout is None or _holds_text(layout) else space_from_description(layout)


def _space_with_text(layout: Any, episodes: Episodes) -> spaces.Space[Any]:
    """The observation space, with each text, such as a mission, as a label."""

    def labelled(part: Any, batches: list[Batch]) -> Any:
        if part["type"] == "Text":
            return describe_space(space_of_labels(np.concatenate(batches)))
        if "subspaces" not in part:
            return part
        inner = part["subspaces"]
        keys = inner if part["type"] == "Dict" else range(len(inner))
        found = {key: labelled(inner[key], [batch[key] for batch in batches]) for key in keys}
        return part | {"subspaces": found if part["type"] == "Dict" else list(found.values())}

    batches = [batch for batch in (episodes.observations, episodes.final_observations) if batch is not None]
    return space_from_description(labelled(layout, batches))


def _with_labels(episodes: Episodes, coded_spaces: Any, descriptions: list[Any], declared: Declared) -> Episodes:
    coded = [Schema(space) for space in coded_spaces]
    labelled = [Schema(space_from_description(description)) for description in descriptions]
    return replace(
        episodes,
        observations=labelled[0].decode(coded[0].encode(episodes.observations)),
        final_observations=labelled[0].decode(coded[0].encode(episodes.final_observations)),
        actions=labelled[1].decode(coded[1].encode(episodes.actions)),
        **declared.otherwise(labelled[0].space, labelled[1].space)._asdict(),
    )
