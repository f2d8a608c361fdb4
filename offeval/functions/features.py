"""What a function class must supply: features of (state, action), averaged over a policy's actions."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Literal, TypeAlias

import numpy as np

from offeval.arrays import Encoded, Floats
from offeval.devices import beside, on_host, precise_product
from offeval.policies import WeightedActions
from offeval.problem import Block, States, Target
from offeval.problem.memory import CACHE_BYTES

Matrix: TypeAlias = Any
"""A SciPy sparse array, or a dense one on any device."""

Role: TypeAlias = Literal["q", "w"]

MOST_KEPT_CELLS = CACHE_BYTES // 8
"""A cell takes four bytes for its logged pair, and four for the state that follows."""


class FeatureMap(ABC):
    """A function class fitted to a log. Subclasses are frozen dataclasses that compare by identity."""

    is_sparse: ClassVar[bool] = False
    needs_regularising: ClassVar[bool] = False
    """Whether the class is so rich that, by default, its norm is penalised and its discriminators bounded."""

    @property
    @abstractmethod
    def size(self) -> int:
        """The number of raw features."""

    @abstractmethod
    def expected(self, states: States, choices: WeightedActions) -> Matrix:
        """(states, size): the raw features, averaged over each state's actions. They may be on the states' device."""

    @property
    def basis(self) -> Floats | None:
        """Turns raw features into ones in which the class's norm is that of the coefficients; None if they are."""
        return None

    @property
    def width(self) -> int:
        """Cells of memory that one row of features takes."""
        return 4 if self.is_sparse else self.size

    def at(self, states: Encoded, actions: Encoded) -> Matrix:
        return self.expected(States(states), WeightedActions.certain(actions))

    def logged(self, block: Block) -> Matrix:
        """The features of a block's logged pairs in the basis, kept for later policies."""
        taken = WeightedActions.certain(block.rows.actions)
        return block.states.keep((self, "logged"), lambda: self.in_basis(self.expected(block.states, taken)))

    def combined(self, states: States, choices: WeightedActions, coefficients: Floats) -> Floats:
        """(states, columns): `expected` in the basis, times the coefficients."""
        return product(self.expected(states, choices), self.raw_coefficients(coefficients))

    def logged_combined(self, block: Block, coefficients: Floats) -> Floats:
        """`logged` times the coefficients. Where the log is too long to keep those features, their basis is skipped."""
        if self.basis is None or block.log_rows * self.size <= MOST_KEPT_CELLS:
            return product(self.logged(block), coefficients)
        return self.combined(block.states, WeightedActions.certain(block.rows.actions), coefficients)

    def in_basis(self, raw: Matrix) -> Matrix:
        """Rows of raw features, or sums of such rows, in the basis."""
        return raw if self.basis is None else precise_product(raw, beside(self.basis, raw))

    def raw_coefficients(self, coefficients: Floats) -> Floats:
        return coefficients if self.basis is None else self.basis @ coefficients


def product(features: Matrix, coefficients: Floats) -> Floats:
    # Matching the features' place and precision avoids a copy of the larger array.
    return on_host(precise_product(features, beside(coefficients, features))).astype(np.float64, copy=False)


class FunctionClass(ABC):
    """The settings of a class of functions. Subclasses are frozen dataclasses."""

    def feature_map(self, target: Target, role: Role) -> FeatureMap:
        """The feature map for this target's q or w. Unless a class learns it from the policy, all share one."""
        return target.problem.shared(self, lambda: self.fit(target))

    @abstractmethod
    def fit(self, target: Target) -> FeatureMap: ...
