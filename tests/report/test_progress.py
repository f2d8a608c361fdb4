import io
import sys
import time

import pytest

from offeval.evaluation import progress


class Terminal(io.StringIO):
    def isatty(self):
        return True


class Notebook(io.StringIO):
    __module__ = "ipykernel.iostream"


@pytest.mark.parametrize(
    ("stream", "setting", "is_shown"),
    [(Terminal, True, True), (Notebook, True, True), (Terminal, False, False), (io.StringIO, True, False)],
)
def test_a_bar_is_for_people_who_want_it(monkeypatch, stream, setting, is_shown):
    monkeypatch.setattr(progress, "PATIENCE", 0.001)
    monkeypatch.setattr(sys, "stderr", shown := stream())
    with progress.showing_progress(setting, "Working") as advance:
        advance(1, 2)
        deadline = time.monotonic() + (30 if is_shown else 0.05)
        while "1/2" not in shown.getvalue() and time.monotonic() < deadline:
            time.sleep(0.01)
    assert ("Working [############------------] 1/2" in shown.getvalue()) == is_shown
    assert shown.getvalue().endswith(" \r") == is_shown


def test_short_work_shows_nothing(monkeypatch):
    monkeypatch.setattr(progress, "PATIENCE", 60)
    monkeypatch.setattr(sys, "stderr", shown := Terminal())
    with progress.showing_progress(True, "Working") as advance:
        advance(1, 2)
    assert shown.getvalue() == ""


def test_a_function_hears_of_every_estimate(compare):
    heard = []
    compare({"a": [1, 0, 0], "b": [0, 1, 0]}, progress=lambda *steps: heard.append(steps))
    assert heard == [(0, 2), (1, 2), (2, 2)]
