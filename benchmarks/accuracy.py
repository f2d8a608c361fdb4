"""Score estimators on tasks with known true values. Run: python -m benchmarks.accuracy --help"""

import argparse
from collections.abc import Callable
from dataclasses import astuple, fields
from pathlib import Path

import numpy as np

import offeval as oe
from benchmarks.task_folder import find_tasks, read_task
from benchmarks.tasks import TASKS
from offeval.cli.estimator_option import CHOICES, NAMES, named_estimators
from offeval.evaluation.scoring import Score, Task, score_estimator
from offeval.problem import Problem


def tasks_named(names: list[str]) -> dict[str, Callable[[int], Task]]:
    """Each task as a function of the seed. A stored task has one log, so its seed reaches the estimator only."""
    tasks = {}
    for name in names:
        if name in TASKS:
            tasks[name] = TASKS[name]
            continue
        if not (folders := find_tasks(Path(name))):
            raise SystemExit(f"{name} is neither one of {', '.join(TASKS)} nor a folder that holds a task.json.")
        for folder in folders:
            label = str(folder) if folder.name in tasks or folder.name in names else folder.name
            tasks[label] = lambda _, folder=folder: read_task(folder)
    return tasks


def measure(task: Task, label: str, seed: int, options: argparse.Namespace) -> Score:
    estimator = named_estimators([label], Problem(task.data, task.gamma))[label]
    return score_estimator(task, estimator, top=options.top, seed=seed, effort=options.effort)


def print_row(*cells: str | float) -> None:
    print("|", " | ".join(cell if isinstance(cell, str) else f"{cell:.3f}" for cell in cells), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=list(TASKS), help=f"folders of tasks, or of {', '.join(TASKS)}")
    parser.add_argument("--estimator", action="append", choices=NAMES, metavar="NAME", help=f"{CHOICES}; may repeat")
    parser.add_argument("--seeds", type=int, default=1, help="each figure is the mean over this many seeds")
    parser.add_argument("--top", type=int, default=1, help="the k of regret@k")
    parser.add_argument("--effort", default="default", choices=["quick", "default", "thorough"])
    options = parser.parse_args()
    if options.seeds < 1:
        parser.error("--seeds must be 1 or more")
    tasks = tasks_named(options.tasks)
    columns = ["estimator", "task", *(column.name.replace("_", " ") for column in fields(Score))]
    print_row(*columns)
    print_row(*["---"] * len(columns))
    for label in options.estimator or ["default"]:
        rows = []
        for name, build in tasks.items():
            try:
                scores = [measure(build(seed), label, seed, options) for seed in range(options.seeds)]
            except oe.OffevalError as error:
                print_row(label, name, f"no answer: {error}")
                continue
            rows.append(np.mean([astuple(score) for score in scores], axis=0))
            print_row(label, name, *rows[-1])
        if len(rows) > 1:
            print_row(label, f"mean of {len(rows)}", *np.mean(rows, axis=0))


if __name__ == "__main__":
    main()
