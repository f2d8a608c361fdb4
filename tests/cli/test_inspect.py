import json

import pytest
import typer
from typer.testing import CliRunner

from offeval.cli.inspect import inspect
from offeval.errors import SettingError
from offeval.text import printable


@pytest.fixture
def run(tmp_path):
    app = typer.Typer()
    app.command()(inspect)

    def run(text, *arguments):
        (path := tmp_path / "log.csv").write_text(text)
        return CliRunner().invoke(app, [str(path), *arguments], catch_exceptions=False, env={"COLUMNS": "500"}).output

    return run


def test_options_reach_the_reader(run):
    text = "who;age;lab_1;ward;dose;gain;done\na;30;1,500;1;low;;0\na;31;2,500;2;none;1,250;0\na;31;2,500;2;;2;1\n"
    columns = ["--column", "episode=who", "--column", "obs=age,lab_*", "--column", "obs=ward"]
    columns += ["--column", "action=dose", "--column", "reward=gain", "--categorical", "ward"]
    options = ["--actions", "none,low,high", "--rewards-on-arrival", "--time-limit", "2", "--decimal", ","]
    summary = json.loads(run(text, *columns, *options, "--json"))
    assert (summary["episodes"]["cut"], summary["episodes"]["returns"]["mean"]) == (1, 3.25)
    assert [taken["action"] for taken in summary["actions"]["counts"]] == ["none", "low", "high"]
    assert "'ward': Discrete(2, start=1)" in summary["observation_space"]


def test_every_unusable_row_can_be_listed(run):
    text = "episode,obs,action,reward\n" + "".join(f"{number // 2},0,0,1\n" for number in range(60))
    assert "30: the episode was cut here" in run(text)
    assert "row 41 and 10 more" in run(text)
    assert "row 61" in run(text, "--all")


def test_labels_are_neither_markup_nor_terminal_codes(run):
    output = run("action,reward\n[/bold]x,1\na\x1b[2J,1\n", "--one-step")
    assert "[/bold]x: 1 steps" in output
    assert r"a\x1b[2J: 1 steps" in output
    assert "\x1b" not in output


def test_a_column_needs_its_role(run):
    with pytest.raises(SettingError, match="ROLE=NAMES"):
        run("", "--column", "click")


def test_printable_keeps_ordinary_text():
    assert printable("naïve γ\n\u202e") == r"naïve γ\n\u202e"
