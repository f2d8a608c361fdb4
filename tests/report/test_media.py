"""The same result in the page, the plots, the terminal, a notebook, JSON and tables."""

import csv
import html
import json
from dataclasses import replace

import numpy as np
import pytest
from matplotlib.figure import Figure

from offeval import report
from offeval.errors import SettingError
from offeval.inference import Scores
from offeval.report import charts
from offeval.report.page import page
from offeval.text import printable

PLOTS = [getattr(report, name) for name in report.__all__ if name.startswith("plot_")]


def with_scores(comparison, name, scores):
    return replace(comparison, estimates={**comparison, name: replace(comparison[name], scores=scores)})


@pytest.mark.parametrize("render", [page, lambda comparison: comparison._repr_html_()], ids=["page", "notebook"])
def test_names_stay_text_in_html(awkward, render):
    text = render(awkward)
    assert not any(part in text for part in ("<script", "<img", "<i>first", "\x1b", "\x07"))
    assert all(printable(name) in html.unescape(text) for name in [*awkward, *awkward.others])


def test_names_stay_text_in_a_terminal(awkward):
    text = repr(awkward)
    assert not {"\x1b", "\x07"} & set(text)
    assert all(part in text for part in ("[bold]b[/]", r"\x1b[31mred", "[red]@second"))


@pytest.mark.parametrize("plot", PLOTS)
def test_names_stay_text_in_plots(awkward, plot):
    ax = Figure().subplots()
    assert plot(awkward, ax) is ax
    ax.figure.draw_without_rendering()  # as mathematics, one of the names would raise
    assert any(r"$\nosuchcommand$" in label.get_text() for label in ax.get_yticklabels())


def test_the_plot_draws_the_values_and_intervals(compare):
    comparison = compare({"a": [1, 0, 0], "b": [0, 1, 0]})
    reference, *lines = report.plot_values(comparison, Figure().subplots()).lines
    estimates = comparison["b"], comparison["a"], comparison.logging_policy
    assert [tuple(line.get_xdata()) for line in lines] == [x for e in estimates for x in (e.interval, (e.value,))]
    assert reference.get_xdata()[0] == comparison.logging_policy.value


def test_weights_and_support_are_the_known_ones(compare):
    comparison = compare({"all": [0, 1, 0], "same": [0.5, 0.5, 0], "half": [0, 0.5, 0.5]})
    weights = {row.name: row.shares for row in charts.weights(comparison).rows}
    assert weights["same"] == (0, 0, 1, 0, 0)
    assert weights["all"][0] == 0.5
    notes = {row.name: row.note for row in charts.support(comparison).rows}
    assert (notes["all"], notes["half"]) == ("stays within the log", "50.0% outside, through action 2")


def test_a_wild_untrusted_answer_does_not_crush_the_chart(compare):
    comparison = compare({"sound": [0, 1, 0], "wild": [0, 0, 1]})
    wild = with_scores(comparison, "wild", replace(comparison["wild"].scores, value=1e30, doubt=(0, np.inf)))
    assert charts.values(wild).limits[1] < 2
    assert "1e+30" in page(wild)
    assert json.loads(wild.to_json())["policies"][1]["interval"][1] is None


def test_answers_with_no_spread_still_make_a_chart(compare):
    comparison, nothing = compare({"a": [0, 1, 0]}), Scores(0.0, np.zeros(0))
    flat = with_scores(comparison, "a", nothing)
    flat = replace(flat, logging_policy=replace(flat.logging_policy, scores=nothing))
    assert charts.values(flat).place(0) == 0.5
    assert "0.00 to 0.00" in page(flat)


def test_json_holds_the_figures(awkward):
    described = json.loads(awkward.to_json())
    assert [policy["name"] for policy in described["policies"]] == awkward.ranking
    for policy in described["policies"]:
        estimate, gain = awkward[policy["name"]], awkward.difference(policy["name"])
        assert (policy["value"], tuple(policy["interval"])) == (estimate.value, estimate.interval)
        assert (policy["trusted"], policy["difference"]["verdict"]) == (estimate.trusted, gain.verdict)
    alone = json.loads(awkward["=1+1"].to_json())
    assert (alone["value"], alone["run"]["gamma"], alone["run"]["log"]["steps"]) == (awkward["=1+1"].value, 0.9, 400)


def test_a_frame_keeps_names_as_they_are(awkward):
    pytest.importorskip("pandas")
    frame = awkward.to_frame()
    assert frame["policy"].tolist() == [*awkward.ranking * 2, "logging policy"]
    assert frame["value"][:6].tolist() == [awkward[name].value for name in awkward.ranking]
    assert awkward["=1+1"].to_frame()["trusted"].tolist() == [False]


def test_a_csv_file_holds_no_formula_and_keeps_negative_numbers(awkward, tmp_path):
    awkward.to_csv(path := tmp_path / "table.csv")
    rows = list(csv.DictReader(path.read_text("utf-8").splitlines()))
    assert "'=1+1" in [row["policy"] for row in rows]
    assert "\x1b" not in path.read_text("utf-8")
    assert [float(row["difference"]) for row in rows[:6]] == [awkward.difference(n).value for n in awkward.ranking]


def test_an_untrusted_estimate_prints_why(awkward):
    assert "outside the log" in str(awkward["=1+1"])
    assert "\n" not in str(awkward[awkward.winner])


@pytest.mark.parametrize("method", ["report", "save", "to_csv"])
def test_only_an_earlier_output_of_the_same_kind_is_replaced_unasked(awkward, tmp_path, method):
    write, path = getattr(awkward, method), tmp_path / "log.csv"
    path.write_text("the only copy")
    with pytest.raises(SettingError, match="overwrite=True"):
        write(path)
    assert path.read_text() == "the only copy"
    write(path, overwrite=True)
    first = path.read_bytes()
    write(path)
    assert path.read_bytes() == first
