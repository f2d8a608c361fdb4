"""CPU time of `load` beside each library's own loader, and of `collect` beside the env's own steps.

Run it with one thread: OMP_NUM_THREADS=1 python benchmarks/loaders.py. It needs the extras, and exits with 1 if a
loader is slower than its library's. `load` also checks every value; the libraries' loaders check none.
"""

import base64
import json
import logging
import pickle
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest.mock import patch

import gymnasium
import h5py
import numpy as np

import offeval as oe
from offeval.data.collecting.behavior import Behavior

SHAPES = {"400 × 20": (400, 20), "100 × 1,000": (100, 1000)}
"""Episodes and steps in each. Observations have 17 values, and actions 6."""


def seconds_in_turns(*jobs: Callable[[], Any], repeats: int) -> np.ndarray:
    """As (repeats, jobs). The jobs take turns, so that a busy machine slows all alike."""
    times = np.zeros((repeats, len(jobs)))
    for repeat, place in np.ndindex(times.shape):
        start = time.process_time()
        jobs[place]()
        times[repeat, place] = time.process_time() - start
    return times


def least_seconds(*jobs: Callable[[], Any]) -> list[float]:
    return seconds_in_turns(*jobs, repeats=3).min(axis=0).tolist()


def random_log(episodes: int, steps: int) -> oe.Dataset:
    rng, rows = np.random.default_rng(0), episodes * steps
    observations = rng.random((episodes, steps + 1, 17), np.float32)
    return oe.Dataset.from_arrays(
        observations=observations[:, :-1].reshape(rows, -1),
        next_observations=observations[:, 1:].reshape(rows, -1),
        actions=rng.random((rows, 6), np.float32),
        rewards=rng.random(rows),
        terminated=np.arange(rows) % steps == steps - 1,
    )


def written(data: oe.Dataset, folder: Path) -> Iterator[tuple[str, Path, Callable[[], Any]]]:
    """The log in each format: its name, its path, and the library's own way to load it."""
    import d3rlpy
    import lz4.frame
    import minari

    def d3rlpy_load(read: Callable[[Any], Any], path: Path) -> Any:
        with path.open("rb") as file:
            return d3rlpy.dataset.ReplayBuffer(d3rlpy.dataset.InfiniteBuffer(), episodes=read(file))

    def rllib_load(path: Path) -> Any:
        """A floor rather than a peer, so it sets no target: parse and unpickle each line, and find no episodes."""

        def unpack(cells: Any) -> Any:
            return pickle.loads(lz4.frame.decompress(base64.b64decode(cells))) if isinstance(cells, str) else cells

        with path.open() as file:
            lines = map(json.loads, file)
            return [{key: np.asarray(unpack(line[key])) for key in line if key != "type"} for line in lines]

    with (version_2 := folder / "v2.h5").open("w+b") as file:
        oe.data.to_d3rlpy(data).dump(file)
    yield (
        "d3rlpy v2",
        version_2,
        lambda: d3rlpy_load(lambda f: d3rlpy.dataset.load(d3rlpy.dataset.Episode, f), version_2),
    )
    columns = {"observations": data.observations, "actions": data.actions, "rewards": data.rewards}
    with h5py.File(version_1 := folder / "v1.h5", "w") as file:
        file.update(columns | {"terminals": data.terminated, "episode_terminals": data.terminated})
    yield "d3rlpy v1", version_1, lambda: d3rlpy_load(d3rlpy.dataset.load_v1, version_1)
    for storage in ("hdf5", "arrow", "parquet"):
        oe.data.to_minari(data, f"{storage}-v0", root=folder, data_format=storage)
        path = folder / f"{storage}-v0" / "data"
        yield f"Minari {storage}", path, lambda path=path: list(minari.MinariDataset(path).iterate_episodes())
    plain = {"eps_id": data.logged.episodes, "rewards": data.rewards, "terminateds": data.terminated}
    plain["actions"] = data.actions.argmax(axis=1)
    with (batches := folder / "rllib.json").open("w") as file:
        for rows in np.array_split(np.arange(len(data)), len(data) // 200):
            line = {"type": "SampleBatch"} | {key: cells[rows].tolist() for key, cells in plain.items()}
            for key, cells in {"obs": data.logged.states, "new_obs": data.logged.next_states}.items():
                line[key] = base64.b64encode(lz4.frame.compress(pickle.dumps(cells[rows], 5))).decode()
            print(json.dumps(line), file=file)
    yield "RLlib JSON", batches, lambda: rllib_load(batches)


def compare_loaders() -> bool:
    print(f"{'format':16}{'episodes × steps':>18}{'load, ms':>10}{'library, ms':>13}{'ratio':>7}")
    is_never_slower = True
    for shape, sizes in SHAPES.items():
        with tempfile.TemporaryDirectory() as folder:
            for name, path, theirs in written(random_log(*sizes), Path(folder)):
                ours, own = least_seconds(lambda path=path: oe.load(path), theirs)
                print(f"{name:16}{shape:>18}{1e3 * ours:10.0f}{1e3 * own:13.0f}{ours / own:7.2f}")
                is_never_slower &= ours <= own or name == "RLlib JSON"
    return is_never_slower


def compare_tables(rows: int = 500_000) -> None:
    """DuckDB's bare read is a floor rather than a peer: it checks nothing and finds no episodes."""
    import duckdb

    rng, steps = np.random.default_rng(0), np.arange(rows) % 50
    table = {"episode": np.arange(rows) // 50, "step": steps, "reward": rng.random(rows).round(3)}
    table |= {f"obs_{place}": rng.normal(size=rows).round(4) for place in range(6)}
    table |= {"action": rng.choice(["none", "low", "high"], rows).astype(object), "terminated": steps == 49}
    print(f"\n{'table':16}{'load, ms':>10}{'DuckDB, ms':>12}{'ratio':>7}")
    with tempfile.TemporaryDirectory() as folder, duckdb.connect() as database:
        database.register("steps", table)
        for kind in ("csv", "json", "parquet"):
            path = f"{folder}/log.{kind}"
            database.execute(f"COPY steps TO '{path}'")
            ours, own = least_seconds(
                lambda at=path: oe.load(at), lambda at=path: database.sql(f"FROM '{at}'").fetchnumpy()
            )
            print(f"{kind:16}{1e3 * ours:10.0f}{1e3 * own:12.0f}{ours / own:7.1f}")


def collect_overhead(env: Any, episodes: int) -> tuple[float, float, float]:
    """Microseconds a step of the env and of the policy's draw, and what `collect` adds as a share of the env's.

    Both loops replay the same draws, and so take the same steps.
    """
    is_vector = isinstance(env, gymnasium.vector.VectorEnv)
    actions = (env.single_action_space if is_vector else env.action_space).n
    policy = oe.Policy.from_probs(lambda observations: np.full((len(observations), actions), 1 / actions))
    method, draws = "draw" if is_vector else "draw_one", []
    draw = getattr(Behavior, method)

    def remember(*arguments: Any) -> Any:
        draws.append(draw(*arguments))
        return draws[-1]

    def run(draw: Callable[..., Any]) -> None:
        with patch.object(Behavior, method, draw):
            oe.collect(env, policy, episodes=episodes)

    def replay() -> Callable[..., Any]:
        queue = iter(draws)
        return lambda behavior, observation, mask: next(queue)

    def bare() -> None:
        env.reset(seed=0)
        draw = replay()
        for _ in draws:
            action, _ = draw(None, None, None)
            _, _, terminated, truncated, _ = env.step(action)
            if not is_vector and (terminated or truncated):
                env.reset()

    run(remember)
    drawing = seconds_in_turns(lambda: run(draw), repeats=3).min()
    ours, own = seconds_in_turns(lambda: run(replay()), bare, repeats=25).T
    return 1e6 * own.min() / len(draws), 1e6 * (drawing - ours.min()) / len(draws), np.median(ours / own) - 1


def compare_collectors() -> None:
    print(f"\n{'collect from':34}{'env, µs a step':>15}{'policy, µs':>12}{'overhead':>10}")
    for name, env, episodes in [
        ("CartPole", gymnasium.make("CartPole-v1"), 500),
        ("FrozenLake", gymnasium.make("FrozenLake-v1"), 1500),
        ("Taxi, with masks", gymnasium.make("Taxi-v3" if "Taxi-v3" in gymnasium.registry else "Taxi-v4"), 50),
        ("Acrobot", gymnasium.make("Acrobot-v1"), 5),
        ("8 CartPoles, SyncVectorEnv", gymnasium.make_vec("CartPole-v1", 8, "sync"), 500),
        ("64 CartPoles, one NumPy env", gymnasium.make_vec("CartPole-v1", 64), 5000),
    ]:
        step, draw, overhead = collect_overhead(env, episodes)
        print(f"{name:34}{step:15.0f}{draw:12.0f}{overhead:10.0%}")


if __name__ == "__main__":
    import structlog

    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.ERROR))  # d3rlpy's chatter
    compare_collectors()
    compare_tables()
    sys.exit(not compare_loaders())
