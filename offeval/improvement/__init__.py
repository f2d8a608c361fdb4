"""From values to better policies: the advantage oracle, and the methods that consume it."""

from offeval.improvement.checkpoints import CheckpointEvaluator
from offeval.improvement.cpi import Step, policy_iteration
from offeval.improvement.exact import ExactOracle
from offeval.improvement.gradient import policy_gradient
from offeval.improvement.improve import Improvement, improve
from offeval.improvement.log_oracle import LogOracle, advantage_oracle
from offeval.improvement.online import Round, online_cpi
from offeval.improvement.oracle import Oracle
from offeval.improvement.policy import ImprovedPolicy
from offeval.improvement.politex import politex

__all__ = [
    "CheckpointEvaluator",
    "ExactOracle",
    "ImprovedPolicy",
    "Improvement",
    "LogOracle",
    "Oracle",
    "Round",
    "Step",
    "advantage_oracle",
    "improve",
    "online_cpi",
    "policy_gradient",
    "policy_iteration",
    "politex",
]
