"""Conservative policy iteration (Kakade and Langford 2002), on any oracle."""

import numbers
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from typing import Literal, TypeAlias

import numpy as np

from offeval.arrays import Floats
from offeval.errors import SettingError, check_count
from offeval.evaluation.saving import saveable
from offeval.improvement.oracle import ROUNDING, Oracle
from offeval.improvement.policy import ImprovedPolicy
from offeval.improvement.rules import Rule, menu_table
from offeval.inference import Difference

StepSize: TypeAlias = Literal["search", "textbook"] | float

SHARES = (1.0, 0.5, 0.25, 0.125)
DAMPED_SHARE = 0.5


@saveable("improvement-step")
@dataclass(frozen=True)
class Step:
    """One step, by the oracle that chose it. On a log these figures lean high, since the same rows chose the step."""

    share: float
    """The weight of the greedy policy in the mixture."""
    gain: Difference
    value: float
    """The policy's value after the step."""


Taken: TypeAlias = tuple[Oracle, Step]
"""A new policy's oracle, with the step that led to it."""


def policy_iteration(
    oracle: Oracle, *, step: StepSize = "search", iterations: int = 20, level: float = 0.95
) -> Iterator[Taken]:
    """Yields each new policy's oracle, with the step that led to it, until no gain can be shown."""
    check_step(step)
    check_count(iterations, "iterations")
    for _ in range(iterations):
        if (taken := next_step(oracle, oracle.noise, step, level)) is None:
            return
        yield taken
        oracle = taken[0]


def damped_iteration(oracle: Oracle, iterations: int, level: float) -> Iterator[Taken]:
    """`policy_iteration`, in which only the last step may be a whole one.

    A log tells less of a greedy policy's q than of a mixture's, so an early whole step would end the search.
    """
    last: Taken | None = None
    onward: Taken | None = None
    for _ in range(iterations):
        attempt = cache(partial(_try, oracle, _greedy(oracle, oracle.noise), level=level))
        best = _line_search(oracle, attempt)
        if best is None or (last and best[1].value <= last[1].value):
            break
        if onward:
            yield onward
        is_rising = last is None or (best[0].scores - last[0].scores).interval(level)[0] > 0
        last, onward = best, attempt(min(best[1].share, DAMPED_SHARE))
        oracle = onward[0]
        if not is_rising:
            break
    if last:
        yield last


def next_step(oracle: Oracle, noise: float, step: StepSize, level: float) -> Taken | None:
    """Mix in the policy that is greedy for q's lower bound under `noise`. A numeric step is taken on trust."""
    rule = _greedy(oracle, noise)
    if step == "search":
        return _line_search(oracle, partial(_try, oracle, rule, level=level))
    share = _textbook_share(oracle, rule) if step == "textbook" else float(step)
    return _try(oracle, rule, share, level) if share > 0 else None


def check_step(step: StepSize) -> None:
    is_share = isinstance(step, numbers.Real) and 0 < step <= 1
    if not (is_share or (isinstance(step, str) and step in ("search", "textbook"))):
        raise SettingError(f'step must be "search", "textbook", or a share above 0 and at most 1, not {step!r}.')


def _greedy(oracle: Oracle, noise: float) -> Rule:
    return Rule.greedy(oracle.support, oracle.q_function.function, noise)


def _line_search(oracle: Oracle, attempt: Callable[[float], Taken]) -> Taken | None:
    """Halve the share for as long as the gain's lower bound is not yet positive, or still rises."""
    best, bound, steps = None, ROUNDING * abs(oracle.scores.value), list[Step]()
    for share in SHARES:
        if len(steps) >= 2 and _foreseen_bound(share, *steps[-2:]) <= bound:
            continue
        after, step = tried = attempt(share)
        steps.append(step)
        if step.gain.interval[0] > bound:
            best, bound = tried, step.gain.interval[0]
        elif best is not None:
            break
        elif np.abs(step.gain.interval).max() <= bound:
            # The policy changed only where it never goes. That costs nothing, and may let the next step go there.
            before = _supported_q(oracle)
            return tried if (_supported_q(after) - before > ROUNDING * np.abs(before).max()).any() else None
    return best


def _foreseen_bound(share: float, first: Step, second: Step) -> float:
    """The gain's lower bound at `share`, by the parabola through 0 and two tried steps. It saves a fit."""
    slopes = [step.gain.interval[0] / step.share for step in (first, second)]
    return share * (slopes[1] + (slopes[0] - slopes[1]) * (share - second.share) / (first.share - second.share))


def _try(oracle: Oracle, rule: Rule, share: float, level: float) -> Taken:
    after = oracle.about(ImprovedPolicy.after(oracle.policy, rule, share))
    scores = after.scores - oracle.scores
    gain = Difference.of(scores, level, rounding=ROUNDING * abs(oracle.scores.value))
    return after, Step(share, gain, after.scores.value)


def _textbook_share(oracle: Oracle, rule: Rule) -> float:
    """(1 − γ) 𝔸 / 4ε, where ε bounds every advantage. It is sure to gain, given a lower bound on 𝔸."""
    if oracle.gamma == 1:
        raise SettingError('The textbook step is 0 at gamma = 1. Lower gamma, or use step="search".')
    advantage = oracle.policy_advantage(ImprovedPolicy.after(oracle.policy, rule, 1.0))
    if advantage.verdict != "better":
        return 0.0
    table = menu_table(oracle.q_function.function, oracle.support.cells.rows, oracle.support.menu)
    return min(1.0, (1 - oracle.gamma) * advantage.interval[0] / (4 * float(np.ptp(table))))


def _supported_q(oracle: Oracle) -> Floats:
    support = oracle.support
    return np.nan_to_num(menu_table(oracle.q_function.function, support.cells.rows, support.menu)[support.is_open[:-1]])
