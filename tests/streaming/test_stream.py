"""A streamed log gives the answer of the same log in memory."""

import json
from functools import cache

import numpy as np
import pytest
from typer.testing import CliRunner

import offeval as oe
from offeval.cli.app import app
from offeval.errors import SettingError
from offeval.estimators import BestDICE
from offeval.streaming import Shard
from tests.streaming.logs import ENV, POLICIES, figures, tabular_columns, write_parts

SMALL = {"shard_rows": 400, "sample_rows": 100}
READ_ONCE = cache(Shard.read)
TABLE = oe.MinimaxQ(oe.Tabular())
LINEAR = oe.Linear(lambda s, a: np.column_stack([np.ones(len(s)), np.sin(s), a, s * (a == 1)]))


@pytest.fixture(autouse=True)
def reading_each_shard_once(monkeypatch):
    """Opening the files takes far longer than the work on shards as small as these."""
    monkeypatch.setattr(Shard, "read", READ_ONCE)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_parts(tmp_path_factory.mktemp("log"), tabular_columns())


@pytest.fixture(scope="module")
def logs(folder):
    return oe.stream(folder, **SMALL), oe.load(folder)


def assert_same_answer(streamed, loaded, policy=POLICIES["target"], estimator=TABLE, **options):
    own, other = (oe.evaluate(log, policy, gamma=0.9, estimator=estimator, **options) for log in (streamed, loaded))
    assert [own.value, *own.interval] == pytest.approx([other.value, *other.interval], rel=1e-8)


@pytest.mark.parametrize(
    ("estimator", "question"),
    [
        (None, {"gamma": 0.9}),
        (None, {"gamma": 1}),
        (TABLE, {"gamma": 1, "horizon": 4}),
        (oe.MinimaxQ(oe.Tabular(), bare=True), {"gamma": 0.9}),
        (oe.MinimaxW(LINEAR, prior=0.5), {"gamma": 0.9}),
        (BestDICE(oe.Tabular()), {"gamma": 0.9}),
        (oe.DoublyRobust(oe.MinimaxQ(LINEAR), oe.MinimaxW(oe.Tabular())), {"gamma": 0.9}),
    ],
)
def test_every_row_counts_although_the_sample_is_small(logs, estimator, question):
    assert len(logs[0].shards) > 4
    assert len(logs[0].sample) < len(logs[1]) / 20
    own, other = (oe.evaluate(log, POLICIES["target"], estimator=estimator, **question) for log in logs)
    for estimate in (own, other):  # its unit is the spread of a sample of the actions
        assert estimate.diagnostics.pop("imbalance") < 0.3
    assert figures(own) == pytest.approx(figures(other), rel=1e-6, abs=1e-7)
    assert own.scores.influence == pytest.approx(other.scores.influence, abs=1e-7)


def test_comparison_and_summary_agree_and_can_be_saved(logs, tmp_path):
    own, other = (oe.compare(log, POLICIES, gamma=0.9, estimator=TABLE) for log in logs)
    assert figures(own.logging_policy) == pytest.approx(figures(other.logging_policy))
    assert own.difference("target").interval == pytest.approx(other.difference("target").interval)
    assert (own.run.log.transitions, own.run.log.episodes) == (other.run.log.transitions, other.run.log.episodes)
    own.save(tmp_path / "result.offeval")
    assert oe.load_result(tmp_path / "result.offeval")["target"].value == own["target"].value


def test_shuffled_rows_with_text_ids_are_joined_into_episodes(tmp_path):
    columns = tabular_columns(100)
    columns["episode"] = np.array([f"user {number}" for number in columns["episode"]], object)
    folder = write_parts(tmp_path, columns, order=np.random.default_rng(0).permutation(len(columns["reward"])))
    streamed = oe.stream(folder, **SMALL)
    assert len(streamed.episodes) == 100
    assert_same_answer(streamed, oe.load(folder))


@pytest.mark.parametrize("days", [(0, 1), (0, "2024-01-01")])
def test_one_large_file_and_partitioned_folders_are_cut_into_shards(tmp_path, days):
    columns = tabular_columns(100)
    loaded = oe.Dataset.from_table(columns)
    assert_same_answer(oe.stream(write_parts(tmp_path / "it's one", columns, 1) / "part-0.parquet", **SMALL), loaded)
    (tmp_path / "days").mkdir()
    for day in range(2):  # the id is day and number together
        part = {name: cells[columns["episode"] // 50 == day] for name, cells in columns.items()}
        write_parts(tmp_path / "days" / f"day={days[day]}", part | {"episode": part["episode"] % 50}, 2)
    assert_same_answer(oe.stream(tmp_path / "days", columns={"episode": ["day", "episode"]}, **SMALL), loaded)


def test_labels_that_only_some_shards_show_get_one_code(tmp_path):
    columns = tabular_columns(100)
    names = np.array(["high", "low", "none"], object)[columns["action"]]
    columns["action"] = np.where((columns["episode"] < 70) & (names == "high"), "low", names)
    folder = write_parts(tmp_path, columns)
    streamed, loaded = oe.stream(folder, **SMALL), oe.load(folder)
    assert streamed.sample.action_space == loaded.action_space
    assert_same_answer(streamed, loaded)


def test_an_action_that_the_log_lacks_widens_every_shard(logs):
    eager = oe.Policy.from_probs(lambda seen: np.full((len(seen), 4), 0.25))
    own, other = (oe.evaluate(log, eager, gamma=0.9, estimator=TABLE) for log in logs)
    assert own.outside_by_action == pytest.approx(other.outside_by_action)
    assert own.outside_by_action["3"] > 0.5


def test_missing_final_observations_are_weighed_as_in_the_whole_log(tmp_path):
    columns = tabular_columns()
    del columns["next_obs"]
    folder = write_parts(tmp_path, columns)
    streamed, loaded = oe.stream(folder, **SMALL), oe.load(folder)
    assert len(streamed) == len(loaded) < len(columns["reward"])
    assert streamed.summary.unusable == oe.data.summary.summarize(loaded).unusable
    assert_same_answer(streamed, loaded)


def test_one_step_logs_and_given_starts(tmp_path):
    columns = tabular_columns(100)
    bandit = write_parts(tmp_path / "bandit", {name: columns[name] for name in ("obs", "action", "reward")})
    assert_same_answer(oe.stream(bandit, one_step=True, **SMALL), oe.load(bandit, one_step=True))
    folder, starts = write_parts(tmp_path / "log", columns), {"initial_observations": [0, 0, 5]}
    assert_same_answer(oe.stream(folder, **starts, **SMALL), oe.load(folder, **starts))


def test_kernel_features_from_the_same_rows_give_the_same_answer(tmp_path):
    columns = tabular_columns()
    for name in ("obs", "next_obs"):
        columns[name] = np.sqrt(columns[name])
    folder, uniform = write_parts(tmp_path, columns), POLICIES["uniform"]
    sizes = {}, {"shard_rows": 1000}, {"shard_rows": 1000, "sample_rows": 1000}
    loaded, whole, sharded, sampled = (
        oe.evaluate(log, uniform, gamma=0.9, estimator=oe.MinimaxW(oe.Kernel()))
        for log in (oe.load(folder), *(oe.stream(folder, **size) for size in sizes))
    )
    assert whole.interval == pytest.approx(loaded.interval, rel=1e-9)
    # Other blocks round differently in single precision.
    assert sharded.interval == pytest.approx(loaded.interval, abs=0.01 * loaded.scores.standard_error)
    assert sampled.value == pytest.approx(loaded.value, abs=0.2 * loaded.scores.standard_error)


def test_default_learns_its_model_from_the_sample(tmp_path):
    rng, shape = np.random.default_rng(0), (300, 10)
    actions, states = rng.integers(2, size=shape), np.zeros((300, 11))
    states[:, 0] = rng.normal(size=300)
    for step in range(10):
        states[:, step + 1] = 0.5 * states[:, step] + actions[:, step] + 0.1 * rng.normal(size=300)
    columns = {"episode": np.indices(shape)[0], "obs": states[:, :-1], "next_obs": states[:, 1:], "action": actions}
    columns = {name: cells.ravel() for name, cells in (columns | {"reward": states[:, :-1]}).items()}
    log = oe.stream(write_parts(tmp_path, columns), shard_rows=1000, sample_rows=1500)
    estimate = oe.evaluate(log, oe.Policy.from_function(lambda s: np.ones(len(s), int)), gamma=0.5, effort="quick")
    assert "model_value" in estimate.diagnostics
    assert estimate.value == pytest.approx(4 + (states[:, 0].mean() - 2) / 0.75, abs=0.05)


def test_minari_dataset(logs, tmp_path):
    pytest.importorskip("minari")
    data = logs[1].subset(np.arange(40))
    oe.data.to_minari(data, "log-v0", root=tmp_path)
    streamed = oe.stream(tmp_path / "log-v0", shard_rows=150)
    assert len(streamed.shards) > 1
    assert_same_answer(streamed, data)


def test_command_line(folder, logs, tmp_path):
    np.savetxt(tmp_path / "target.csv", ENV.target_policy, delimiter=",")
    arguments = ["evaluate", str(folder), "--gamma", "0.9", "--policy", str(tmp_path / "target.csv"), "--json"]
    [answer] = json.loads(CliRunner().invoke(app, [*arguments, "--stream"]).stdout)["policies"]
    assert answer["value"] == pytest.approx(oe.evaluate(logs[1], POLICIES["target"], gamma=0.9).value)
    assert any("streamed" in finding["message"] for finding in answer["findings"])


def test_what_needs_all_rows_at_once_refuses(logs):
    for estimator in (oe.ImportanceSampling(), oe.DoublyRobust(oe.FQE(oe.Tabular()), TABLE)):
        with pytest.raises(SettingError, match="whole log in memory"):
            oe.evaluate(logs[0], POLICIES["target"], gamma=0.9, estimator=estimator)
    with pytest.raises(SettingError, match="take a stream"):
        oe.improve(logs[0], POLICIES["target"], gamma=0.9)


def test_a_faulty_cell_is_named_by_its_part_and_row(tmp_path):
    columns = tabular_columns(100)
    columns["reward"] = columns["reward"].copy()
    columns["reward"][len(np.array_split(columns["reward"], 4)[0]) + 7] = np.nan
    with pytest.raises(oe.DataError, match=r"part-1\.parquet row 7, column reward"):
        oe.stream(write_parts(tmp_path, columns), **SMALL)


def test_what_no_shard_can_settle_is_refused(tmp_path):
    columns = tabular_columns(100)
    done = {"done": columns.pop("terminated") | columns.pop("truncated")}
    folder = write_parts(tmp_path / "done", columns | done)
    with pytest.raises(oe.DataError, match="time_limit"):
        oe.stream(folder, **SMALL)
    assert_same_answer(oe.stream(folder, time_limit=15, **SMALL), oe.load(folder, time_limit=15))
    del columns["episode"]
    with pytest.raises(oe.DataError, match="episode column"):
        oe.stream(write_parts(tmp_path / "no ids", columns | done))


def test_files_that_change_under_a_stream_are_noticed(tmp_path, monkeypatch):
    monkeypatch.undo()
    streamed = oe.stream(write_parts(tmp_path, tabular_columns(100)), **SMALL)
    write_parts(tmp_path, tabular_columns(60, seed=1))
    with pytest.raises(oe.DataError, match="changed since"):
        oe.evaluate(streamed, POLICIES["target"], gamma=0.9)


@pytest.mark.parametrize("parts", [1, 2, 15])
def test_shards_hold_the_rows_of_the_log_in_order(tmp_path, parts):
    columns = tabular_columns(100)
    folder = write_parts(tmp_path / "log", columns, parts)
    turned = write_parts(tmp_path / "turned", dict(reversed(columns.items())), parts)
    (turned / "part-0.parquet").replace(folder / "part-0.parquet")
    shards = [shard.read() for shard in oe.stream(folder, shard_rows=300).shards]
    assert len(shards) > 2
    np.testing.assert_array_equal(np.concatenate([shard.rewards for shard in shards]), columns["reward"])
    np.testing.assert_array_equal(np.concatenate([shard.next_observations for shard in shards]), columns["next_obs"])


@pytest.mark.parametrize("name", ["file_index", "file_row_number"])
def test_a_column_cannot_pass_for_the_row_numbers(tmp_path, name):
    columns = tabular_columns(100)
    with pytest.raises(oe.DataError, match=f"'{name}'. Rename"):
        oe.stream(write_parts(tmp_path, columns | {name: columns["step"]}), **SMALL)
