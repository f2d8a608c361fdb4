"""Exporting, shuffling and splitting a table change nothing."""

import random
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st

import offeval as oe
from offeval.data import Episode, Episodes

OBSERVATIONS = [
    spaces.Discrete(4, start=-1),
    spaces.Box(-1, 1, (12,)),
    spaces.Box(0, 255, (2, 2), np.uint8),
    spaces.MultiDiscrete([2, 3]),
    oe.Labels(["=SUM(A1)", 'a "b", c', "-", "'+x", "naïve", "none"]),
    spaces.Tuple([spaces.Discrete(2), spaces.Box(0, 1, (2,), np.float64)]),
    spaces.Dict([("z", oe.Labels(["on", "off"])), ("a", spaces.Dict({"b": spaces.Box(0, 1, (2,))}))]),
]
ACTIONS = [
    spaces.Discrete(3, start=1),
    oe.Labels(["none", "low", "high"]),
    oe.Labels([5, 0, 2]),
    spaces.Box(-2, 2, (1,)),
    spaces.MultiBinary(2),
]
quickly = settings(max_examples=25, deadline=None, derandomize=True)


@st.composite
def logs(draw):
    seen, taken = draw(st.sampled_from(OBSERVATIONS)), draw(st.sampled_from(ACTIONS))
    rng = np.random.default_rng(seed := draw(st.integers(0, 999)))
    seen.seed(seed), taken.seed(seed)
    shapes = draw(st.lists(st.tuples(st.integers(1, 4), *[st.booleans()] * 3), min_size=1, max_size=4))
    episodes = Episodes.from_list(
        [
            Episode(
                observations=[seen.sample() for _ in range(steps + has_final)],
                actions=[taken.sample() for _ in range(steps)],
                rewards=rng.normal(size=steps),
                terminated=terminated,
                action_probs=rng.uniform(0.1, 1, steps),
                is_from_start=number == 0 or is_from_start,
            )
            for number, (steps, has_final, terminated, is_from_start) in enumerate(shapes)
        ],
        observation_space=seen,
        action_space=taken,
    )
    data = oe.Dataset.from_episodes(episodes)
    if not data.action_schema.is_finite or draw(st.booleans()):
        return data
    masks = rng.random((len(data.logged), data.action_schema.size)) < 0.5
    masks[np.arange(len(masks)), data.action_schema.indices(data.logged.actions)] = True
    return oe.Dataset.from_episodes(replace(episodes, action_masks=masks))


def spaces_of(data):
    return {"observation_space": data.observation_space, "action_space": data.action_space}


def assert_same(first, second):
    assert spaces_of(first) == spaces_of(second)
    for part in ("logged", "starts", "episodes"):
        np.testing.assert_equal(vars(getattr(first, part)), vars(getattr(second, part)))


@quickly
@given(logs(), st.sampled_from([".csv", ".tsv.gz", ".jsonl", ".parquet"]))
def test_round_trips(data, suffix):
    with tempfile.TemporaryDirectory() as folder:
        columns = data.to_table(path := Path(folder, "log" + suffix))
        assert_same(oe.load(path, **({} if suffix == ".parquet" else spaces_of(data))), data)
    assert_same(oe.Dataset.from_table(columns, **spaces_of(data)), data)


@quickly
@given(logs(), st.sampled_from([".csv", ".jsonl"]), st.integers(1, 3), st.integers(0, 99))
def test_shuffling_and_splitting_change_nothing(data, suffix, parts, seed):
    with tempfile.TemporaryDirectory() as folder:
        data.to_table(path := Path(folder, "log" + suffix))
        # Without their space, actions in several columns are quantities, which take no masks.
        options = {"action_space": data.action_space} if data.action_schema.width > 1 else {}
        whole, lines = oe.load(path, **options), path.read_text().splitlines()
        path.unlink()
        header = [lines.pop(0)] if suffix == ".csv" else []
        random.Random(seed).shuffle(lines)
        for part in range(parts):
            Path(folder, f"part-{part}{suffix}").write_text("\n".join(header + lines[part::parts]))
        assert_same(oe.load(folder, **options), whole)


@pytest.fixture
def formulas():
    table = {"action": ["=1+1", "@cmd", "-x"], "reward": [-1, 2, 3], "=pi": [0.5, 0.5, 0.5], "obs_pi": [1, 2, 3]}
    return oe.Dataset.from_table(table, one_step=True, keep=["*pi"])


def test_formulas_stay_text_and_come_back(formulas, tmp_path):
    formulas.to_table(path := tmp_path / "log.csv")
    cells = path.read_text().replace("\n", ",").split(",")
    assert [cell for cell in cells if cell.lstrip('"').startswith(("=", "@", "-"))] == ["-1.0"]
    again = oe.load(path, keep=["=pi", "kept_obs_pi"])
    assert_same(again, formulas)
    assert again.origin.kept["kept_obs_pi"].tolist() == [1, 2, 3]


def test_nothing_is_overwritten_unasked(formulas, tmp_path):
    (path := tmp_path / "log.csv").write_text("mine")
    with pytest.raises(oe.OffevalError, match="overwrite=True"):
        formulas.to_table(path)
    assert path.read_text() == "mine"
    formulas.to_table(path, overwrite=True)
    assert len(oe.load(path)) == 3
    assert list(tmp_path.iterdir()) == [path]


def test_starts_that_stand_apart_are_not_lost_in_silence():
    data = oe.Dataset.from_table({"obs": [0], "action": [0], "reward": [1]}, one_step=True, initial_observations=[1])
    with pytest.raises(oe.OffevalError, match="start states"):
        data.to_table()


def test_loose_tuples_never_pass_for_episodes(tmp_path):
    tuples = {"observations": [0, 2, 1], "actions": [0, 1, 0], "rewards": [1, 2, 3], "next_observations": [1, 0, 1]}
    data = oe.Dataset.from_transitions(**tuples, terminated=[0, 0, 0], initial_observations=[0])
    with pytest.raises(oe.OffevalError, match="loose tuples"):
        data.to_table(tmp_path / "log.csv")
    assert not list(tmp_path.iterdir())
    with pytest.raises(oe.DataError, match=r"row 0.*from_transitions"):
        oe.Dataset.from_table(tuples | {"terminated": [0, 0, 0]})
