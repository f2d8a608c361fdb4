"""Stable-Baselines3's replay buffers: a ring of rows, with one column for each env."""

from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium import spaces

from offeval.arrays import Batch
from offeval.data.episodes import Episodes, LoneFlag
from offeval.data.formats.reading import Declared, from_unit_range, with_starts
from offeval.data.jumps import jumps
from offeval.data.origin import Origin
from offeval.errors import DataError
from offeval.spaces import map_leaves


def read_buffer(buffer: Any, name: str, declared: Declared) -> Episodes:
    if not hasattr(buffer, "timeouts"):
        raise DataError(
            "this is not a replay buffer. Pass model.replay_buffer, or use collect with an on-policy model."
        )
    is_compact = buffer.optimize_memory_usage
    # A compact buffer keeps its newest successor in the oldest row's place.
    slots = np.r_[buffer.pos + is_compact : buffer.buffer_size if buffer.full else 0, : buffer.pos]
    if not len(slots):
        raise DataError("the buffer holds no rows.")

    def rows(batch: Batch) -> Batch:
        return map_leaves(lambda ring: ring.swapaxes(0, 1)[:, slots].reshape(-1, *ring.shape[2:]), batch)

    observations, is_done = rows(buffer.observations), rows(buffer.dones) > 0
    following = None if is_compact else rows(buffer.next_observations)
    # Another call of `learn` resets the env without setting a flag.
    is_last = is_done.copy() if following is None else is_done | jumps(observations, following)
    is_last[len(slots) - 1 :: len(slots)] = True
    is_start = np.r_[True, is_last[:-1]]
    assumptions = []
    terminated = is_done & (rows(buffer.timeouts) == 0) if buffer.handle_timeout_termination else is_done
    is_start[:: len(slots)] = not buffer.full  # the ring may have overwritten the start of its oldest episodes
    actions = rows(buffer.actions)
    if isinstance(buffer.action_space, spaces.Box):
        if buffer.action_space.is_bounded() and np.abs(actions).max() <= 1 + 1e-5:
            actions = from_unit_range(actions, buffer.action_space)
        else:
            assumptions.append("Actions are not scaled to [-1, 1], as a learner's are, so they were taken as they are.")
    episodes = Episodes.from_rows(
        observations=observations,
        actions=actions,
        rewards=rows(buffer.rewards),
        next_observations=following,
        terminated=terminated,
        truncated=is_last,
        origin=Origin(name, assumptions=tuple(assumptions)),
        **declared.otherwise(buffer.observation_space, buffer.action_space)._asdict(),
    )
    if not buffer.handle_timeout_termination:
        episodes = replace(episodes, lone_flag=LoneFlag("dones", episodes.lengths))
    return with_starts(episodes, is_start)
