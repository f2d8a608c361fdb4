"""What a function class must supply: features of (state, action), averaged over a policy's actions."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Literal, TypeAlias

from offeval.arrays import Encoded, Floats
from offeval.policies import WeightedActions
from offeval.problem import Block, States, Target

Matrix: TypeAlias = Any
"""A dense array or a SciPy sparse array."""

Role: TypeAlias = Literal["q", "w"]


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
        """(states, size): the raw features, averaged over each state's actions."""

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
        rows = block.rows  # what they are made from is not kept: nothing reads it again
        return block.states.keep((self, "logged"), lambda: self.in_basis(self.at(rows.states, rows.actions)))

    def in_basis(self, raw: Matrix) -> Matrix:
        """Rows of raw features, or sums of such rows, in the basis."""
        return raw if self.basis is None else raw @ self.basis.astype(raw.dtype, copy=False)

    def raw_coefficients(self, coefficients: Floats) -> Floats:
        return coefficients if self.basis is None else self.basis @ coefficients


class FunctionClass(ABC):
    """The settings of a class of functions. Subclasses are frozen dataclasses."""

    def feature_map(self, target: Target, role: Role) -> FeatureMap:
        """The feature map for this target's q or w. Unless a class learns it from the policy, all share one."""
        return target.problem.shared(self, lambda: self.fit(target))

    @abstractmethod
    def fit(self, target: Target) -> FeatureMap: ...
