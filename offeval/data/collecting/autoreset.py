"""A vector env's autoreset mode, and a trap in the same-step mode.

There Gymnasium keeps the final observation without copying it, and then resets. An env that reuses its
observation buffer thereby overwrites the final observation with the next start.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium.vector import SyncVectorEnv, VectorEnv
from gymnasium.wrappers import TransformObservation

from offeval.arrays import Batch
from offeval.data.copies import copier
from offeval.data.episodes import Episodes, assuming
from offeval.spaces import leaves, map_leaves


def autoreset_mode(env: VectorEnv[Any, Any, Any]) -> str:
    """One of "NextStep", "SameStep" and "Disabled"."""
    # The attribute comes first: in Gymnasium 1.1 to 1.3, envs of one class share their metadata.
    mode = getattr(env.unwrapped, "autoreset_mode", None) or env.metadata.get("autoreset_mode", "NextStep")
    return str(getattr(mode, "value", mode))


@contextmanager
def guarding_final_observations(env: VectorEnv[Any, Any, Any]) -> Iterator[bool]:
    """For the while, make sub-envs in this process hand over copies. Yields whether that was done."""
    inner = env.unwrapped
    if not isinstance(inner, SyncVectorEnv) or autoreset_mode(env) != "SameStep":
        yield False
        return
    bare = inner.envs
    inner.envs = [TransformObservation(sub_env, copier(sub_env.observation_space), None) for sub_env in bare]
    try:
        yield True
    finally:
        inner.envs = bare


def without_overwritten_finals(log: Episodes, befores: Batch, finals: Batch, restarts: Batch) -> Episodes:
    """Drop the final observations if an array that moves in the last step always ends up as the next start."""

    def is_overwritten(before: Any, final: Any, restart: Any) -> bool:
        return final.ndim > 1 and np.array_equal(final, restart) and not np.array_equal(final, before)

    if not any(leaves(map_leaves(is_overwritten, befores, finals, restarts))):
        return log
    return assuming(
        replace(log, has_final=~log.has_final, final_observations=None),
        "Final observations were left out: each equals the next start, as when an env reuses its observation buffer. "
        "The default autoreset mode keeps them.",
    )
