"""A progress bar that shows itself only once work turns out to be long, and only to a person."""

import shutil
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeAlias

Progress: TypeAlias = Callable[[int, int], None]

PATIENCE = 1.5
REDRAW = 0.5
"""Both in seconds."""
BAR_WIDTH = 24


@contextmanager
def showing_progress(progress: Progress | bool | None, task: str) -> Iterator[Progress]:
    """Gives a function to call with the steps done and their total: the user's own, a bar's, or one that is silent."""
    is_notebook = type(sys.stderr).__module__.startswith("ipykernel")
    if callable(progress):
        yield progress
    elif progress and sys.stderr and (is_notebook or sys.stderr.isatty()):
        bar = _Bar(task)
        bar.start()
        try:
            yield bar.update
        finally:
            bar.finished.set()
            bar.join()
    else:
        yield lambda done, total: None


class _Bar(threading.Thread):
    """Redraws by carriage return alone, which a notebook understands as well as a terminal."""

    def __init__(self, task: str) -> None:
        super().__init__(daemon=True)
        self.task, self.steps, self.finished = task, (0, 0), threading.Event()

    def update(self, done: int, total: int) -> None:
        self.steps = done, total

    def run(self) -> None:
        start, line = time.monotonic(), ""
        while not self.finished.wait(REDRAW if line else PATIENCE):
            done, total = self.steps
            bar = f" [{'#' * (BAR_WIDTH * done // total):-<{BAR_WIDTH}}] {done}/{total}" if total else ""
            line = f"{self.task}{bar} {time.monotonic() - start:.0f} s"[: shutil.get_terminal_size().columns - 1]
            print(f"\r{line}", end="", file=sys.stderr, flush=True)
        if line:
            print(f"\r{' ' * (len(line) + 2)}\r", end="", file=sys.stderr, flush=True)
