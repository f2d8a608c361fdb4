"""Off-policy policy gradient (Liu et al. 2019): the log's rows, weighted by ŵ, stand in for the policy's own."""

import copy
from collections.abc import Iterator
from typing import Any

from offeval.arrays import Bools, Encoded, slices
from offeval.errors import PolicyError, check_count
from offeval.improvement.log_oracle import LogOracle
from offeval.policies import Policy, as_policy
from offeval.policies.networks import ROW_CELLS
from offeval.policies.torch_network import TorchNetwork
from offeval.spaces import Schema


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
    """Add the gradient of minus the value, at the oracle's policy, to the module's `grad`s.

    That is −E ŵ E_π Â ∇ log π / (1 − γ). ŵ weights the logged states, and the policy supplies the actions: at a logged
    action that the policy seldom takes, a huge ∇ log π would multiply the error of ŵ.
    """
    problem, rows, q = oracle.target.problem, oracle.target.problem.rows, oracle.q_function.function
    visits = rows.weights[:, None] * oracle.w_function.function.at(rows.states, rows.actions) / problem.weight_scale
    choices = oracle.target.actions_at(rows.states, rows.masks, "gradient")
    for part in slices(len(rows), ROW_CELLS + choices.choices):
        states, actions, chances = rows.states[part], choices[part].per_state, choices.weights[part]
        values = q.at(states.repeat(choices.choices, axis=0), actions.reshape(-1, actions.shape[2])).reshape(
            chances.shape
        )
        advantages = values - (chances * values).sum(axis=1, keepdims=True)
        output = TorchNetwork(module).forward(problem.data.observation_schema.decode(states))
        masks = None if rows.masks is None else rows.masks[part]
        log_probs = _log_probs(output, actions, masks, problem.data.action_schema, next(module.parameters()))
        (-log_probs.new_tensor(visits[part] * chances * advantages) * log_probs).sum().backward()


def _log_probs(output: Any, actions: Encoded, masks: Bools | None, schema: Schema, like: Any) -> Any:
    """(states, choices), for actions of shape (states, choices, action columns). `like` gives dtype and device."""
    import torch

    if isinstance(output, torch.distributions.Categorical):
        output = output.logits
    if torch.is_tensor(output):
        if not schema.is_finite or output.shape[1:] != (schema.size,):
            raise PolicyError(f"For {schema.space} the module must return a logit for each action, or a distribution.")
        logits = output if masks is None else output.masked_fill(torch.tensor(~masks, device=output.device), -1e30)
        return logits.log_softmax(dim=1).gather(1, torch.tensor(schema.indices(actions), device=output.device))
    states, choices, _ = actions.shape
    drawn = like.new_tensor(actions.swapaxes(0, 1).copy()).reshape(choices, *output.batch_shape, *output.event_shape)
    return output.log_prob(drawn).reshape(choices, states, -1).sum(dim=2).T


def _snapshot(module: Any) -> Policy:
    """A copy, so that an oracle goes on describing the policy that it was asked about."""
    return as_policy(copy.deepcopy(module), outputs="logits")
