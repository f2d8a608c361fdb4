"""Off-policy evaluation: what is a policy worth, judging by a log of other decisions?"""

from offeval.data import Dataset, Recorder, collect, load
from offeval.errors import DataError, OffevalError
from offeval.policies import Policy, as_policy
from offeval.spaces import Labels
from offeval.truth import MDP, monte_carlo

__all__ = [
    "MDP",
    "DataError",
    "Dataset",
    "Labels",
    "OffevalError",
    "Policy",
    "Recorder",
    "as_policy",
    "collect",
    "load",
    "monte_carlo",
]
