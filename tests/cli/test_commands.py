"""The commands, called in this process."""

import json
import shutil
import sys
from pathlib import Path

import pytest

import offeval as oe
from offeval.cli import estimator_option, main
from offeval.problem import Problem

ROOT = Path(__file__).resolve().parents[2]
POLICIES = """
import numpy as np
import offeval as oe

def _chatty(wear):
    print("thinking")
    return np.full(len(wear), "run")

def _broken(wear):
    return np.concatenate([wear, {}["threshold"]])

service = oe.Policy.from_function(lambda wear: np.where(wear >= 2, "service", "run"))
chatty = oe.Policy.from_function(_chatty)
broken = oe.Policy.from_function(_broken)
unseen = oe.Policy.from_function(lambda wear: np.full(len(wear), "sell"))

import gymnasium

class Broken(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        return 1 / 0

gymnasium.registry["Broken-v0"] = gymnasium.envs.registration.EnvSpec("Broken-v0", Broken)
"""
EVALUATE = "evaluate log.csv --gamma 0.95 --estimator minimax-q:tabular"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    shutil.copy(ROOT / "datasets" / "maintenance.csv", tmp_path / "log.csv")
    (tmp_path / "mine.py").write_text(POLICIES)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def run(command, *more, code=0):
        with pytest.raises(SystemExit) as ending:
            main([*command.split(), *more])
        streams = capsys.readouterr()
        assert ending.value.code == code, streams.err
        return streams

    yield run
    sys.modules.pop("mine", None)


def test_evaluate_ranks_policies_near_their_true_values(run):
    out = run("evaluate log.csv --gamma 0.95 --policy mine:chatty --policy mine:service").out
    rows = [line.split() for line in out.splitlines()[2:5]]
    assert [row[0] for row in rows] == ["service", "chatty", "logging"]
    assert [float(rows[0][1]), float(rows[1][1]), float(rows[2][2])] == pytest.approx([140.72, 51.99, 82.11], abs=5)
    assert "Verdict: 'service' is better" in out


def test_json_is_all_that_reaches_standard_output_and_shows_the_options(run):
    streams = run(f"{EVALUATE} --policy mine:chatty --json --horizon 4 --level 0.8 --seed 3 --effort quick")
    result = json.loads(streams.out)
    assert [result["run"][name] for name in ("horizon", "seed", "effort")] == [4, 3, "quick"]
    assert result["policies"][0]["level"] == 0.8
    assert set(streams.err.split()) == {"thinking"}


def test_estimators_stand_side_by_side(run):
    names = ["minimax-w", "doubly-robust:tabular", "is:per-decision"]
    command = f"{EVALUATE} --policy mine:service --estimator {' --estimator '.join(names)}"
    others = json.loads(run(command, "--json").out)["others"]
    assert list(others) == names
    assert others["minimax-w"]["service"]["value"] == pytest.approx(140.72, abs=5)
    assert all(name in run(command).out for name in names)


def test_every_estimator_name_builds_its_own_estimator():
    problem = Problem(oe.load(ROOT / "datasets" / "maintenance.csv"), 0.9)
    built = estimator_option.named_estimators(estimator_option.NAMES, problem)
    assert built["minimax-w:kernel"].name == "MinimaxW(Kernel)"
    assert built["minimax-q"].name == "MinimaxQ(Tabular)"
    assert built["fqe:neural"].name == "FQE(Neural)"
    assert not built["is:ordinary"].per_decision


def test_a_saved_result_gives_the_same_table_and_report(run, tmp_path):
    first = run(f"{EVALUATE} --policy mine:service --save r --report a.html --csv a.csv")
    (tmp_path / "log.csv").unlink()
    assert run("report r -o b.html --csv b.csv").out == first.out
    for suffix in ("html", "csv"):
        assert (tmp_path / f"a.{suffix}").read_bytes() == (tmp_path / f"b.{suffix}").read_bytes()


@pytest.mark.parametrize(
    ("command", "code", "message"),
    [
        ("evaluate none.csv --gamma 0.9 --policy uniform", 3, "none.csv"),
        ("evaluate log.csv --gamma 2 --policy uniform", 2, "gamma must be"),
        (f"{EVALUATE} --policy uniform --estimator print(1)", 2, "no such estimator. Choose from default"),
        (f"{EVALUATE} --policy mine:absent", 4, "mine has no absent"),
        (f"{EVALUATE} --policy mine:broken", 4, "mine.py, line 10, in _broken"),
        (f"{EVALUATE} --policy \x1b[2Jx:y", 4, r"\x1b[2Jx"),
        # The policy would fail too, so these show that outputs are checked first.
        (f"{EVALUATE} --policy mine:broken --report mine.py", 2, "exists already"),
        (f"{EVALUATE} --policy mine:broken --report none/a.html", 2, "does not exist"),
        (f"{EVALUATE} --policy mine:broken --report . --overwrite", 2, "not a regular file"),
        (f"{EVALUATE} --policy mine:broken --csv ./log.csv --overwrite", 2, "is also the input"),
        (f"{EVALUATE} --policy mine:broken --report a --save a", 2, "is also another output"),
        (f"{EVALUATE} --policy uniform --report {'long' * 100}", 6, "too long"),
        ("report log.csv", 3, "not a saved offeval result"),
        ("collect NoSuchEnv-v0 -o new.csv", 2, "could not be made"),
        ("collect CartPole-v1 -o new.csv --policy columns:p_*", 2, "cannot act in an env"),
        ("collect mine:Broken-v0 -o new.csv", 4, "The env raised ZeroDivisionError"),
        ("collect CartPole-v1 -o new.xlsx", 2, "must end in"),
        ("collect CartPole-v1 -o log.csv", 2, "exists already"),
    ],
)
def test_a_failure_is_one_line_and_touches_no_file(run, tmp_path, command, code, message):
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    streams = run(command, code=code)
    assert (streams.out, streams.err.count("\n")) == ("", 1)
    assert message in streams.err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_fault_of_our_own_and_a_traceback_that_was_asked_for_are_not_hidden(run, monkeypatch):
    monkeypatch.setenv("OFFEVAL_TRACEBACK", "1")
    with pytest.raises(KeyError):
        main(f"{EVALUATE} --policy mine:broken".split())
    monkeypatch.delenv("OFFEVAL_TRACEBACK")
    monkeypatch.setattr(oe.MinimaxQ, "fit", lambda self, target: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        main(f"{EVALUATE} --policy mine:service".split())


def test_overwrite_replaces_a_file(run, tmp_path):
    (tmp_path / "a.html").write_text("old")
    run(f"{EVALUATE} --policy mine:service --report a.html --overwrite")
    assert "<h1>" in (tmp_path / "a.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("policy", "requirement", "code"),
    [("service", "better", 0), ("chatty", "better", 10), ("chatty", "trusted", 0), ("unseen", "trusted", 10)],
)
def test_require_sets_the_exit_code(run, policy, requirement, code):
    assert "Verdict" in run(f"{EVALUATE} --policy mine:{policy} --require {requirement}", code=code).out


def test_collect_writes_a_log_that_loads(run):
    run("collect FrozenLake-v1 --env-arg is_slippery=False --env-arg map_name=8x8 --episodes 7 -o lake.parquet")
    data = oe.load("lake.parquet")
    assert (len(data.episodes), data.observation_space.n) == (7, 64)
    moves = data.next_observations - data.observations
    assert set(moves[data.actions == 2].tolist()) <= {0, 1}  # without slipping, right is right


def test_the_demo_is_right_where_it_claims_to_be(run):
    lines = run("demo").out.splitlines()
    rows = {cells[0]: cells for cells in map(str.split, lines) if cells[3:4] == ["to"] and cells[6] in ("yes", "no")}
    assert {name: cells[6] for name, cells in rows.items()} == {
        "direct": "yes",
        "drift": "yes",
        "retreat": "yes",
        "climb": "no",
    }
    for cells in rows.values():
        assert float(cells[2]) <= float(cells[5]) <= float(cells[4])


@pytest.mark.parametrize("command", ["", "demo", "collect", "evaluate", "report"])
def test_help_has_examples(run, command):
    assert f"offeval {command}" in run(f"{command} --help").out.partition("Example")[2]
