"""What the theory asks of a known problem: the optimal discriminators, and how well the log covers the target.

Every distribution and function here is a (states, actions) table. D is `log_distribution`. By default ν is D and
the starts with the target's actions in equal parts, and η is D.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from offeval.arrays import Floats
from offeval.errors import SettingError
from offeval.truth.checks import as_distribution
from offeval.truth.mdp import MDP, PolicyOrTable, density_ratio


@dataclass(frozen=True)
class Coverage:
    """Largest ratios of one distribution to another. Each is infinite where the second misses part of the first."""

    target: float
    """‖d^π / D‖∞, the largest weight."""
    from_nu: float
    """‖d^π_ν / D‖∞, for the occupancy when starting from ν. It bounds w*."""
    starts: float
    """‖μ₀π / ν‖∞, which carries the error of q over to J_q."""
    log: float
    """‖D / η‖∞, which carries the error of w over to J_w."""
    next_states: float
    """C_s: the log's next states over its states."""
    actions: float
    """C_a: the target's probabilities over the behaviour's, in the log's states."""


def optimal_w_discriminator(
    mdp: MDP,
    policy: PolicyOrTable,
    log_distribution: ArrayLike,
    gamma: float,
    nu: ArrayLike | None = None,
    slope: Callable[[Floats], Floats] | None = None,
) -> Floats:
    """w* of the value problem: D ∘ w* = (I − γPᵀ)⁻¹ (ν ∘ f′(q^π)). It is infinite where it needs pairs that D lacks.

    `slope` is f′, from table to table. The default suits f = ½x²; for a prior pass `lambda q: q - prior`.
    """
    log, _, nu, _ = _distributions(mdp, policy, log_distribution, nu, None)
    q = mdp.q(policy, gamma)
    pull = np.where(nu > 0, nu * (slope(q) if slope else q), 0)
    return density_ratio(mdp.bellman(policy, gamma).visits(pull), log)


def optimal_q_discriminator(
    mdp: MDP,
    policy: PolicyOrTable,
    log_distribution: ArrayLike,
    gamma: float,
    eta: ArrayLike | None = None,
    slope: Callable[[Floats], Floats] | None = None,
) -> Floats:
    """q* of the weight problem: (I − γP)⁻¹ (f′(w^π) ∘ η / D). `slope` is f′, as for `optimal_w_discriminator`."""
    log, _, _, eta = _distributions(mdp, policy, log_distribution, None, eta)
    w, emphasis = mdp.w(policy, log, gamma), density_ratio(eta, log)
    if np.isinf(w).any() or np.isinf(emphasis).any():
        raise SettingError("q* exists only where the log's distribution covers both the target's occupancy and eta.")
    return mdp.bellman(policy, gamma).returns((slope(w) if slope else w) * emphasis)


def coverage(
    mdp: MDP,
    policy: PolicyOrTable,
    log_distribution: ArrayLike,
    gamma: float,
    nu: ArrayLike | None = None,
    eta: ArrayLike | None = None,
) -> Coverage:
    """The coefficients that the bounds depend on."""
    log, starts, nu, eta = _distributions(mdp, policy, log_distribution, nu, eta)
    bellman, states = mdp.bellman(policy, gamma), log.sum(axis=1)
    is_logged = states > 0
    return Coverage(
        target=_largest_ratio(mdp.occupancy(policy, gamma), log),
        from_nu=_largest_ratio(mdp.occupancy(policy, gamma, start=nu), log),
        starts=_largest_ratio(starts, nu),
        log=_largest_ratio(log, eta),
        next_states=_largest_ratio(bellman.continuation.T @ log.ravel(), states),
        actions=_largest_ratio(bellman.policy[is_logged], log[is_logged] / states[is_logged, None]),
    )


def approximation_error(
    mdp: MDP,
    policy: PolicyOrTable,
    log_distribution: ArrayLike,
    gamma: float,
    q_class: ArrayLike,
    w_class: ArrayLike,
    nu: ArrayLike | None = None,
    prior: ArrayLike = 0,
) -> float:
    """ε_approx of the value problem with f = ½(x − prior)², for finite classes given as lists of tables."""
    log, _, nu, _ = _distributions(mdp, policy, log_distribution, nu, None)
    qs, ws, prior = np.asarray(q_class, float), np.asarray(w_class, float), np.asarray(prior, float)
    if not qs.shape[1:] == ws.shape[1:] == mdp.shape:
        raise SettingError(f"q_class and w_class must each be a list of tables of shape {mdp.shape}.")
    best_w = optimal_w_discriminator(mdp, policy, log, gamma, nu, lambda q: q - prior)
    if np.isinf(best_w).any():
        return np.inf
    bellman = mdp.bellman(policy, gamma)
    residuals = np.array([log * (mdp.mean_rewards + bellman.ahead(q) - q) for q in qs])
    games = np.einsum("qsa,wsa->qw", residuals, ws)
    excess = (nu * ((qs - prior) ** 2 - (mdp.q(policy, gamma) - prior) ** 2) / 2).sum(axis=(1, 2))
    best_games = (residuals * best_w).sum(axis=(1, 2))
    of_q_class = np.abs(games + excess[:, None]).max(axis=1).min()
    of_w_class = np.abs(games - best_games[:, None]).max(axis=0).min()
    return float(of_q_class + of_w_class)


def _distributions(
    mdp: MDP, policy: PolicyOrTable, log_distribution: ArrayLike, nu: ArrayLike | None, eta: ArrayLike | None
) -> tuple[Floats, Floats, Floats, Floats]:
    """D, μ₀π, ν and η."""
    log = as_distribution(log_distribution, mdp.shape, "log_distribution")
    starts = mdp.start[:, None] * mdp.table(policy)
    return (
        log,
        starts,
        (log + starts) / 2 if nu is None else as_distribution(nu, mdp.shape, "nu"),
        log if eta is None else as_distribution(eta, mdp.shape, "eta"),
    )


def _largest_ratio(mass: Floats, base: Floats) -> float:
    return float(density_ratio(mass, base).max())
