"""Which episodes of a vector env are wanted."""

import numpy as np

from offeval.arrays import Bools, Ints
from offeval.spaces import concatenate


class Quotas:
    """Each sub-env owes a fixed number of episodes. Taking those that finish first would favour short ones."""

    def __init__(self, episodes: int, width: int) -> None:
        self.owed = np.bincount(np.arange(episodes) % width, minlength=width)
        self.first_ticks = np.zeros(width, int)
        """Of the episode that each sub-env is in."""
        self._given: list[tuple[Ints, Ints, Ints, Bools]] = []

    def note_endings(self, terminated: Bools, truncated: Bools, now: int, idle_ticks: int) -> None:
        """The flags are those of the ticks just before `now`, as (ticks, sub-envs)."""
        envs, ticks = np.divmod(np.flatnonzero(np.logical_or(terminated, truncated).T), len(terminated))
        ends = ticks + (now - len(terminated) + 1)
        counts = np.bincount(envs, minlength=len(self.owed))
        earlier_endings = np.arange(len(envs)) - (counts.cumsum() - counts)[envs]
        firsts = np.where(earlier_endings, np.roll(ends, 1) + idle_ticks, self.first_ticks[envs])
        np.maximum.at(self.first_ticks, envs, ends + idle_ticks)
        is_wanted = earlier_endings < self.owed[envs]
        self._give(*(column[is_wanted] for column in (envs, firsts, ends, terminated[ticks, envs].astype(bool))))

    def cut_all(self, now: int) -> None:
        """Take the episodes as they stand. All sub-envs start afresh."""
        (envs,) = self.owed.nonzero()
        self._give(envs, self.first_ticks[envs], np.full(len(envs), now), np.zeros(len(envs), bool))
        self.first_ticks[:] = now

    def episodes(self) -> tuple[Ints, Ints, Ints, Bools]:
        """Their sub-envs, first ticks, lengths, and which terminated.

        They come in order of their start, which unlike their end says nothing about their length.
        """
        envs, firsts, lengths, terminated = concatenate(self._given)
        order = np.argsort(firsts * len(self.owed) + envs)
        return envs[order], firsts[order], lengths[order], terminated[order]

    def _give(self, envs: Ints, firsts: Ints, ends: Ints, terminated: Bools) -> None:
        self._given.append((envs, firsts, ends - firsts, terminated))
        self.owed -= np.bincount(envs, minlength=len(self.owed))
