"""Off-policy policy gradient (Liu et al. 2019): the log's rows, weighted by ŵ, stand in for the policy's own."""

import copy
from collections.abc import Iterator
from typing import Any

import numpy as np

from offeval.arrays import Floats, slices
from offeval.errors import PolicyError
from offeval.improvement.log_oracle import LogOracle
from offeval.policies import Policy, as_policy
from offeval.policies.from_torch import _Network
from offeval.policies.networks import ROW_CELLS
from offeval.truth.checks import check_count


def policy_gradient(oracle: LogOracle, module: Any, optimizer: Any, *, iterations: int) -> Iterator[LogOracle]:
    """Train `module` in place, one step of `optimizer` for each fit. Yields the oracle of each new policy.

    The module maps a batch of observations to logits, or to a torch distribution over actions.
    """
    check_count(iterations, "iterations")
    oracle = oracle.about(_snapshot(module))
    for _ in range(iterations):
        optimizer.zero_grad()
        add_gradient(oracle, module)
        optimizer.step()
        oracle = oracle.about(_snapshot(module))
        yield oracle


def add_gradient(oracle: LogOracle, module: Any) -> None:
    """Add the gradient of minus the value to the module's `grad`s: −E ŵ Â ∇ log π / (1 − γ), at the oracle's policy."""
    import torch

    problem, rows = oracle.target.problem, oracle.target.problem.rows
    observations, actions = problem.data.observation_schema, problem.data.action_schema
    factors = _weighted_advantages(oracle) / problem.weight_scale
    for part in slices(len(rows), ROW_CELLS):
        output = _Network(module)._forward(observations.decode(rows.states[part]))
        if torch.is_tensor(output) or isinstance(output, torch.distributions.Categorical):
            logits = output if torch.is_tensor(output) else output.logits
            if not actions.is_finite or logits.shape[1:] != (actions.size,):
                raise PolicyError(
                    f"For {actions.space} the module must return a logit for each action, or a distribution."
                )
            if rows.masks is not None:
                logits = logits.masked_fill(torch.tensor(~rows.masks[part], device=logits.device), -torch.inf)
            log_probs = logits.log_softmax(dim=1)[np.arange(len(logits)), actions.indices(rows.actions[part])]
        else:
            like = next(module.parameters())
            taken = like.new_tensor(actions.decode(rows.actions[part])).reshape(output.batch_shape + output.event_shape)
            log_probs = output.log_prob(taken).reshape(len(taken), -1).sum(dim=1)
        (-log_probs.new_tensor(factors[part]) @ log_probs).backward()


def _weighted_advantages(oracle: LogOracle) -> Floats:
    rows, q = oracle.target.problem.rows, oracle.q_function.function
    baseline = q.average(rows.states, oracle.target.actions_at(rows.states, rows.masks, "baseline"))
    advantages = q.at(rows.states, rows.actions) - baseline
    # A negative weight is an error of the fit, and would push the wrong way.
    return rows.weights * (oracle.w_function.function.at(rows.states, rows.actions).clip(0) * advantages)[:, 0]


def _snapshot(module: Any) -> Policy:
    """A copy, so that an oracle goes on describing the policy that it was asked about."""
    return as_policy(copy.deepcopy(module), outputs="logits")
