"""What only a real process shows: imports, signals, terminals and pipes."""

import os
import signal
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PROGRAM = [sys.executable, "-m", "offeval"]
EVALUATE = ["evaluate", str(ROOT / "datasets" / "maintenance.csv"), "--gamma", "0.9", "--estimator", "minimax-q"]
STUCK = "import time, offeval\npolicy = offeval.Policy.from_function(lambda observations: time.sleep(120))"
posix = pytest.mark.skipif(os.name != "posix", reason="needs signals and pseudo-terminals")


def imported_by(*arguments):
    code = "import atexit, sys, offeval.cli; atexit.register(lambda: print(*sys.modules)); offeval.cli.main()"
    done = subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    shown, _, modules = done.stdout.rstrip().rpartition("\n")
    return shown, set(modules.split())


@pytest.mark.parametrize(
    ("arguments", "expected", "unwanted"),
    [
        (["--help"], "Commands:", {"numpy"}),
        (["--version"], f"offeval {metadata.version('offeval')}", {"numpy"}),
        (["inspect", EVALUATE[1]], "Transitions", {"offeval.estimators", "scipy.linalg", "scipy.special"}),
        ([*EVALUATE[:4], "--policy", "uniform"], "Verdict:", set()),
        (["demo"], "Verdict:", {"duckdb"}),
    ],
)
def test_a_command_imports_only_what_it_needs(arguments, expected, unwanted):
    shown, imported = imported_by(*arguments)
    assert expected in shown
    assert "typer" in imported
    assert not imported & {"torch", "matplotlib", "jinja2", "h5py", *unwanted}


def test_ctrl_c_during_the_imports_shows_no_traceback(tmp_path):
    (tmp_path / "numpy.py").write_text("raise KeyboardInterrupt")  # python -m looks in the folder first
    done = subprocess.run([*PROGRAM, "demo"], capture_output=True, cwd=tmp_path, timeout=120)
    assert (done.returncode, done.stderr) == (130, b"")


@posix
def test_long_work_shows_a_bar_at_a_terminal_and_stops_cleanly_on_ctrl_c(tmp_path):
    (tmp_path / "stuck.py").write_text(STUCK)
    terminal, theirs = os.openpty()
    command = [*PROGRAM, *EVALUATE, "--policy", "stuck:policy", "--save", "result"]
    options = {"stdout": subprocess.PIPE, "stderr": theirs, "cwd": tmp_path}
    # A background job inherits an ignored Ctrl-C.
    with subprocess.Popen(command, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL), **options) as child:
        os.close(theirs)
        shown = b""
        while b"0/1" not in shown:
            shown += os.read(terminal, 4096)
        child.send_signal(signal.SIGINT)
        assert (child.wait(60), child.stdout.read()) == (130, b"")
    assert b"Traceback" not in os.read(terminal, 65536)
    os.close(terminal)
    assert not (tmp_path / "result").exists()


def test_a_name_outside_the_streams_encoding_is_escaped():
    command, ascii_only = [*PROGRAM, *EVALUATE, "--policy", "né=uniform"], os.environ | {"PYTHONIOENCODING": "ascii"}
    assert rb"n\xe9" in subprocess.run(command, env=ascii_only, capture_output=True, check=True, timeout=120).stdout


@posix
def test_a_closed_pipe_loses_no_file_and_shows_no_traceback(tmp_path):
    reading, writing = os.pipe()
    os.close(reading)
    command = [*PROGRAM, *EVALUATE, "--policy", "uniform", "--save", "result"]
    done = subprocess.run(command, stdout=writing, stderr=subprocess.PIPE, text=True, cwd=tmp_path, timeout=120)
    os.close(writing)
    assert done.stderr == "Wrote result\n"
    assert (tmp_path / "result").exists()
