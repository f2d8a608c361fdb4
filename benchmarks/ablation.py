"""What each part of the default adds, by leaving it out. Run: python -m benchmarks.ablation [TASK or FOLDER ...]"""

import argparse

import numpy as np

import offeval as oe
from benchmarks.accuracy import print_row, tasks_named
from benchmarks.tasks import TASKS
from offeval.estimators import Default
from offeval.evaluation.scoring import score

VARIANTS = {
    "default": Default(),
    "no prior": Default(prior=False),
    "no correction": Default(correction=False),
    "no selection": Default(selection=False),
    "neither": Default(correction=False, selection=False),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=list(TASKS))
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    print_row("task", *VARIANTS)
    print_row(*["---"] * (1 + len(VARIANTS)))
    errors = []
    for name, build in tasks_named(options.tasks).items():
        task = build(options.seed)
        result = oe.compare(task.data, task.policies, gamma=task.gamma, estimator=VARIANTS, seed=options.seed)
        errors.append([score(answers, task.values).error for answers in (result, *result.others.values())])
        print_row(name, *errors[-1])
    print_row("mean", *np.mean(errors, axis=0))


if __name__ == "__main__":
    main()
