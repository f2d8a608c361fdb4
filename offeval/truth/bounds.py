"""The method's finite-sample bounds, for rewards in [0, 1] and γ < 1.

They are loose: they explain the method, and are not the intervals that `evaluate` gives. Returns are in offeval's
units, which are the paper's divided by 1 − γ.
"""

import math
from dataclasses import dataclass

from offeval.errors import SettingError, check_count
from offeval.truth.duals import Coverage


@dataclass(frozen=True)
class Capacity:
    """How large a function class is."""

    largest_value: float
    """No member passes this in absolute value."""
    members: int
    """The number of members or, for an infinite class, its covering number."""
    is_infinite: bool = False

    def __post_init__(self) -> None:
        check_count(self.members, "members")
        if not self.largest_value >= 0:
            raise SettingError(f"largest_value must be 0 or more, not {self.largest_value}.")


def q_error_bound(
    q_class: Capacity,
    w_class: Capacity,
    gamma: float,
    rows: int,
    *,
    level: float = 0.95,
    convexity: float = 1,
    approximation_error: float = 0,
    optimization_gap: float = 0,
) -> float:
    """With probability `level`, ‖q̂ − q^π‖_ν is at most this. `convexity` is the regulariser's M."""
    _check(gamma, level, convexity)
    largest_term = w_class.largest_value * (1 + (1 + gamma) * q_class.largest_value)
    noise = largest_term * _deviation(2 * q_class.members * w_class.members, rows, level)
    noise *= _covering_cost(q_class, w_class)
    return math.sqrt((4 * noise + 2 * approximation_error + 2 * optimization_gap) / convexity)


def w_error_bound(
    w_class: Capacity,
    q_class: Capacity,
    gamma: float,
    rows: int,
    starts: int,
    *,
    level: float = 0.95,
    convexity: float = 1,
) -> float:
    """With probability `level`, ‖ŵ − w^π‖_η is at most this, where the classes hold w^π and q*."""
    _check(gamma, level, convexity)
    of_rows = (1 + gamma) * w_class.largest_value * _deviation(4 * q_class.members * w_class.members, rows, level)
    of_starts = (1 - gamma) * _deviation(4 * q_class.members, starts, level)
    noise = q_class.largest_value * (of_rows + of_starts) * _covering_cost(q_class, w_class)
    return math.sqrt(4 * noise / convexity)


def q_return_bound(coverage: Coverage, q_error: float) -> float:
    """The most that J_q errs, apart from sampling noise, where ‖q̂ − q^π‖_ν is `q_error`."""
    return math.sqrt(coverage.starts) * q_error


def w_return_bound(coverage: Coverage, w_error: float, gamma: float) -> float:
    """The most that J_w errs, apart from sampling noise, where ‖ŵ − w^π‖_η is `w_error`."""
    _check(gamma)
    return math.sqrt(coverage.log) * w_error / (1 - gamma)


def doubly_robust_bound(coverage: Coverage, q_error: float, w_error: float, gamma: float) -> float:
    """The most that J_dr errs, apart from sampling noise. Here both errors are measured under D."""
    _check(gamma)
    return (1 + gamma * math.sqrt(coverage.next_states * coverage.actions)) * q_error * w_error / (1 - gamma)


def _deviation(events: int, samples: int, level: float) -> float:
    """Hoeffding's bound on a mean of terms in [−1, 1], with the risk shared among `events`."""
    check_count(samples, "The number of rows or starts")
    return math.sqrt(2 * (math.log(events) - math.log(1 - level)) / samples)


def _covering_cost(*classes: Capacity) -> int:
    return 2 if any(functions.is_infinite for functions in classes) else 1


def _check(gamma: float, level: float = 0.95, convexity: float = 1) -> None:
    if not (0 <= gamma < 1 and 0 < level < 1 and convexity > 0):
        raise SettingError("The bounds need 0 ≤ gamma < 1, 0 < level < 1 and convexity > 0.")
