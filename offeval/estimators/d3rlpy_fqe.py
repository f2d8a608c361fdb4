"""d3rlpy's own fitted Q evaluation, for any of our policies."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from offeval.arrays import Encoded, Floats
from offeval.errors import SettingError, check_count, import_extra
from offeval.estimators.estimator import Estimator, Fit
from offeval.estimators.returns import influence_of, start_values
from offeval.functions.bellman import bellman_errors
from offeval.functions.embedding import Embedding
from offeval.functions.pair_functions import PointwiseFunction
from offeval.inference import Finding, Scores
from offeval.problem import Problem, Target
from offeval.spaces import Schema

LEFT_UNCOUNTED = 0.01
"""The share of the discounted future that the backups may leave out."""
FEWEST_STEPS = 2000
MOST_DEFAULT_STEPS = 500_000
LARGEST_HUBER_SHIFT = 0.05


@dataclass(frozen=True, eq=False)
class D3rlpyFQE(Estimator):
    """d3rlpy's networks, loss, optimiser and defaults, on standardised observations.

    Left alone, d3rlpy evaluates a policy's greedy action, hands the policy scaled observations, and takes states from
    the middle of episodes as starts. Here the policy's own actions at the raw states are drawn, and starts are real.
    """

    steps: int | None = None
    """Gradient steps. By default enough for the backups to reach 99% of the discounted future."""
    learning_rate: float = 1e-4
    batch_size: int = 100
    steps_per_backup: int = 100

    def __post_init__(self) -> None:
        check_count(1 if self.steps is None else self.steps, "steps")
        check_count(self.batch_size, "batch_size")
        check_count(self.steps_per_backup, "steps_per_backup")
        if not 0 < self.learning_rate < math.inf:
            raise SettingError(f"learning_rate must be above 0, not {self.learning_rate!r}.")

    def fit(self, target: Target) -> Fit:
        problem = target.problem
        if problem.horizon is not None:
            raise SettingError("d3rlpy's FQE has no horizon. Leave horizon out, or use FQE(Neural()).")
        needed = _backups_needed(problem) * self.steps_per_backup
        steps = self.steps or min(max(needed, FEWEST_STEPS), MOST_DEFAULT_STEPS)
        q = self._train(target, steps)
        at_starts = start_values(target, q)
        influence = influence_of(problem, at_starts, np.zeros(len(problem.rows)))
        errors = bellman_errors(target, q, problem.sample)[:, 0]
        findings = (_check_backups(steps, needed), _check_huber(problem, errors), STARTS_ONLY)
        return Fit(
            Scores(float(problem.starts.weights @ at_starts), influence),
            q,
            findings=tuple(filter(None, findings)),
            diagnostics={"backups": steps // self.steps_per_backup, "td_error": float(np.sqrt(np.mean(errors**2)))},
        )

    def _train(self, target: Target, steps: int) -> "Critic":
        d3rlpy = import_extra("d3rlpy", "d3rlpy")
        import torch

        problem, rows, rng = target.problem, target.problem.rows, target.problem.rng("d3rlpy")
        schema, policy = problem.data.action_schema, _NextActions()
        inputs = Inputs.of(problem)
        config = d3rlpy.ope.FQEConfig(
            gamma=problem.gamma,
            learning_rate=self.learning_rate,
            batch_size=self.batch_size,
            target_update_interval=self.steps_per_backup,
        )
        fqe = (d3rlpy.ope.DiscreteFQE if schema.is_finite else d3rlpy.ope.FQE)(policy, config, device=problem.device)
        # d3rlpy draws its first weights from PyTorch's global generator, and nothing after them.
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(int(rng.integers(2**63)))
            fqe.create_impl((inputs.states.size,), schema.size if schema.is_finite else inputs.continuous_size)
        cumulative = rows.weights.cumsum()
        for _ in range(steps):
            drawn = cumulative[:-1].searchsorted(rng.random(self.batch_size), side="right")
            next_actions = inputs.actions(target.next_actions[drawn].draw(rng))
            policy.actions = torch.as_tensor(next_actions, device=problem.device)
            batch = d3rlpy.dataset.TransitionMiniBatch(
                observations=inputs.states(rows.states[drawn]),
                actions=inputs.actions(rows.actions[drawn]),
                rewards=rows.rewards[drawn, None].astype(np.float32),
                next_observations=inputs.states(rows.next_states[drawn]),
                next_actions=next_actions,
                terminals=rows.terminated[drawn, None].astype(np.float32),
                intervals=np.ones((self.batch_size, 1), np.float32),
                transitions=(),
            )
            fqe.update(batch)
        linear = [layer for layer in fqe.impl.modules.q_funcs.modules() if isinstance(layer, torch.nn.Linear)]
        weights = tuple(layer.weight.numpy(force=True).T for layer in linear)
        return Critic(inputs, weights, tuple(layer.bias.numpy(force=True) for layer in linear))


class _NextActions:
    """Stands where d3rlpy expects a trained algorithm, and answers with the actions drawn for the current batch."""

    actions: Any = None

    @property
    def impl(self) -> "_NextActions":
        return self

    def predict_best_action(self, _observations: Any) -> Any:
        return self.actions


@dataclass(frozen=True, eq=False)
class Inputs:
    """States and actions as the network takes them."""

    states: Embedding
    action_schema: Schema
    continuous: Embedding | None

    @staticmethod
    def of(problem: Problem) -> "Inputs":
        data, sample = problem.data, problem.sample.rows
        continuous = None if data.action_schema.is_finite else Embedding.fit(data.action_schema, sample.actions)
        return Inputs(Embedding.fit(data.observation_schema, sample.states), data.action_schema, continuous)

    @property
    def continuous_size(self) -> int:
        return self.continuous.size if self.continuous else 0

    def actions(self, actions: Encoded) -> Floats:
        if self.continuous:
            return self.continuous(actions)
        return self.action_schema.indices(actions)[:, None].astype(np.float32)


@dataclass(frozen=True, eq=False)
class Critic(PointwiseFunction):
    """The trained network as arrays, so that a result can be saved, and used without d3rlpy."""

    inputs: Inputs
    weights: tuple[Floats, ...]
    biases: tuple[Floats, ...]

    @property
    def width(self) -> int:
        return max(map(len, self.weights)) * self.weights[-1].shape[1]

    def values(self, states: Encoded, actions: Encoded) -> Floats:
        signal, taken = self.inputs.states(states), self.inputs.actions(actions)
        if self.inputs.continuous:
            signal = np.hstack([signal, taken])
        for weights, biases in zip(self.weights[:-1], self.biases[:-1], strict=True):
            signal = np.maximum(signal @ weights + biases, 0)
        outputs = (signal @ self.weights[-1] + self.biases[-1]).astype(np.float64)
        return outputs if self.inputs.continuous else np.take_along_axis(outputs, taken.astype(int), axis=1)


STARTS_ONLY = Finding(
    "no-fitting-error",
    "d3rlpy's FQE gives no measure of its own error, so the interval counts the spread of the start states only.",
    "Use the value for comparison, and take intervals from the default estimator or FQE(Neural()).",
    blocks_trust=True,
)


def _backups_needed(problem: Problem) -> int:
    """At γ = 1, as many as the longest episode has steps, or as the log's rate of endings calls for."""
    if problem.gamma < 1:
        return math.ceil(math.log(LEFT_UNCOUNTED, problem.gamma)) if problem.gamma else 1
    ending = max(problem.tally.ending_share, 1e-9)
    return max(int(problem.row_steps.max()) + 1, math.ceil(-math.log(LEFT_UNCOUNTED) / ending))


def _check_backups(steps: int, needed: int) -> Finding | None:
    if steps >= needed:
        return None
    message = f"d3rlpy's FQE has not converged: it took {steps:,} steps, and this discount needs about {needed:,}."
    return Finding("not-converged", message, f"Set steps={needed} or more.", blocks_trust=True)


def _check_huber(problem: Problem, errors: Floats) -> Finding | None:
    """Huber's loss balances the errors clipped to ±1. What the clipping cuts off is a bias in every backup."""
    sample = problem.sample.rows
    shift = float(np.average(errors - errors.clip(-1, 1), weights=sample.weights))
    typical = float(np.average(np.abs(sample.rewards), weights=sample.weights))
    if not problem.data.action_schema.is_finite or abs(shift) <= LARGEST_HUBER_SHIFT * typical:
        return None
    return Finding(
        "huber-loss",
        f"For discrete actions d3rlpy uses Huber's loss, which discounts large errors: here by {shift:+.3g} a step.",
        "Use FQE(Neural()), whose loss is squared.",
        blocks_trust=True,
    )
