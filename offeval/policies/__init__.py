"""Policies: the interface, and one adapter for each library."""

from offeval.policies.convert import as_policy
from offeval.policies.policy import DeterministicPolicy, FinitePolicy, Policy
from offeval.policies.weighted import WeightedActions

__all__ = ["DeterministicPolicy", "FinitePolicy", "Policy", "WeightedActions", "as_policy"]
