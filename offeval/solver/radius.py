"""From the radius of the discriminators' ball to the ridge at which the best discriminator has that norm."""

import math
from collections.abc import Callable

import numpy as np
import scipy

from offeval.arrays import Floats

RIDGE_RANGE = (1e-14, 1e14)
TOLERANCE = 1e-11


def ridge_in_closed_form(forces: Floats, fits: Floats, penalties: Floats, radius: float, least: float) -> float:
    """The least ridge, from `least` on, at which forces / (fits + ridge × penalties) has at most this norm.

    The norm's reciprocal is concave and nearly straight, so Newton's method climbs to it in a few steps.
    """
    ridge = least
    while ridge < RIDGE_RANGE[1]:
        totals = fits + ridge * penalties
        parts = forces / totals
        squared_norm = float(parts @ parts)
        excess = math.sqrt(squared_norm) / radius - 1
        if excess <= TOLERANCE:
            return ridge
        fall = float(parts @ (parts * penalties / totals))
        ridge += excess * squared_norm / fall if fall else math.inf
    return RIDGE_RANGE[1]


def ridge_by_search(norm_at: Callable[[float], float], radius: float) -> float:
    """The same for any norm that falls as the ridge grows."""

    def excess(log_ridge: float) -> float:
        return norm_at(math.exp(log_ridge)) / radius - 1

    low, high = np.log(RIDGE_RANGE)
    if excess(low) <= 0:
        return 0.0
    return math.exp(high if excess(high) >= 0 else scipy.optimize.brentq(excess, low, high, xtol=TOLERANCE))
