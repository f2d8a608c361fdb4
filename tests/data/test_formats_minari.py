"""Datasets that Minari itself writes, and exports that Minari itself reads."""

import json
from dataclasses import replace

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st

import offeval as oe
from offeval.data import Episode, ExportWarning, to_minari
from offeval.errors import SettingError
from offeval.spaces import as_batch
from tests.data.known_episodes import (
    as_dataset,
    as_rows,
    assert_holds,
    assert_same,
    make_episodes,
    minari_dataset,
)

minari = pytest.importorskip("minari")
pytestmark = pytest.mark.filterwarnings("ignore:.* is set to None", "ignore:env_spec is None")
each_storage = pytest.mark.parametrize("storage", ["hdf5", "arrow", "parquet"])
EPISODES = make_episodes()


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    monkeypatch.setattr(gymnasium, "make", lambda *args, **options: pytest.fail("an env was built"))
    return tmp_path


@each_storage
def test_by_object_id_or_folder(root, storage):
    dataset = minari_dataset(EPISODES, storage)
    for source in (dataset, "tests/log-v0", root / "tests/log-v0", root / "tests/log-v0/data", list(dataset)):
        assert_holds(data := oe.load(source), EPISODES)
        np.testing.assert_allclose(data.logged.action_probs, as_rows(EPISODES).action_probs)
    assert_same(oe.load(dataset), as_dataset(EPISODES))
    assert_holds(oe.load(dataset.filter_episodes(lambda episode: episode.id % 2 == 1)), EPISODES[1::2])


def test_no_env_is_built_where_the_spaces_are_missing(root):
    minari_dataset(EPISODES, "hdf5")
    metadata = json.loads((path := root / "tests/log-v0/data/metadata.json").read_text())
    del metadata["observation_space"], metadata["action_space"]
    path.write_text(json.dumps(metadata | {"env_spec": '{"id": "Bait-v0", "entry_point": "bait:Env"}'}))
    assert_holds(oe.load("tests/log-v0"), EPISODES)


def test_an_absent_id_is_not_downloaded():
    with pytest.raises(oe.DataError, match="minari download D4RL/door/human-v2"):
        oe.load("D4RL/door/human-v2")


@each_storage
def test_jpeg_images_and_text(storage):
    space = spaces.Dict(mission=spaces.Text(9), image=spaces.Box(0, 255, (32, 40, 3), np.uint8))
    images = np.random.default_rng(0).integers(255, size=(3, 32, 40, 3), dtype=np.uint8)
    episode = Episode({"mission": ["go", "go", "stop"], "image": images}, np.array([0, 1]), [0.0, 1], False, [1, 1])
    data = oe.load(dataset := minari_dataset([episode], storage, space))
    np.testing.assert_array_equal(data.next_observations["image"], dataset[0].observations["image"][1:])
    assert data.next_observations["mission"].tolist() == ["go", "stop"]


@each_storage
@pytest.mark.parametrize("damage", ["episodes cut short", "metadata cut short", "episode missing"])
def test_damage_is_named(root, storage, damage):
    minari_dataset(EPISODES[:3], storage)
    metadata = root / "tests/log-v0/data/metadata.json"
    if damage == "episode missing":
        metadata.write_text(json.dumps(json.loads(metadata.read_text()) | {"total_episodes": 4}))
    else:
        path = metadata if damage == "metadata cut short" else next(root.rglob(f"*.{storage}"))
        path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(oe.DataError, match="tests/log-v0: it "):
        oe.load("tests/log-v0")


SPACES = [
    spaces.Discrete(4, start=-1),
    spaces.Box(-1, 1, (2, 3)),
    spaces.Box(0, 255, (32, 32), np.uint8),
    spaces.MultiDiscrete([2, 3]),
    spaces.MultiBinary(2),
    oe.Labels(["none", "low", "high"]),
    spaces.Tuple([spaces.Box(0, 1, (2,)), spaces.Box(0, 1, (5,))]),
    spaces.Dict(z=oe.Labels([0, 2, 3]), a=spaces.Tuple([spaces.Discrete(2), spaces.Box(0, 1, (1,))])),
]


@each_storage
@settings(derandomize=True, deadline=None, max_examples=12)
@given(st.sampled_from(SPACES), st.sampled_from(SPACES), st.lists(st.integers(1, 5), min_size=1, max_size=3))
def test_an_export_loads_as_it_was(tmp_path_factory, storage, observation_space, action_space, lengths):
    def samples(space, count):
        return as_batch([space.sample() for _ in range(count)], space)

    observation_space.seed(0), action_space.seed(1)
    episodes = [
        replace(episode, observations=samples(observation_space, n + 1), actions=samples(action_space, n))
        for n, episode in zip(lengths, make_episodes(lengths), strict=True)
    ]
    data, root = as_dataset(episodes, observation_space, action_space), tmp_path_factory.mktemp("store")
    assert [len(episode) for episode in to_minari(data, "log-v0", root=root, data_format=storage)] == lengths
    assert_same(oe.load(root / "log-v0"), data)


@each_storage
@pytest.mark.filterwarnings("error")
def test_minari_finds_an_export_with_its_masks(storage):
    masked = [replace(episode, action_masks=np.arange(3) <= episode.actions[:, None]) for episode in EPISODES]
    to_minari(data := as_dataset(masked), "tests/log-v0", data_format=storage)
    np.testing.assert_array_equal(minari.load_dataset("tests/log-v0")[10].observations, EPISODES[10].observations)
    assert_same(oe.load("tests/log-v0"), data)
    with pytest.raises(SettingError, match="exists already"):
        to_minari(data, "tests/log-v0")


def test_an_export_names_what_it_leaves_out():
    episodes = [replace(episode, observations=episode.observations[:-1]) for episode in EPISODES]
    data = as_dataset([replace(episodes[0], is_from_start=False), *episodes[1:]])
    with pytest.warns(ExportWarning, match="start states.*last step of 2 episodes"):
        exported = to_minari(data, "log-v0")
    np.testing.assert_array_equal(oe.load(exported).next_observations, data.next_observations)
