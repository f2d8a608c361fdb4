"""CPU time and peak memory of every part, at three sizes, beside its peer. Run: python -m benchmarks.speed --help

Set OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1. Each line is measured in a process of its own, on a fresh log.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from benchmarks import d3rlpy_peer
from benchmarks.speed_cases import CASES, ON_STORED_TASKS, Case, Log, Times, on_stored_task
from benchmarks.speed_logs import write_log
from benchmarks.task_folder import find_tasks

SIZES = {"small": 1, "medium": 10, "large": 100}
SCRIPTS = {"libraries": "loaders.py", "solver": "solver_speed.py"}
"""Benchmarks that set their own sizes: readers and collectors, and the solver beside CVXPY."""
COLUMNS = "part", "case", "rows", "seconds", "over the size before", "peak GiB", "peer", "its seconds", "ours over its"


def apart(job: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        return pool.submit(job, *arguments).result()


def with_peak(measure: Callable[..., Times], *arguments: Any) -> tuple[float, float | None, float]:
    """The peak in GiB is that of the whole process, or of one that it ran: the libraries and the log count too."""
    own, peer = measure(*arguments)
    peak = max(resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return own, peer() if callable(peer) else peer, peak / 2 ** (30 if sys.platform == "darwin" else 20)


def best_of(repeats: int, measure: Callable[..., Times], *arguments: Any) -> tuple[float, float | None, float]:
    """The least of each figure. Other work on the machine only ever adds time."""
    owns, peers, peaks = zip(*(apart(with_peak, measure, *arguments) for _ in range(repeats)), strict=True)
    return min(owns), None if None in peers else min(peers), min(peaks)


def print_row(*cells: str | float | None) -> None:
    texts = ("" if cell is None else cell if isinstance(cell, str) else f"{cell:.3g}" for cell in cells)
    print("|", " | ".join(texts), "|", flush=True)


def run(case: Case, sizes: list[str], repeats: int) -> None:
    before = None
    for rows in (case.small_rows * SIZES[size] for size in sizes):
        with tempfile.TemporaryDirectory() as scratch:
            log = Log(Path(scratch, "log"), rows, case.states)
            apart(write_log, log.folder, rows, case.states, case.suffix)
            own, peer, peak = best_of(repeats, case.measure, log)
        print_row(
            case.part, case.name, f"{rows:,}", own, before and own / before, peak, case.peer, peer, peer and own / peer
        )
        before = own


def run_stored(folder: Path, repeats: int) -> None:
    for name, estimator in ON_STORED_TASKS.items():
        own, peer, peak = best_of(repeats, on_stored_task, estimator, folder)
        print_row(folder.name, name, None, own, None, peak, d3rlpy_peer.NAME, peer, peer and own / peer)


def main() -> None:
    parts = [*dict.fromkeys(case.part for case in CASES), *SCRIPTS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", action="append", choices=parts, help="may repeat; by default all")
    parser.add_argument("--case", default="", help="only the cases with this text in their name")
    parser.add_argument("--size", action="append", choices=SIZES, help="may repeat; each has ten times the rows")
    parser.add_argument("--repeats", type=int, default=1, help="report the least of this many runs")
    parser.add_argument("--tasks", type=Path, metavar="FOLDER", help="time these stored tasks in place of the parts")
    options = parser.parse_args()
    print_row(*COLUMNS)
    print_row(*["---"] * len(COLUMNS))
    for folder in find_tasks(options.tasks) if options.tasks else []:
        run_stored(folder, options.repeats)
    for part in options.part or ([] if options.tasks else parts):
        if part in SCRIPTS:
            subprocess.run([sys.executable, Path(__file__).with_name(SCRIPTS[part])], check=False)
        for case in (case for case in CASES if case.part == part and options.case in case.name):
            run(case, options.size or list(SIZES), options.repeats)


if __name__ == "__main__":
    main()
