"""Logs of any size for timing, made a million rows at a time, with policies to go with them."""

from pathlib import Path

import duckdb
import numpy as np

import offeval as oe

STEPS = 100
PART_ROWS = 10**6
WIDTH = 8


def ring_columns(episodes: int, states: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """A noisy walk on a ring of states, with four actions. Each column is (episodes, steps)."""
    actions = rng.integers(4, size=(episodes, STEPS))
    moves = np.pad((actions - 1 + rng.integers(-1, 2, size=actions.shape)).cumsum(axis=1), ((0, 0), (1, 0)))
    visited = (rng.integers(states, size=(episodes, 1)) + moves) % states
    rewards = np.sin(visited[:, :-1]) + actions / 4 + rng.normal(size=actions.shape)
    return {"obs": visited[:, :-1], "action": actions, "reward": rewards, "next_obs": visited[:, 1:]}


def drift_columns(episodes: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Eight quantities that turn and drift, pushed by one of two actions."""
    actions, visited = rng.integers(2, size=(episodes, STEPS)), np.zeros((STEPS + 1, episodes, WIDTH), np.float32)
    visited[0] = rng.normal(size=visited.shape[1:])
    for step, state in enumerate(visited[:-1]):
        noise = 0.1 * rng.normal(size=state.shape)
        visited[step + 1] = 0.7 * state + 0.4 * np.sin(np.roll(state, 1, axis=1)) + actions[:, step, None] - 0.5 + noise
    columns = {"action": actions, "action_prob": np.full(actions.shape, 0.5), "reward": np.cos(visited[:-1, :, 0].T)}
    for place, values in enumerate(visited.T):
        columns |= {f"obs_{place}": values[:, :-1], f"next_obs_{place}": values[:, 1:]}
    return columns


def write_log(folder: Path, rows: int, states: int | None, suffix: str = "parquet") -> None:
    """The ring with this many states; without any, the drift."""
    folder.mkdir()
    rng = np.random.default_rng(0)
    with duckdb.connect() as database:
        for first in range(0, rows, PART_ROWS):
            count = max(1, min(PART_ROWS, rows - first) // STEPS)
            columns = ring_columns(count, states, rng) if states else drift_columns(count, rng)
            episodes, steps = np.indices((count, STEPS))
            columns |= {"episode": first // STEPS + episodes, "step": steps, "truncated": steps == STEPS - 1}
            database.register("part", {name: cells.ravel() for name, cells in columns.items()})
            getattr(database.table("part"), f"write_{suffix}")(str(folder / f"part-{first // PART_ROWS}.{suffix}"))


def policy_for(states: int | None, seed: int = 0) -> oe.Policy:
    rng = np.random.default_rng(seed)
    if states:
        return oe.Policy.from_table(rng.dirichlet(np.full(4, 3), states))
    slopes = 0.3 * rng.normal(size=WIDTH)
    return oe.Policy.from_probs(lambda seen: 0.5 + 0.2 * np.tanh(seen @ slopes)[:, None] * [1, -1])


RING_POLICY, DRIFT_POLICY = policy_for(1_000), policy_for(None)
"""For the command line."""
