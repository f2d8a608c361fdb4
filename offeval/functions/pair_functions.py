"""Functions of (state, action): fitted q and w, and priors."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from offeval.arrays import Batch, Encoded, Floats, slices
from offeval.errors import DataError, SettingError
from offeval.functions.features import FeatureMap
from offeval.policies import WeightedActions
from offeval.problem import Block, States
from offeval.spaces import Schema


class RowFunction(Protocol):
    """A function that is known at least on the logged rows."""

    @property
    def width(self) -> int: ...

    def logged(self, block: Block) -> Floats: ...


class PairFunction(ABC):
    """A function on encoded pairs. It has one column for each step of a horizon, or one that serves all steps."""

    @property
    def width(self) -> int:
        """Cells of memory that evaluating one state takes."""
        return 4

    @abstractmethod
    def expected(self, states: States, choices: WeightedActions) -> Floats:
        """(states, steps): the function averaged over each state's actions."""

    def logged(self, block: Block) -> Floats:
        return self.expected(block.states, WeightedActions.certain(block.rows.actions))

    def average(self, states: Encoded, choices: WeightedActions) -> Floats:
        """`expected` for any number of states, in blocks."""
        parts = slices(len(states), self.width * (1 if choices.is_shared else choices.choices))
        return np.concatenate([self.expected(States(states[part]), choices[part]) for part in parts])

    def at(self, states: Encoded, actions: Encoded) -> Floats:
        return self.average(states, WeightedActions.certain(actions))


class PointwiseFunction(PairFunction):
    """A function with no shortcut for averaging over actions. A subclass implements `values`."""

    @abstractmethod
    def values(self, states: Encoded, actions: Encoded) -> Floats:
        """(pairs, steps)."""

    def expected(self, states: States, choices: WeightedActions) -> Floats:
        return choices.expect(self.values, states.matrix)


@dataclass(frozen=True, eq=False)
class LinearFunction(PairFunction):
    """A prior, if any, plus a combination of features."""

    features: FeatureMap
    coefficients: Floats
    """(features in the basis, steps)."""
    prior: PairFunction | None = None
    floor: float = -np.inf
    """Logged and queried pairs are raised to this; it keeps non-negative weights so between the fitted pairs."""

    @property
    def width(self) -> int:
        return max(self.features.width, self.prior.width if self.prior else 0)

    def expected(self, states: States, choices: WeightedActions) -> Floats:
        values = self.features.combined(states, choices, self.coefficients)
        return np.maximum(values + (self.prior.expected(states, choices) if self.prior else 0), self.floor)

    def logged(self, block: Block) -> Floats:
        values = self.features.logged_combined(block, self.coefficients)
        return np.maximum(values + (self.prior.logged(block) if self.prior else 0), self.floor)


@dataclass(frozen=True, eq=False)
class UserFunction(PointwiseFunction):
    """A user's function of (observations, actions)."""

    function: Callable[[Batch, Batch], ArrayLike]
    observation_schema: Schema
    action_schema: Schema

    def values(self, states: Encoded, actions: Encoded) -> Floats:
        answer = self.function(self.observation_schema.decode(states), self.action_schema.decode(actions))
        values = np.asarray(answer, dtype=np.float64)
        if values.size not in (1, len(states)) or not np.isfinite(values).all():
            raise SettingError(
                f"A prior must give one finite number for each pair; for {len(states)} it gave shape {values.shape}."
            )
        return np.broadcast_to(values.reshape(-1, 1), (len(states), 1))


@dataclass(frozen=True, eq=False)
class TableFunction(PointwiseFunction):
    """A (states, actions) table, in the order of two finite spaces."""

    table: Floats
    observation_schema: Schema
    action_schema: Schema

    def values(self, states: Encoded, actions: Encoded) -> Floats:
        return self.table[self.observation_schema.indices(states), self.action_schema.indices(actions)][:, None]


@dataclass(frozen=True, eq=False)
class ConstantFunction(PairFunction):
    levels: Floats
    """One for each step."""

    def expected(self, states: States, choices: WeightedActions) -> Floats:
        return np.broadcast_to(self.levels, (len(states), len(self.levels)))


@dataclass(frozen=True, eq=False, repr=False)
class FittedFunction:
    """q̂ or ŵ as users call it: on observations and actions, giving one number for each pair."""

    function: PairFunction
    observation_schema: Schema
    action_schema: Schema
    horizon: int | None = None

    def __call__(self, observations: Batch, actions: Batch, step: int = 0) -> Floats:
        states, codes = self.observation_schema.encode(observations), self.action_schema.encode(actions)
        if len(states) != len(codes):
            raise DataError(f"There are {len(states)} observations but {len(codes)} actions. Give one of each a pair.")
        if step < 0 or step >= (self.horizon or np.inf):
            raise SettingError(f"step must be 0 or more and below the horizon, not {step}.")
        if not len(states):
            return np.zeros(0)
        values = self.function.at(states, codes)
        return values[:, min(step, values.shape[1] - 1)]

    def __repr__(self) -> str:
        return f"FittedFunction({self.observation_schema.space}, {self.action_schema.space})"
