"""True values, for problems whose rules or simulator are at hand. Estimators never see these."""

from offeval.truth.mdp import MDP

__all__ = ["MDP"]
