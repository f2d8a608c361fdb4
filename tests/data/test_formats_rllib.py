import base64
import json
import os
import pickle
from collections import OrderedDict

import duckdb
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as array_strategies

import offeval as oe
from offeval.data.formats import numpy_pickle
from tests.data.known_episodes import as_rows, assert_holds, make_episodes

EPISODES = make_episodes()
ROWS = as_rows(EPISODES)
COLUMNS = {
    "eps_id": 9000 - ROWS.episode_ids,
    "t": ROWS.steps,
    "obs": ROWS.observations,
    "new_obs": ROWS.next_observations,
    "actions": ROWS.actions,
    "rewards": ROWS.rewards,
    "terminateds": ROWS.terminated,
    "truncateds": ROWS.truncated,
    "action_logp": np.log(ROWS.action_probs),
}
OLD_COLUMNS = {key: values for key, values in COLUMNS.items() if not key.endswith("ateds")}


def pack(value):
    pickled = value if isinstance(value, bytes) else pickle.dumps(value, 5)
    return base64.b64encode(pytest.importorskip("lz4.frame").compress(pickled)).decode()


def write_json(path, columns=COLUMNS, cuts=(4, 13), packed=(), order=None):
    order = np.arange(len(columns["rewards"])) if order is None else order
    with path.open("w") as file:
        for rows in np.split(order, cuts):
            batch = {
                key: pack(cells[rows]) if key in packed else cells[rows].tolist() for key, cells in columns.items()
            }
            print(json.dumps({"type": "SampleBatch", **batch}), file=file)
    return path


def write_parquet(path, rows):
    path.with_suffix(".rows").write_text("\n".join(map(json.dumps, rows)))
    duckdb.read_json(str(path.with_suffix(".rows"))).write_parquet(str(path))
    path.with_suffix(".rows").unlink()


@pytest.mark.parametrize("packed", [(), ("obs", "new_obs")])
def test_episodes_span_lines(tmp_path, packed):
    assert_holds(data := oe.load(write_json(tmp_path / "log.json", packed=packed)), EPISODES)
    np.testing.assert_allclose(data.logged.action_probs, ROWS.action_probs)


@settings(derandomize=True, deadline=None, max_examples=20)
@given(st.permutations(range(len(ROWS.steps))), st.lists(st.integers(0, 35), max_size=4).map(sorted))
def test_rows_may_come_in_any_order_and_lines(tmp_path_factory, order, cuts):
    data = oe.load(write_json(tmp_path_factory.mktemp("log") / "log.json", cuts=cuts, order=np.array(order)))
    assert_holds(data, [EPISODES[number] for number in dict.fromkeys(ROWS.episode_ids[order])])


def test_episodes_that_share_an_id_stay_apart(tmp_path):
    assert_holds(oe.load(write_json(tmp_path / "log.json", COLUMNS | {"eps_id": ROWS.episode_ids // 2})), EPISODES)


def test_a_gap_cuts_an_episode_and_opens_no_start(tmp_path):
    data = oe.load(write_json(tmp_path / "log.json", order=np.delete(np.arange(35), [0, 5])))
    assert data.episodes.lengths[:3].tolist() == [2, 2, 2]
    assert len(data.starts) == len(EPISODES) - 1


def test_a_lone_done_flag_is_read_by_the_time_limit(tmp_path):
    columns = OLD_COLUMNS | {"dones": ROWS.terminated | ROWS.truncated}
    assert_holds(data := oe.load(write_json(tmp_path / "log.json", columns)), EPISODES)
    assert any("exactly 5 steps" in note for note in data.origin.assumptions)
    assert oe.load(tmp_path / "log.json", time_limit=0).episodes.terminated.all()
    infos = np.array([{"TimeLimit.truncated": row == 2} for row in range(35)])
    data = oe.load(write_json(tmp_path / "log.json", columns | {"infos": infos}))
    assert data.episodes.terminated.tolist() == [False] + [True] * 11


def test_single_steps_that_are_done_terminate(tmp_path):
    columns = OLD_COLUMNS | {"eps_id": np.arange(35), "t": np.zeros(35, int), "dones": np.ones(35, bool)}
    assert oe.load(write_json(tmp_path / "log.json", columns)).terminated.all()


def test_ids_alone_give_cut_episodes(tmp_path):
    data = oe.load(write_json(tmp_path / "log.json", OLD_COLUMNS))
    assert (len(data), len(data.episodes), data.terminated.any()) == (35, 12, False)


def test_several_agents_are_refused(tmp_path):
    with pytest.raises(oe.DataError, match="several agents"):
        oe.load(write_json(tmp_path / "log.json", COLUMNS | {"agent_index": ROWS.steps % 2}))
    batch = {key: cells.tolist() for key, cells in COLUMNS.items()}
    (path := tmp_path / "log.json").write_text(json.dumps({"type": "MultiAgentBatch", "policy_batches": {"a": batch}}))
    assert_holds(oe.load(path), EPISODES)
    path.write_text(json.dumps({"type": "MultiAgentBatch", "policy_batches": {"a": batch, "b": batch}}))
    with pytest.raises(oe.DataError, match="several agents"):
        oe.load(path)


def test_continuous_actions_come_back_in_the_envs_units(tmp_path):
    normalised, torque = np.linspace(-1, 1, 35)[:, None], spaces.Box(0, 4, (1,))
    path = write_json(tmp_path / "log.json", COLUMNS | {"actions": normalised})
    with pytest.raises(oe.DataError, match="action_space="):
        oe.load(path)
    data = oe.load(path, action_space=torque)
    np.testing.assert_allclose(data.actions, 2 + 2 * normalised, atol=1e-6)
    np.testing.assert_allclose(data.logged.action_probs, ROWS.action_probs / 2)
    data = oe.load(write_json(path, COLUMNS | {"actions": 3 * normalised}), action_space=torque)
    assert (data.actions.min(), data.actions.max(), data.logged.action_probs) == (0, 4, None)
    assert oe.load(path, action_space=spaces.Box(-np.inf, np.inf, (1,))).actions.max() == 3


@pytest.mark.parametrize("is_packed", [False, True])
def test_parquet_parts_are_joined_in_order(tmp_path, is_packed):
    rows = [{key: cells[row].tolist() for key, cells in COLUMNS.items() if key != "t"} for row in range(35)]
    for place, row in enumerate(rows):
        row |= {"eps_id": f"id{row['eps_id']}", "agent_id": None}
        if is_packed:
            row |= {key: pack(COLUMNS[key][place]) for key in ("obs", "new_obs")}
    for part in range(12):
        write_parquet(tmp_path / f"run-{part}.parquet", rows[3 * part : 3 * part + 3])
    assert_holds(oe.load(tmp_path), EPISODES)
    (last := tmp_path / "run-11.parquet").write_bytes(last.read_bytes()[:-30])
    with pytest.raises(oe.DataError, match="cut short"):
        oe.load(tmp_path)


def test_parquet_of_whole_episodes_says_how_to_get_rows(tmp_path):
    write_parquet(tmp_path / "run.parquet", [{"item": "packed"}])
    with pytest.raises(oe.DataError, match="output_write_episodes=False"):
        oe.load(tmp_path / "run.parquet")


def test_a_truncated_line_is_named(tmp_path):
    (path := write_json(tmp_path / "log.json")).write_bytes(path.read_bytes()[:-50])
    with pytest.raises(oe.DataError, match=r"log\.json, line 3"):
        oe.load(path)


class Hostile:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


@pytest.mark.parametrize("wrap", [lambda bait: bait, lambda bait: np.array([bait]), lambda bait: {"image": bait}])
def test_a_hostile_pickle_is_refused_without_running(tmp_path, wrap):
    pickled = pickle.dumps(wrap(Hostile(proof := tmp_path / "ran")))
    batch = {key: cells.tolist() for key, cells in COLUMNS.items()} | {"obs": pack(pickled)}
    (tmp_path / "log.json").write_text(json.dumps({"type": "SampleBatch", **batch}))
    write_parquet(tmp_path / "log.parquet", [dict.fromkeys(COLUMNS, 0) | {"obs": pack(pickled)}])
    (tmp_path / "log.pkl").write_bytes(pickled)
    for name in ("log.json", "log.parquet", "log.pkl"):
        with pytest.raises(oe.DataError, match="is a pickle"):
            oe.load(tmp_path / name)
    assert not proof.exists()
    pickle.loads(pickled)
    assert proof.exists()  # the bait works


NUMBER_TYPES = array_strategies.integer_dtypes() | array_strategies.floating_dtypes() | st.just(np.dtype(bool))


@settings(derandomize=True, deadline=None, max_examples=60)
@given(array_strategies.arrays(NUMBER_TYPES, array_strategies.array_shapes(min_dims=0)), st.sampled_from([3, 4, 5]))
def test_arrays_are_read_as_pickle_reads_them(array, protocol):
    array.flags.writeable = protocol != 4
    value = OrderedDict(plain=array, parts=(array.T.copy(order="F"), array.flat[0]), again=array)
    np.testing.assert_equal(numpy_pickle.read_arrays(pickle.dumps(value, protocol)), dict(value))


def test_a_remembered_layout_is_used_only_where_it_fits():
    values = [np.zeros(2), np.ones(2), np.arange(2.0), np.arange(2), np.uint8([0]), np.uint8([7]), np.eye(2)]
    packed, unpack = list(map(pack, values)), numpy_pickle.Unpacker()
    for text, value in zip(packed, values, strict=True):
        np.testing.assert_array_equal(unpack(text), value, strict=True)


def test_packed_values_cannot_grow_without_bound(monkeypatch):
    repeated = np.zeros(1)
    for _ in range(15):
        repeated = (repeated,) * 10
    with pytest.raises(oe.DataError, match="repeats"):
        numpy_pickle.read_arrays(pickle.dumps(repeated))
    packed = pack(np.zeros(10**6))
    assert numpy_pickle.Unpacker()(packed).shape == (10**6,)
    monkeypatch.setattr(numpy_pickle, "MAX_BYTES", 10**6)
    with pytest.raises(oe.DataError, match="limit"):
        numpy_pickle.Unpacker()(packed)
