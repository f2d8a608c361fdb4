"""The few figures on all rows of a log that estimators need beside the moments."""

from dataclasses import dataclass

import numpy as np

from offeval.arrays import Floats


@dataclass(frozen=True, eq=False)
class Tally:
    """The tallies of a log's shards add up to the log's."""

    rows: int
    fold_shares: Floats
    squared_weights: float
    """The reciprocal of the number of equally weighted rows that the log is worth."""
    mean_reward: float
    ending_share: float
    least_rewards: Floats
    most_rewards: Floats
    """Both among the logged steps that go on, and then among those that end. Infinite where there are none."""

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(
            self.rows + other.rows,
            self.fold_shares + other.fold_shares,
            self.squared_weights + other.squared_weights,
            self.mean_reward + other.mean_reward,
            self.ending_share + other.ending_share,
            np.minimum(self.least_rewards, other.least_rewards),
            np.maximum(self.most_rewards, other.most_rewards),
        )
