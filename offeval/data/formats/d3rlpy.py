"""d3rlpy's datasets: both versions of its .h5 file, and live buffers. None stores final observations."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import count, takewhile
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium import spaces

from offeval.arrays import Batch
from offeval.data.episodes import Episode, Episodes
from offeval.data.fields import flag_field
from offeval.data.formats.reading import Declared
from offeval.data.origin import Origin

if TYPE_CHECKING:
    from offeval.data.formats.hdf5 import Group

NO_TIME_LIMITS = "The file marks no time limits, so episodes were taken to end only where they terminate."


def read_version_1(file: "Group", name: str, declared: Declared) -> Episodes:
    origin, actions = Origin(name), file["actions"]
    terminated = flag_field(file["terminals"], "terminals", len(actions), origin)
    if "episode_terminals" in file:
        is_last = flag_field(file["episode_terminals"], "episode_terminals", len(actions), origin)
        # Published files also set `terminals` on the row before the last, where no episode ends.
        terminated &= is_last
    else:
        is_last, origin = terminated, Origin(name, assumptions=(NO_TIME_LIMITS,))
    if (is_discrete := file.get("discrete_action")) is not None and declared.action_space is None:
        if not is_discrete:
            actions = actions.astype(np.result_type(actions, np.float32))
        elif (actions == np.round(actions)).all():
            actions = actions.astype(np.int64)
    return Episodes.from_rows(
        observations=file["observations"],
        actions=actions,
        rewards=file["rewards"],
        terminated=terminated,
        truncated=is_last,
        origin=origin,
        **declared._asdict(),
    )


def read_version_2(file: "Group", name: str, declared: Declared) -> Episodes:
    def observations(number: int) -> Batch:
        key = f"observations_{number}"
        if key in file or f"{key}_0" not in file:
            return file[key]
        return tuple(file[part] for part in takewhile(file.__contains__, (f"{key}_{place}" for place in count())))

    episodes = (
        Episode(observations(i), file[f"actions_{i}"], file[f"rewards_{i}"], bool(file[f"terminated_{i}"]))
        for i in range(int(file["num_episodes"]))
    )
    return Episodes.from_list(episodes, origin=Origin(name), **declared._asdict())


def read_buffer(buffer: Any, name: str, declared: Declared) -> Episodes:
    """A `ReplayBuffer` or an `MDPDataset`."""
    episodes = read_episode_list(buffer.episodes, name, declared)
    actions, info = episodes.actions, buffer.dataset_info
    if declared.action_space is not None or actions.dtype.kind == "f":
        return episodes  # d3rlpy guesses that whole numbers are discrete, set points of 20.0 and 22.0 too
    if info.action_space.name == "CONTINUOUS":
        return replace(episodes, actions=actions.astype(np.float64))
    if info.action_size > actions.max() + 1:  # more than d3rlpy would have guessed, so the user declared it
        return replace(episodes, action_space=spaces.Discrete(info.action_size))
    return episodes


def read_episode_list(items: Iterable[Any], name: str, declared: Declared) -> Episodes:
    def observations(item: Any) -> Batch:
        return item.observations if isinstance(item.observations, np.ndarray) else tuple(item.observations)

    episodes = (Episode(observations(item), item.actions, item.rewards, bool(item.terminated)) for item in items)
    return Episodes.from_list(episodes, origin=Origin(name), **declared._asdict())
