"""A q function's values after the logged rows."""

import numpy as np

from offeval.arrays import Floats
from offeval.functions import PairFunction
from offeval.problem import Target


def next_values(target: Target, q: PairFunction) -> Floats:
    """q(s′, π) for each row, from the features that the problem's blocks have kept."""
    blocks = target.problem.blocks(q.width)
    return np.concatenate([q.expected(block.next_states, target.next_actions[block.span])[:, 0] for block in blocks])
