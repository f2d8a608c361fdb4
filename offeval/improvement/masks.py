"""Action masks for states that the log lacks, so that a learned model can run a policy on a log with masks."""

from dataclasses import dataclass, replace

import numpy as np

from offeval.arrays import Batch, Bools, Encoded
from offeval.data import Dataset
from offeval.evaluation.saving import saveable
from offeval.functions.embedding import Embedding
from offeval.improvement.cells import NearestRows
from offeval.improvement.policy import SAMPLES_FOR_MASKS
from offeval.policies import Policy, WeightedActions
from offeval.problem import Target


def with_masks_in_policy(target: Target) -> Target:
    """The policy, obeying the mask of the nearest logged state, on the same log without its masks."""
    problem = target.problem
    if problem.rows.masks is None:
        return target
    rows = problem.sample.rows
    assert rows.masks is not None
    embedding = Embedding.fit(problem.data.observation_schema, rows.states)
    nearest = NearestRows(rows.states, embedding, np.full(len(rows), np.inf))
    bare = problem.shared("without masks", lambda: problem.recast(_unmasked))
    return Target.of(bare, MaskedAsLogged(target.policy, nearest, rows.masks))


def _unmasked(data: Dataset) -> Dataset:
    logged, starts = replace(data.logged, masks=None, next_masks=None), replace(data.starts, masks=None)
    return replace(data, logged=logged, starts=starts)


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
