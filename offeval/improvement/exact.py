"""The oracle that knows the true values."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from offeval.arrays import Floats
from offeval.functions import FittedFunction
from offeval.functions.pair_functions import TableFunction
from offeval.improvement.oracle import Oracle
from offeval.improvement.support import Support
from offeval.inference import Difference, Scores
from offeval.policies import Policy, as_policy
from offeval.spaces import Schema
from offeval.truth import MDP


@dataclass(frozen=True, eq=False)
class ExactOracle(Oracle):
    """True values, from a known `MDP`. Make it with `ExactOracle.of`."""

    mdp: MDP
    table: Floats
    discount: float
    everywhere: Support
    acting: Policy

    @staticmethod
    def of(mdp: MDP, policy: Any, gamma: float, support: Support | None = None) -> "ExactOracle":
        acting = as_policy(policy).on(mdp.observation_space, mdp.action_space)
        support = support or Support.everywhere(Schema(mdp.observation_space), Schema(mdp.action_space))
        return ExactOracle(mdp, mdp.table(acting), gamma, support, acting)

    @property
    def policy(self) -> Policy:
        return self.acting

    @property
    def gamma(self) -> float:
        return self.discount

    @property
    def support(self) -> Support:
        return self.everywhere

    @property
    def noise(self) -> float:
        return 0.0

    @cached_property
    def scores(self) -> Scores:
        return Scores(self.mdp.value(self.table, self.gamma), np.zeros(0))

    @cached_property
    def q_function(self) -> FittedFunction:
        schemas = self.support.observation_schema, self.support.action_schema
        return FittedFunction(TableFunction(self._q, *schemas), *schemas)

    def about(self, policy: Any) -> "ExactOracle":
        return ExactOracle.of(self.mdp, policy, self.gamma, self.support)

    def policy_advantage(self, candidate: Any) -> Difference:
        advantages = ((self.mdp.table(as_policy(candidate)) - self.table) * self._q).sum(axis=1)
        occupancy = self.mdp.occupancy(self.table, self.gamma).sum(axis=1)
        return Difference.of(Scores(float(occupancy[occupancy > 0] @ advantages[occupancy > 0]), np.zeros(0)), 0.95)

    @cached_property
    def _q(self) -> Floats:
        return self.mdp.q(self.table, self.gamma)
