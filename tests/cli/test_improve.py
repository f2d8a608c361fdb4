import json
from pathlib import Path

import pytest

from offeval.cli import main

ROOT = Path(__file__).resolve().parents[2]
PUMPS = [str(ROOT / "datasets" / "maintenance.csv"), "--gamma", "0.95"]
POLICIES = ROOT / "examples" / "policies.py"
START = f"{POLICIES}:run_to_failure"
START_VALUE, BEST_KNOWN_VALUE = 51.99, 140.72  # see datasets/README.md


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        with pytest.raises(SystemExit) as ending:
            main(list(arguments))
        return ending.value.code or 0, *capsys.readouterr()

    return run


def value_of(run, policy):
    code, output, errors = run("evaluate", *PUMPS, "--policy", f"new={policy}", "--estimator", "minimax-q", "--json")
    assert code == 0, errors
    return json.loads(output)["policies"][0]["value"]


def test_the_saved_policy_is_loaded_by_evaluate(run):
    code, output, _ = run("improve", *PUMPS, "--policy", START, "--save", "better.offeval", "--json")
    low, high = json.loads(output)["gain"]["interval"]
    assert code == 0
    assert low < BEST_KNOWN_VALUE - START_VALUE < high
    assert value_of(run, "better.offeval") == pytest.approx(BEST_KNOWN_VALUE, rel=0.03)
    assert value_of(run, f"better.offeval,start={START}") == value_of(run, "better.offeval")


def test_a_kept_policy_asks_for_its_code_again(run):
    best = f"{POLICIES}:service_when_worn"
    code, output, _ = run("improve", *PUMPS, "--policy", best, "--save", "same.offeval")
    assert code == 0
    assert "the starting policy is kept" in output
    code, _, errors = run("evaluate", *PUMPS, "--policy", "same.offeval")
    assert code
    assert ",start=SOURCE" in errors
    assert value_of(run, f"same.offeval,start={best}") == value_of(run, best)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--policy", "uniform", "--save", "better.npy"], "must end in .offeval"),
        (["--policy", "uniform", "--save", "taken.offeval"], "exists already"),
        (["--policy", "uniform", "--held-out", "1"], "between 0 and 1"),
        (["--policy", "uniform,start=uniform"], "start applies only"),
    ],
)
def test_bad_arguments_are_named(run, arguments, message):
    Path("taken.offeval").write_text("notes")
    code, _, errors = run("improve", *PUMPS, *arguments)
    assert code
    assert message in errors
    assert Path("taken.offeval").read_text() == "notes"
