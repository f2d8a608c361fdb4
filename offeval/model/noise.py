"""The randomness of real-valued columns, told apart from the network's own misfit.

Leaving out real noise ruins a model, and sampling its misfit as if it were noise blurs a deterministic one.
"""

from dataclasses import dataclass

import numpy as np

from offeval.arrays import Floats, Ints

MISFIT_RATIO = 0.45
"""Error that is only misfit falls to this share of its square, or lower, in the later part of training."""
SUREST_SHARE = 0.1
ROWS_PER_CELL = 300
MOST_CELLS = 128


@dataclass(frozen=True, eq=False)
class Noise:
    """Residuals of similar logged rows, borrowed whole so that they keep their jumps and correlations."""

    centres: Floats
    cell_ends: Ints
    shocks: Floats
    """Residuals in units of their predicted spread, cell by cell."""
    shares: Floats
    floors: Floats

    @staticmethod
    def fit(inputs: Floats, residuals: Floats, spreads: Floats, shares: Floats, rng: np.random.Generator) -> "Noise":
        places = _places(inputs, spreads)
        centres = places[rng.choice(len(places), min(MOST_CELLS, 1 + len(places) // ROWS_PER_CELL), replace=False)]
        used, cells = np.unique(_nearest(places, centres), return_inverse=True)
        shocks = ((residuals - residuals.mean(axis=0)) / spreads)[np.argsort(cells, kind="stable")]
        floors = np.quantile(spreads, SUREST_SHARE, axis=0)
        return Noise(centres[used], np.r_[0, np.bincount(cells).cumsum()], shocks, shares, floors)

    def draw(self, inputs: Floats, spreads: Floats, rng: np.random.Generator) -> Floats:
        cells = _nearest(_places(inputs, spreads), self.centres)
        # Whatever else it is, the spread that remains even where the network is surest counts as noise.
        variances = self.shares * spreads**2 + (1 - self.shares) * np.minimum(spreads, self.floors) ** 2
        return np.sqrt(variances) * self.shocks[rng.integers(self.cell_ends[cells], self.cell_ends[cells + 1])]


def _places(inputs: Floats, spreads: Floats) -> Floats:
    """Rows are similar when their inputs are, and the network is about as unsure of them."""
    return np.column_stack([inputs / inputs.shape[1] ** 0.5, np.log(spreads.sum(axis=1) + 1e-3)])


def _nearest(places: Floats, centres: Floats) -> Ints:
    return (places @ centres.T - np.sum(centres**2, axis=1) / 2).argmax(axis=1)


def noise_shares(residuals: Floats, earlier_residuals: Floats) -> Floats:
    """For each column, the share of the held-out error that more training would not remove."""
    # Square roots keep a few large errors, which are slow to learn but no noise, from deciding.
    now, before = (
        np.sqrt(np.abs(errors)).mean(axis=0, dtype=float) + 1e-15 for errors in (residuals, earlier_residuals)
    )
    ratios = (now / before) ** 4
    return ((ratios - MISFIT_RATIO) / ((1 - MISFIT_RATIO) * ratios)).clip(0, 1)
