"""Losses for choosing among candidate q functions; lower is better.

Each takes `values`, (candidates, rows): q(s, a); `following`, the same shape: γ q(s′, π), or 0 where the row
terminates; `rewards`; and row `weights` that sum to 1.
"""

from itertools import combinations_with_replacement

import numpy as np

from offeval.arrays import Floats, Ints

RESOLUTIONS = (2, 4, 8, 16, 32, 64, 128, 256)
"""The numbers of bins into which BVFT cuts the candidates' range."""


def squared_td(values: Floats, following: Floats, rewards: Floats, weights: Floats) -> Floats:
    """E δ². Where transitions are random it also counts their variance, and so favours a q that is too flat."""
    return (rewards + following - values) ** 2 @ weights


def pairwise(values: Floats, following: Floats, rewards: Floats, weights: Floats) -> Floats:
    """Pairwise Bellman validation: the most, over the rivals j, of E[−h δ] − ¼ max(0, E[h (h − γh′)]), h = q − q_j."""
    errors, losses = rewards + following - values, []
    for own, own_errors in zip(values, errors, strict=True):
        gaps = own - values
        # h − γh′ is the rival's Bellman error less this candidate's.
        curvature = (gaps * (errors - own_errors)) @ weights
        losses.append((-gaps @ (weights * own_errors) - curvature.clip(0) / 4).max())
    return np.array(losses)


def bvft(values: Floats, following: Floats, rewards: Floats, weights: Floats) -> Floats:
    """The distance from q to its backup, averaged over cells on which q and a rival are both nearly constant.

    A candidate meets its worst rival, at the resolution that suits it best.
    """
    backups = rewards + following
    losses = np.zeros((len(RESOLUTIONS), len(values)))
    for at_resolution, count in zip(losses, RESOLUTIONS, strict=True):
        for pair in combinations_with_replacement(range(len(values)), 2):
            first, second = _bins(values[list(pair)], count)
            cells = first * count + second
            masses = np.bincount(cells, weights)[cells]
            for own in set(pair):
                projected = np.bincount(cells, weights * backups[own])[cells] / masses
                at_resolution[own] = max(at_resolution[own], weights @ (values[own] - projected) ** 2)
    return np.sqrt(losses.min(axis=0))


def _bins(values: Floats, count: int) -> Ints:
    """Each function is cut over its own range, so that one wild candidate does not blur the others."""
    lows, spans = values.min(axis=1, keepdims=True), np.ptp(values, axis=1, keepdims=True)
    return ((values - lows) * (count / np.where(spans > 0, spans, 1))).astype(int).clip(max=count - 1)
