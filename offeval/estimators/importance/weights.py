"""Importance weights of episodes that lie end to end. Products stay logarithms until they have been normalised."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from offeval.arrays import Bools, Floats, Ints
from offeval.data.rows import EpisodeIndex


def running_sums(values: Floats, steps: Ints) -> Floats:
    """Cumulative sums within each episode. By doubling, so that one episode's −∞ or 1e12 never reaches the next."""
    sums = values.astype(np.float64)
    for shift in 2 ** np.arange(int(steps.max()).bit_length()):
        sums[shift:] += np.where(steps[shift:] >= shift, sums[:-shift], 0)
    return sums


def log_sums(logs: Floats, groups: Ints, count: int) -> Floats:
    """The log of the sum of exp(logs) in each group."""
    peaks = np.full(count, np.finfo(float).min)
    np.maximum.at(peaks, groups, logs)
    with np.errstate(divide="ignore"):
        return peaks + np.log(np.bincount(groups, np.exp(logs - peaks[groups]), count))


@dataclass(frozen=True, eq=False)
class Weights:
    """An episode that is over keeps its last weight, and counts with it in the mean weight of each later step."""

    logs: Floats
    """For each row, the log of its weight."""
    index: EpisodeIndex
    shares: Floats
    """How much each episode counts before it is weighted. They sum to 1."""
    is_normalised: bool

    @staticmethod
    def of(log_ratios: Floats, index: EpisodeIndex, shares: Floats, per_decision: bool, normalised: bool) -> "Weights":
        """A row's weight is the product of the ratios up to it, or of all in its episode."""
        logs = running_sums(log_ratios, index.steps)
        return Weights(logs if per_decision else logs[index.last_rows].repeat(index.lengths), index, shares, normalised)

    @cached_property
    def steps(self) -> Ints:
        return self.index.steps

    @cached_property
    def log_means(self) -> Floats:
        """For each step, the log of the mean weight, which is 1 in expectation."""
        return self._log_totals(1)

    @cached_property
    def is_alive(self) -> Bools:
        """For each step, whether any episode still has weight."""
        return self.log_means > -np.inf

    @cached_property
    def effective_episodes(self) -> Floats:
        """For each step, the number of equally weighted episodes that would give the same variance."""
        return np.exp(2 * self.log_means - np.where(self.is_alive, self._log_totals(2), 0))

    @cached_property
    def running(self) -> Floats:
        """For each step, the share of episodes that reach it: as logged or as weighted, whichever is larger."""
        weighted = np.bincount(self.steps, np.exp(self._log_masses - self._safe_log_means[self.steps]))
        return np.maximum(weighted, np.bincount(self.steps, self.shares.repeat(self.index.lengths)))

    @cached_property
    def of_rows(self) -> Floats:
        return np.exp(self.logs - self._safe_log_means[self.steps] if self.is_normalised else self.logs)

    def returns(self, terms: Floats) -> Floats:
        """A number for each episode. Their mean is the weighted sum of the terms, and their spread gives its variance.

        Where weights are normalised, an episode also moves each step's mean weight; the first order of that is counted.
        """
        first_rows, weighted = self.index.first_rows, self.of_rows * terms
        if not self.is_normalised:
            return np.add.reduceat(weighted, first_rows)
        means = np.bincount(self.steps, self.shares.repeat(self.index.lengths) * weighted)
        while_running = np.add.reduceat(weighted - self.of_rows * means[self.steps], first_rows)
        return means.sum() + while_running - self._once_over(means.clip(0)) + self._once_over((-means).clip(0))

    def missing_range(self, terms: Floats, mean_weight: float) -> Floats:
        """How far below and above its estimate the sum of the terms may lie, given that the weights fall short of 1.

        They do so when the log lacks the rare episodes that would weigh most, and then its spread is too small as well.
        Such an episode may pay what any logged one does.
        """
        totals = np.add.reduceat(terms, self.index.first_rows)
        counted_as = self.shares @ np.add.reduceat(self.of_rows * terms, self.index.first_rows) * self.is_normalised
        return max(0, 1 - mean_weight) * np.clip([counted_as - totals.min(), totals.max() - counted_as], 0, None)

    @cached_property
    def _log_masses(self) -> Floats:
        return self.logs + np.log(self.shares).repeat(self.index.lengths)

    @cached_property
    def _safe_log_means(self) -> Floats:
        return np.where(self.is_alive, self.log_means, 0)

    def _log_totals(self, power: int) -> Floats:
        logs, lengths = power * self._log_masses, self.index.lengths
        over = np.logaddexp.accumulate(log_sums(logs[self.index.last_rows], lengths, lengths.max() + 1))
        return np.logaddexp(log_sums(logs, self.steps, lengths.max()), over[:-1])

    def _once_over(self, amounts: Floats) -> Floats:
        """For each episode, the sum over the steps after its end of its normalised weight times the step's amount."""
        with np.errstate(divide="ignore"):
            logs = np.r_[np.log(amounts) - self._safe_log_means, -np.inf]
        later = np.logaddexp.accumulate(logs[::-1])[::-1]
        return np.exp(self.logs[self.index.last_rows] + later[self.index.lengths])
