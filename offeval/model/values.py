"""A policy's value function, learned from its runs in the model and from logged rows. It is fitted on first use."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from offeval.arrays import Encoded, Floats, Ints, draw_places
from offeval.devices import CPU, usable_or_cpu
from offeval.functions.pair_functions import PointwiseFunction
from offeval.model.losses import SquaredLoss
from offeval.model.network import DenseNetwork
from offeval.model.rollouts import Layer
from offeval.model.world import PairInputs
from offeval.problem import Target
from offeval.problem.memory import Allowance

WIDTHS = (64,) * 4
STEPS = 1200
STEPS_PER_BACKUP = 40
BATCH = 512
RATE = 0.015
TRACE_DECAY = 0.9
LOGGED_ROWS = 16_384
LOGGED_SHARE = 0.25


@dataclass(frozen=True, eq=False)
class NetworkFunction(PointwiseFunction):
    inputs: PairInputs
    network: DenseNetwork
    level: float
    spread: float

    def values(self, states: Encoded, actions: Encoded) -> Floats:
        return self.of_inputs(self.inputs(states, actions))

    def of_inputs(self, inputs: Floats) -> Floats:
        return self.level + self.spread * self.network(inputs).astype(np.float64)


@dataclass(frozen=True, eq=False)
class LazyValues(PointwiseFunction):
    """Holds all that the fit needs of the policy, so that it does not matter if the policy changes in the meantime."""

    inputs: PairInputs
    trace: list[Layer]
    logged_pairs: Floats
    logged_next: Floats
    logged_rewards: Floats
    logged_discounts: Floats
    gamma: float
    bounds: tuple[float, float]
    seed: int
    device: str

    @staticmethod
    def of(target: Target, inputs: PairInputs, trace: list[Layer], bounds: tuple[float, float]) -> PointwiseFunction:
        """Where many policies' traces would fill the memory, the later ones are fitted at once and dropped."""
        problem, rng = target.problem, target.problem.rng("values")
        places = rng.choice(len(problem.rows), LOGGED_ROWS, p=problem.rows.weights)
        rows, following = problem.rows[places], target.next_actions[places].draw(rng)
        logged, logged_next = inputs(rows.states, rows.actions), inputs(rows.next_states, following)
        discounts = problem.discounts[places]
        lazy = LazyValues(
            inputs,
            trace,
            logged,
            logged_next,
            rows.rewards,
            discounts,
            problem.gamma,
            bounds,
            problem.seed,
            problem.device,
        )
        size = 2 * logged.nbytes + sum(layer.states.nbytes + layer.actions.nbytes for layer in trace)
        return lazy if problem.shared("traces", Allowance).grants(size) else lazy.resolved()

    def values(self, states: Encoded, actions: Encoded) -> Floats:
        return self.resolved().values(states, actions)

    def resolved(self) -> NetworkFunction:
        return self._fitted

    @cached_property
    def _fitted(self) -> NetworkFunction:
        rng = np.random.default_rng(self.seed)
        traced = np.concatenate([self.inputs(layer.states, layer.actions) for layer in self.trace])
        first = self._trace_returns(np.full(len(traced), self._mean_return()), decay=1.0)
        level, spread = float(first.mean()), float(first.std()) + 1e-2 * abs(float(first.mean())) + 1e-12
        loss = SquaredLoss(np.r_[(first - level) / spread, np.zeros(LOGGED_ROWS)])
        start = DenseNetwork.random([traced.shape[1], *WIDTHS, 1], rng, usable_or_cpu(self.device))
        training = start.training(np.vstack([traced, self.logged_pairs]), self._batches(rng), loss.slopes, RATE)
        for step, network in enumerate(training, start=1):
            if step % STEPS_PER_BACKUP == 0 and step < STEPS:
                fitted = NetworkFunction(self.inputs, network, level, spread)
                loss.wanted[:] = (self._backups(fitted, traced) - level) / spread
        return NetworkFunction(self.inputs, network.to(CPU), level, spread)

    def _batches(self, rng: np.random.Generator) -> Ints:
        """Places among the traced pairs, then the logged ones. Early steps matter most, but late ones count too."""
        traced = np.concatenate([layer.weight**0.5 * layer.has_target for layer in self.trace])
        chances = np.r_[(1 - LOGGED_SHARE) * traced / traced.sum(), np.full(LOGGED_ROWS, LOGGED_SHARE / LOGGED_ROWS)]
        return draw_places(chances, STEPS * BATCH, rng).reshape(STEPS, BATCH)

    def _backups(self, q: NetworkFunction, traced: Floats) -> Floats:
        on_trace = self._trace_returns(q.of_inputs(traced)[:, 0].clip(*self.bounds), TRACE_DECAY)
        following = q.of_inputs(self.logged_next)[:, 0].clip(*self.bounds)
        return np.r_[on_trace, self.logged_rewards + self.logged_discounts * following]

    def _mean_return(self) -> float:
        reward = np.concatenate([layer.rewards for layer in self.trace]).mean()
        end_chance = np.concatenate([layer.end_chances for layer in self.trace]).mean()
        return float(np.clip(reward / (1 - self.gamma * (1 - end_chance) + 1e-9), *self.bounds))

    def _trace_returns(self, values: Floats, decay: float) -> Floats:
        """λ-returns along the trace. A run that stopped without ending keeps its present value."""
        by_layer = np.split(values, np.cumsum([len(layer.states) for layer in self.trace])[:-1])
        returns, following = [], np.zeros(0)
        for layer, present in zip(self.trace[::-1], by_layer[::-1], strict=True):
            backed_up = np.where(layer.has_target, layer.rewards, present)
            if len(following):
                backed_up[layer.going_on] += self.gamma * (1 - layer.end_chances[layer.going_on]) * following
            else:
                backed_up[layer.going_on] = present[layer.going_on]
            returns.append(backed_up)
            following = decay * backed_up + (1 - decay) * present
        return np.concatenate(returns[::-1])
