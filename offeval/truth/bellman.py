"""One policy's Bellman equations in a known MDP, solved forwards and backwards from one factorisation."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph, linalg

from offeval.arrays import Bools, Floats
from offeval.errors import SettingError


@dataclass(frozen=True, eq=False)
class Bellman:
    """I − γP, where P takes a pair to the next pair under the policy. Tables are (states, actions).

    P factors through the next state, so the systems that are solved have one unknown for each state only.
    """

    continuation: sparse.csr_array
    """(pairs, states): the probability of going on from the next state."""
    can_end: Bools
    policy: Floats
    gamma: float

    def ahead(self, table: Floats) -> Floats:
        """γP table: the discounted mean of the table at the next pair."""
        return self._arrive((self.policy * table).sum(axis=1))

    def forward(self, mass: Floats) -> Floats:
        """γPᵀ mass: where a mass on pairs stands one step later, discounted."""
        return self._depart(mass)[:, None] * self.policy

    def returns(self, rewards: Floats) -> Floats:
        """(I − γP)⁻¹ rewards. It is NaN at pairs whose sum has no end."""
        values = np.full(len(self.policy), np.nan)
        values[~self._is_endless] = self._factors.solve((self.policy * rewards).sum(axis=1)[~self._is_endless])
        return rewards + self._arrive(values)

    def visits(self, mass: Floats) -> Floats:
        """(I − γPᵀ)⁻¹ mass: the discounted visits to each pair, starting from a mass on pairs."""
        self.check_ends(mass)
        arrivals = self._depart(mass)
        arrivals[~self._is_endless] = self._factors.solve(arrivals[~self._is_endless], trans="T")
        # Rounding must not leave a trace on states that are never reached.
        arrivals[~_reachable(self._state_chain, self._depart(np.abs(mass)) > 0)] = 0
        return mass + arrivals[:, None] * self.policy

    def check_ends(self, mass: Floats) -> None:
        """Refuse a sum that has no end, when starting from a mass on pairs."""
        if self._depart(np.abs(mass))[self._is_endless].any():
            raise SettingError("With gamma=1 episodes must always end, and here some never do. Use a gamma below 1.")

    def _arrive(self, values: Floats) -> Floats:
        return self.gamma * (self.continuation @ values).reshape(self.policy.shape)

    def _depart(self, mass: Floats) -> Floats:
        return self.gamma * (self.continuation.T @ mass.ravel())

    @cached_property
    def _state_chain(self) -> sparse.csr_array:
        states, actions = np.nonzero(self.policy)
        pairs = states * self.policy.shape[1] + actions
        choice = sparse.csr_array((self.policy[states, actions], (states, pairs)), self.continuation.T.shape)
        return choice @ self.continuation

    @cached_property
    def _is_endless(self) -> Bools:
        """States from which the undiscounted episode may go on for ever."""
        if self.gamma < 1:
            return np.zeros(len(self.policy), bool)
        backwards = self._state_chain.T
        may_end = _reachable(backwards, (self.can_end * self.policy).sum(axis=1) > 0)
        return _reachable(backwards, ~may_end)

    @cached_property
    def _factors(self) -> linalg.SuperLU:
        chain = self._state_chain[~self._is_endless][:, ~self._is_endless]
        return linalg.splu(sparse.csc_array(sparse.eye_array(chain.shape[0]) - self.gamma * chain))


def _reachable(graph: sparse.sparray, sources: Bools) -> Bools:
    return np.isfinite(csgraph.dijkstra(graph, indices=np.flatnonzero(sources), unweighted=True, min_only=True))
