"""True values, for problems whose rules or simulator are at hand. Estimators never see these."""

from offeval.truth.bounds import (
    Capacity,
    doubly_robust_bound,
    q_error_bound,
    q_return_bound,
    w_error_bound,
    w_return_bound,
)
from offeval.truth.duals import (
    Coverage,
    approximation_error,
    coverage,
    optimal_q_discriminator,
    optimal_w_discriminator,
)
from offeval.truth.mdp import MDP
from offeval.truth.simulation import SimulatedValue, monte_carlo

__all__ = [
    "MDP",
    "Capacity",
    "Coverage",
    "SimulatedValue",
    "approximation_error",
    "coverage",
    "doubly_robust_bound",
    "monte_carlo",
    "optimal_q_discriminator",
    "optimal_w_discriminator",
    "q_error_bound",
    "q_return_bound",
    "w_error_bound",
    "w_return_bound",
]
