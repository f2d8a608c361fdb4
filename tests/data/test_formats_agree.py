"""One set of episodes, written by each library and as tables, gives the same transitions through every reader."""

import duckdb
import numpy as np
import pytest

import offeval as oe
from tests.data.known_episodes import (
    ACTIONS,
    OBSERVATIONS,
    as_rows,
    assert_holds,
    make_episodes,
    minari_dataset,
    sb3_buffer,
)

EPISODES = make_episodes(np.random.default_rng(1).integers(1, 6, 30))
ROWS = as_rows(EPISODES)


def by_minari(folder, storage):
    minari_dataset(EPISODES, storage)
    return folder / "tests/log-v0"


def by_d3rlpy(folder, name):
    make = pytest.importorskip("d3rlpy").dataset.MDPDataset
    with (folder / name).open("w+b") as file:
        make(ROWS.observations, ROWS.actions, ROWS.rewards, ROWS.terminated, ROWS.truncated).dump(file)
    return folder / name


def by_sb3(folder, name):
    return sb3_buffer([EPISODES])


def as_table(folder, name):
    columns = {"episode": ROWS.episode_ids, "step": ROWS.steps, "action": ROWS.actions, "reward": ROWS.rewards}
    columns |= {"terminated": ROWS.terminated, "truncated": ROWS.truncated}
    for prefix, matrix in {"obs": ROWS.observations, "next_obs": ROWS.next_observations}.items():
        columns |= {f"{prefix}_{place}": column.astype(float) for place, column in enumerate(matrix.T)}
    duckdb.connect().execute("COPY (FROM columns) TO ?", [str(folder / name)])
    return folder / name


@pytest.mark.filterwarnings("ignore:.* is set to None", "ignore:env_spec is None")
@pytest.mark.parametrize(
    ("write", "variant"),
    [
        *((by_minari, storage) for storage in ("hdf5", "arrow", "parquet")),
        (by_d3rlpy, "log.h5"),
        (by_sb3, "buffer"),
        *((as_table, name) for name in ("log.csv", "log.parquet", "log.jsonl")),
    ],
)
def test_every_reader_finds_the_same_transitions(tmp_path, monkeypatch, write, variant):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    data = oe.load(write(tmp_path, variant), observation_space=OBSERVATIONS, action_space=ACTIONS)
    assert_holds(data, EPISODES, has_finals=write is not by_d3rlpy)
