"""The order and the place in which the estimates of several policies are made."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

from offeval.devices import check_device
from offeval.errors import SettingError
from offeval.estimators import Estimator
from offeval.estimators.assessment import estimate
from offeval.estimators.sums import RowSum, sum_together
from offeval.inference import Estimate
from offeval.policies import Policy
from offeval.problem import Problem, Target
from offeval.problem.memory import Allowance
from offeval.tasks import runner

MOST_IN_A_PASS = 12
PASS_BYTES = 2**29
"""For the sums and the actions of the policies that share a pass."""


def estimates_in_turn(
    waiting: list[Target], methods: Sequence[Estimator], level: float, client: Any
) -> Iterator[Estimate]:
    """Policy by policy. Each leaves `waiting` at its turn, so that its moments are dropped once it is done."""
    problem = waiting[0].problem
    if problem.is_streamed and (unable := [method.name for method in methods if not method.can_stream]):
        raise SettingError(
            f"{unable[0]} needs the whole log in memory. Load it, or use the default estimator, MinimaxQ or MinimaxW."
        )
    if client is None or problem.is_streamed:
        return (estimate(target, method, level) for target in _with_early_sums(waiting, methods) for method in methods)
    # A worker keeps its copy of the problem from one policy to the next, and with it the shared work.
    work = partial(_estimates_of, replace(problem), methods, level)
    return chain.from_iterable(runner(client)(work, (waiting.pop(0).policy for _ in range(len(waiting)))))


def _with_early_sums(waiting: list[Target], methods: Sequence[Estimator]) -> Iterator[Target]:
    while waiting:
        for _ in range(_share_a_pass(waiting[:MOST_IN_A_PASS], methods)):
            yield waiting.pop(0)


def _share_a_pass(targets: Sequence[Target], methods: Sequence[Estimator]) -> int:
    """Make the early sums of as many of these as the memory allows, and of one at least. Gives their number."""
    allowance, served = Allowance(PASS_BYTES), 0
    wanted: list[RowSum] = []
    for target in targets:
        sums = [each for method in methods for each in method.early_sums(target)]
        if not allowance.grants(_bytes_for(target, sums)) and served:
            break
        wanted, served = wanted + sums, served + 1
    sum_together(wanted)
    return served


def _bytes_for(target: Target, sums: Sequence[RowSum]) -> int:
    if not sums:
        return 0
    problem = target.problem
    # Each fold's sum is a square of doubles at most.
    of_sums = sum(8 * problem.folds * each.width**2 for each in sums if each.scope is target)
    return of_sums + target.next_actions.nbytes * math.ceil(problem.most_rows_at_once / len(problem.rows))


def _estimates_of(problem: Problem, methods: Sequence[Estimator], level: float, policy: Policy) -> list[Estimate]:
    check_device(problem.device)
    target = Target(problem, policy)
    return [estimate(target, method, level) for method in methods]
