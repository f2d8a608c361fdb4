"""Models with one output for each action, and which action of the log each output stands for."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from offeval.arrays import Batch, Floats, Ints
from offeval.errors import PolicyError, SettingError
from offeval.policies.answers import checked_probs, encode_actions
from offeval.policies.policy import DeterministicPolicy, FinitePolicy, Policy
from offeval.spaces import Labels, Schema, space_of_labels, take


@dataclass(frozen=True, eq=False)
class Outputs:
    labels: NDArray[Any]
    """For each output, the model's own name of its action."""
    are_places: bool = False
    """True where the model only numbers its outputs, so that they follow the order of any space of their size."""

    @staticmethod
    def numbered(count: int, start: int = 0) -> "Outputs":
        return Outputs(np.arange(start, start + count), are_places=True)

    def named(self, actions: Sequence[Any] | None) -> "Outputs":
        """These outputs under the names that the user gave, if any."""
        if actions is None:
            return self
        if not len(actions) == len(set(actions)) == len(self.labels):
            raise SettingError(f"actions= needs one label for each of the model's {len(self.labels)} outputs.")
        return Outputs(np.array(actions))

    def choosing(self, function: Callable[[Batch], Ints]) -> Policy:
        """The policy of a function that gives the place of one output for each observation."""
        return ChoicePolicy(function, self, action_schema=self.own_schema)

    def weighing(self, function: Callable[[Batch], ArrayLike]) -> Policy:
        """The policy of a function that gives the probability of each output."""
        return OutputProbsPolicy(function, self, action_schema=self.own_schema)

    def actions_in(self, schema: Schema) -> Batch:
        """The action that each output stands for."""
        fills_space = self.are_places and schema.is_finite and schema.size == len(self.labels)
        if _has_text_labels(schema) and self.labels.dtype.kind not in "US":
            texts = schema.decoded_members.tolist()
            # Text that was read off a log is sorted, which says nothing of the order that the model learnt.
            if not fills_space or texts == sorted(texts):
                raise PolicyError(
                    f"The policy numbers its {len(self.labels)} actions, but the log names them: {schema.space}. "
                    "Say which is which: pass actions=[...] to as_policy, with the labels in the model's order."
                )
        return schema.decoded_members if fills_space else self.labels

    def spreading(self, schema: Schema) -> Callable[[Floats], Floats]:
        """The function from a column for each output to a column for each action of the space."""
        if not schema.is_finite:
            return np.asarray
        places = schema.indices(encode_actions(self.actions_in(schema), schema, len(self.labels)))
        return np.asarray if np.array_equal(places, np.arange(schema.size)) else partial(_spread, places, schema.size)

    @property
    def own_schema(self) -> Schema:
        return Schema(space_of_labels(self.labels) if self.are_places else Labels(self.labels))


def _spread(places: Ints, size: int, probs: Floats) -> Floats:
    spread = np.zeros((len(probs), size))
    spread[:, places] = probs
    return spread


def _has_text_labels(schema: Schema) -> bool:
    return isinstance(schema.space, Labels) and schema.space.labels.dtype.kind in "US"


@dataclass(frozen=True, eq=False)
class ChoicePolicy(DeterministicPolicy):
    function: Callable[[Batch], Ints]
    outputs: Outputs

    def act(self, observations: Batch) -> Batch:
        return take(self._choices, self.function(observations))

    @cached_property
    def _choices(self) -> Batch:
        return self.outputs.actions_in(self._actions)


@dataclass(frozen=True, eq=False)
class OutputProbsPolicy(FinitePolicy):
    function: Callable[[Batch], ArrayLike]
    outputs: Outputs

    def raw_probs(self, observations: Batch) -> ArrayLike:
        return self._spread(checked_probs(self.function(observations)))

    @cached_property
    def _spread(self) -> Callable[[Floats], Floats]:
        return self.outputs.spreading(self._actions)
