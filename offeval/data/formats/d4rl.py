"""D4RL's flat arrays, in an HDF5 file or in the dict that its `get_dataset` returns."""

from typing import Any

import numpy as np

from offeval.data.episodes import Episodes
from offeval.data.fields import batch_field, flag_field
from offeval.data.formats.d3rlpy import NO_TIME_LIMITS
from offeval.data.formats.reading import Declared, as_probabilities
from offeval.data.jumps import jumps
from offeval.data.origin import Origin

KEYS = ("observations", "actions", "rewards", "terminals")


def read(arrays: Any, name: str, declared: Declared) -> Episodes:
    origin, rewards = Origin(name), arrays["rewards"]
    rows, space = len(rewards), declared.observation_space
    observations = batch_field(arrays["observations"], "observations", rows, space, origin)
    terminated = flag_field(arrays["terminals"], "terminals", rows, origin)
    truncated = flag_field(arrays.get("timeouts"), "timeouts", rows, origin)
    assumptions = []
    if (following := arrays.get("next_observations")) is not None and rows:
        # Files that join two collections, and those that `qlearning_dataset` made, leave some ends unflagged.
        following = batch_field(following, "next_observations", rows, space, origin)
        is_unflagged_end = jumps(observations, following) & ~terminated & ~truncated
        if 2 * is_unflagged_end.sum() > rows:
            raise origin.error("most rows do not lead to the following one. For loose tuples, use from_transitions.")
        if is_unflagged_end.any():
            assumptions.append(f"{is_unflagged_end.sum():,} episodes were cut where the observations jump unflagged.")
        truncated |= is_unflagged_end
    elif "timeouts" not in arrays:
        assumptions.append(NO_TIME_LIMITS)
    log_probs = arrays.get("infos/action_log_probs")
    return Episodes.from_rows(
        observations=observations,
        actions=np.asarray(arrays["actions"]),
        rewards=rewards,
        next_observations=following,
        terminated=terminated,
        truncated=truncated,
        action_probs=None if log_probs is None else as_probabilities("action_log_probs", log_probs),
        origin=Origin(name, columns={"action_probs": ["infos/action_log_probs"]}, assumptions=tuple(assumptions)),
        **declared._asdict(),
    )
