"""d3rlpy's and D4RL's files, written here with h5py alone."""

import h5py
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st

import offeval as oe
from offeval.data.formats import read_known_format
from tests.data.known_episodes import as_rows, assert_holds, make_episodes

EPISODES = make_episodes()


def write(path, arrays):
    with h5py.File(path, "w") as file:
        file.update(arrays)
    return path


def flat(episodes=EPISODES):
    rows = as_rows(episodes)
    arrays = {"observations": rows.observations, "actions": rows.actions, "rewards": rows.rewards}
    return rows, arrays | {"terminals": rows.terminated.astype(np.float32)}


def version_2(episodes=EPISODES):
    arrays = {"version": "2.1", "num_episodes": len(episodes)}
    for i, episode in enumerate(episodes):
        arrays |= {f"observations_{i}": episode.observations[:-1], f"actions_{i}": episode.actions[:, None]}
        arrays |= {f"rewards_{i}": episode.rewards[:, None], f"terminated_{i}": episode.terminated}
    return arrays


@settings(derandomize=True, deadline=None, max_examples=20)
@given(st.lists(st.integers(1, 5), min_size=1, max_size=12))
def test_any_episodes_survive_each_layout(tmp_path_factory, lengths):
    path, episodes = tmp_path_factory.mktemp("log") / "log.h5", make_episodes(lengths)
    rows, arrays = flat(episodes)
    assert_holds(oe.load(write(path, version_2(episodes))), episodes, has_finals=False)
    version_1 = arrays | {"episode_terminals": rows.terminated | rows.truncated, "discrete_action": True}
    assert_holds(oe.load(write(path, version_1)), episodes, has_finals=False)
    arrays["timeouts"] = rows.truncated
    assert_holds(oe.load(write(path, arrays)), episodes, has_finals=False)
    assert_holds(oe.load(write(path, arrays | {"next_observations": rows.next_observations})), episodes)


def test_version_1_ends_episodes_only_at_episode_terminals(tmp_path):
    rows, arrays = flat()
    is_last = rows.terminated | rows.truncated
    doubled = rows.terminated | np.roll(rows.terminated, -1) & ~is_last
    path = write(tmp_path / "log.h5", arrays | {"terminals": doubled, "episode_terminals": is_last})
    assert_holds(oe.load(path), EPISODES, has_finals=False)


@pytest.mark.parametrize(("is_discrete", "kind"), [(True, spaces.Discrete), (False, spaces.Box)])
@pytest.mark.parametrize("dtype", [np.float32, np.int32])
def test_version_1_says_whether_actions_are_discrete(tmp_path, is_discrete, kind, dtype):
    rows, arrays = flat()
    arrays |= {"actions": rows.actions.astype(dtype), "discrete_action": is_discrete}
    assert isinstance(oe.load(write(tmp_path / "log.h5", arrays)).action_space, kind)


def test_a_last_episode_without_a_flag_is_kept_as_cut(tmp_path):
    rows, arrays = flat()
    arrays |= {"timeouts": rows.truncated, "next_observations": rows.next_observations}
    data = oe.load(write(tmp_path / "log.hdf5", {name: array[:-1] for name, array in arrays.items()}))
    assert (len(data), data.episodes.lengths[-1], data.episodes.terminated[-1]) == (len(rows.rewards) - 1, 2, False)


def test_d4rl_without_timeouts_is_split_where_observations_jump(tmp_path):
    rows, arrays = flat()
    arrays |= {"next_observations": rows.next_observations, "infos/action_log_probs": np.log(rows.action_probs)}
    for source in (arrays, write(tmp_path / "log.hdf5", arrays)):
        assert_holds(data := oe.load(source), EPISODES)
        np.testing.assert_allclose(data.logged.action_probs, rows.action_probs)
        assert "2 episodes were cut" in data.origin.assumptions[0]


def test_shuffled_d4rl_rows_are_not_taken_for_episodes():
    rows, arrays = flat()
    arrays["next_observations"] = rows.next_observations
    with pytest.raises(oe.DataError, match="from_transitions"):
        oe.load({name: array[::-1] for name, array in arrays.items()})


def test_a_bad_cell_is_named(tmp_path):
    _, arrays = flat()
    arrays["observations"][7, 2] = np.nan
    with pytest.raises(oe.DataError, match=r"log\.h5, row 7, column observations\[2\]"):
        oe.load(write(tmp_path / "log.h5", arrays))


@pytest.mark.parametrize("kind", ["external link", "soft link", "external storage", "virtual"])
def test_no_other_file_is_read(tmp_path, kind):
    _, arrays = flat()
    rewards = arrays.pop("rewards")
    other = write(tmp_path / "other.h5", {"rewards": rewards})
    rewards.tofile(tmp_path / "other.bin")
    with h5py.File(write(tmp_path / "log.h5", arrays), "a") as file:
        if kind == "external link":
            file["rewards"] = h5py.ExternalLink(other, "rewards")
        elif kind == "soft link":
            file["door"], file["rewards"] = h5py.ExternalLink(other, "/"), h5py.SoftLink("/door/rewards")
        elif kind == "external storage":
            file.create_dataset("rewards", rewards.shape, float, external=tmp_path / "other.bin")
        else:
            layout = h5py.VirtualLayout(rewards.shape, float)
            layout[:] = h5py.VirtualSource(other, "rewards", rewards.shape)
            file.create_virtual_dataset("rewards", layout)
    with h5py.File(tmp_path / "log.h5") as file:
        np.testing.assert_array_equal(file["rewards"], rewards)  # h5py itself follows the link
    with pytest.raises(oe.DataError, match="another file"):
        oe.load(tmp_path / "log.h5")


@pytest.mark.parametrize(("rows", "message"), [(10**9, "declares"), (10**12, "limit")])
def test_a_small_file_cannot_ask_for_all_of_memory(tmp_path, rows, message):
    _, arrays = flat()
    del arrays["rewards"]
    with h5py.File(write(tmp_path / "log.h5", arrays), "a") as file:
        file.create_dataset("rewards", (rows,), float, chunks=(8,))
    with pytest.raises(oe.DataError, match=message):
        oe.load(tmp_path / "log.h5")


@pytest.mark.parametrize("share", [0, 0.001, 0.3, 0.99])
def test_a_truncated_file_is_refused(tmp_path, share):
    whole = (path := write(tmp_path / "log.h5", version_2())).read_bytes()
    path.write_bytes(whole[: int(share * len(whole))])
    with pytest.raises(oe.DataError, match=r"log\.h5.*cut short"):
        oe.load(path)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        (version_2() | {"num_episodes": 10**9}, "no 'observations_12'"),
        (version_2() | {"actions_3": np.zeros((2, 1), int)}, "episode 3 has"),
        (flat()[1] | {"actions": np.zeros(3)}, "3 rows"),
        ({"weights": np.zeros(3)}, "needs arrays named"),
    ],
)
def test_parts_that_do_not_fit_are_named(tmp_path, arrays, message):
    with pytest.raises(oe.DataError, match=message):
        oe.load(write(tmp_path / "log.h5", arrays))


def test_tables_are_left_to_the_table_reader(tmp_path):
    (tmp_path / "log.csv").write_text("obs,action,reward\n1,2,3\n")
    (tmp_path / "log.jsonl").write_text('{"obs": 1, "type": "click"}\n')
    sources = [tmp_path, *tmp_path.iterdir(), tmp_path / "absent.csv", {"obs": [1]}, [{"obs": 1}], [], np.zeros(3)]
    assert [read_known_format(source) for source in sources] == [None] * len(sources)
