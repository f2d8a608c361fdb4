"""The rules of a finite MDP, as the list of everything that can follow each state and action."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from offeval.arrays import Bools, Floats, Ints
from offeval.data.rows import Columns
from offeval.errors import DataError
from offeval.policies.answers import SUM_TOLERANCE


@dataclass(frozen=True, eq=False)
class Outcomes(Columns):
    """One row for each possible outcome, in the order of the pairs. States and actions count from 0."""

    pairs: Ints
    """state × number of actions + action."""
    probs: Floats
    next_states: Ints
    rewards: Floats
    terminated: Bools

    @staticmethod
    def from_arrays(transitions: ArrayLike, rewards: ArrayLike, terminated: ArrayLike) -> "Outcomes":
        probs = np.asarray(transitions, np.float64)
        if probs.ndim != 3 or probs.shape[0] != probs.shape[2]:
            raise DataError(f"transitions has shape {probs.shape}, but needs shape (states, actions, states).")
        states, actions, next_states = cells = np.nonzero(probs)

        def at_cells(values: ArrayLike, name: str) -> Floats:
            array = np.asarray(values, np.float64)
            if array.shape not in ((), probs.shape[:2], probs.shape):
                raise DataError(f"{name} has shape {array.shape}, but needs {probs.shape[:2]} or {probs.shape}.")
            return np.broadcast_to(array[..., None] if array.ndim == 2 else array, probs.shape)[cells]

        ending = at_cells(terminated, "terminated")
        both_ways = Outcomes(
            pairs=(states * probs.shape[1] + actions).repeat(2),
            probs=(probs[cells][:, None] * np.c_[1 - ending, ending]).ravel(),
            next_states=next_states.repeat(2),
            rewards=at_cells(rewards, "rewards").repeat(2),
            terminated=np.tile([False, True], len(states)),
        )
        return both_ways._checked(*probs.shape[:2])

    @staticmethod
    def from_env(env: gymnasium.Env[Any, Any]) -> "Outcomes":
        states, actions = _table_spaces(env)
        table = env.get_wrapper_attr("P")
        rows = [
            (state * actions.n + action, *outcome)
            for state in range(states.n)
            for action in range(actions.n)
            for outcome in table[states.start + state][actions.start + action]
        ]
        pairs, probs, next_states, rewards, terminated = np.array(rows, np.float64).T
        outcomes = Outcomes(pairs.astype(int), probs, next_states.astype(int) - states.start, rewards, terminated != 0)
        return outcomes._checked(int(states.n), int(actions.n))

    def draw(self, pairs: Ints, rng: np.random.Generator) -> Ints:
        """For each pair the row of one outcome, drawn by its probability."""
        # Each pair's probabilities sum to 1, so pair i owns the stretch from i to i + 1 of their running sum.
        rows = np.searchsorted(self._running_sum, pairs + rng.random(len(pairs)), side="right")
        return np.minimum(rows, self._last_rows[pairs])

    @cached_property
    def _last_rows(self) -> Ints:
        return np.bincount(self.pairs).cumsum() - 1

    @cached_property
    def _running_sum(self) -> Floats:
        running = np.minimum(self.probs.cumsum(), self.pairs + 1)
        running[self._last_rows] = self.pairs[self._last_rows] + 1
        return np.maximum.accumulate(running)

    def _checked(self, states: int, actions: int) -> "Outcomes":
        """The possible outcomes, with each pair's probabilities summing to 1 exactly."""
        totals = np.bincount(self.pairs, self.probs, states * actions)
        is_stray = (self.next_states < 0) | (self.next_states >= states)
        for pairs, problem in (
            (self.pairs[self.probs < 0], "an outcome has a probability below 0"),
            (np.flatnonzero(~(np.abs(totals - 1) <= SUM_TOLERANCE)), "the outcomes' probabilities do not sum to 1"),
            (self.pairs[~np.isfinite(self.rewards)], "a reward is not a finite number"),
            (self.pairs[is_stray], "a next state is outside the observation space"),
        ):
            if len(pairs):
                state, action = divmod(int(pairs[0]), actions)
                raise DataError(f"state {state}, action {action}: {problem}. Mend the transition table.")
        probs = self.probs / totals[self.pairs]
        return Outcomes(self.pairs, probs, self.next_states, self.rewards, self.terminated)[probs > 0]


def _table_spaces(env: gymnasium.Env[Any, Any]) -> tuple[spaces.Discrete, spaces.Discrete]:
    """The spaces of an env that is fully described by its table."""
    mend = "Use monte_carlo for its values."
    base, states, actions = env.unwrapped, env.observation_space, env.action_space
    layer = env
    while isinstance(layer, gymnasium.Wrapper):
        if not isinstance(layer, _HARMLESS_WRAPPERS):
            raise DataError(
                f"The wrapper {type(layer).__name__} may change what the transition table describes. "
                f"{mend} If it does not, pass env.unwrapped."
            )
        layer = layer.env
    if not (hasattr(base, "P") and hasattr(base, "initial_state_distrib")):
        raise DataError(f"{type(base).__name__} has no transition table (P and initial_state_distrib). {mend}")
    if not (isinstance(states, spaces.Discrete) and isinstance(actions, spaces.Discrete)):
        raise DataError(f"A transition table needs Discrete spaces, not {states} and {actions}. {mend}")
    if getattr(base, "fickle_passenger", False):
        raise DataError(f"Taxi's transition table leaves out its fickle passenger. {mend}")
    return states, actions


_HARMLESS_WRAPPERS = (
    gymnasium.wrappers.OrderEnforcing,
    gymnasium.wrappers.PassiveEnvChecker,
    gymnasium.wrappers.RecordEpisodeStatistics,
    gymnasium.wrappers.TimeLimit,
)
