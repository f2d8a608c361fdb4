"""Action masks for states that the log lacks, so that a learned model can run a policy on a log with masks."""

from dataclasses import dataclass, replace

import numpy as np

from offeval.arrays import Batch, Bools, Encoded
from offeval.evaluation.saving import saveable
from offeval.functions.embedding import Embedding
from offeval.improvement.policy import SAMPLES_FOR_MASKS
from offeval.improvement.support import NearestRows
from offeval.policies import Policy, WeightedActions
from offeval.problem import Problem, Target


def with_masks_in_policies(problem: Problem, policies: list[Policy]) -> list[Target]:
    """The policies, each obeying the mask of the nearest logged state, on the same log without its masks."""
    data, rows = problem.data, problem.sample.rows
    assert rows.masks is not None
    nearest = NearestRows(rows.states, Embedding.fit(data.observation_schema, rows.states), np.full(len(rows), np.inf))
    logged, starts = replace(data.logged, masks=None, next_masks=None), replace(data.starts, masks=None)
    bare = replace(problem, data=replace(data, logged=logged, starts=starts))
    return [Target.of(bare, MaskedAsLogged(policy, nearest, rows.masks)) for policy in policies]


@saveable("masked-as-logged")
@dataclass(frozen=True, eq=False)
class MaskedAsLogged(Policy):
    policy: Policy
    """It knows its spaces."""
    nearest: NearestRows
    masks: Bools

    @property
    def is_known_everywhere(self) -> bool:
        return self.policy.is_known_everywhere

    def sample(self, observations: Batch, rng: np.random.Generator) -> Batch:
        assert self.observation_schema is not None
        states = self.observation_schema.encode(observations)
        return self._actions.decode(self.weighted_actions(states, rng, 1).draw(rng))

    def weighted_actions(self, states: Encoded, rng: np.random.Generator, samples: int) -> WeightedActions:
        choices = self.policy.weighted_actions(states, rng, max(samples, SAMPLES_FOR_MASKS))
        return choices.allowed_by(self.masks[self.nearest.find(states)], self._actions)
