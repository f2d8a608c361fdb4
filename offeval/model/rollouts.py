"""Running a policy in the learned model, from the log's start states."""

from dataclasses import dataclass

import numpy as np

from offeval.arrays import Bools, Encoded, Floats, Ints
from offeval.model.world import World, is_narrow
from offeval.problem import Target

STEPS_BY_EFFORT = {"quick": 25_000, "default": 80_000, "thorough": 500_000}
NARROW_STEPS_BY_EFFORT = STEPS_BY_EFFORT | {"default": 240_000, "thorough": 1_000_000}
RUNS = (256, 16_384)
NEGLIGIBLE_WEIGHT = 1e-3
FEWEST_AFTER_THINNING = 16
TRACED_STEPS = 30_000
LONGEST_RUN = 20_000


@dataclass(frozen=True, eq=False)
class Layer:
    """The traced runs at one step."""

    states: Encoded
    actions: Encoded
    rewards: Floats
    end_chances: Floats
    weight: float
    """What one run's reward at this step adds to the value, up to a common factor."""
    going_on: Ints
    """The runs that make up the next layer."""

    @property
    def has_target(self) -> Bools:
        """The runs whose future is known: they go on, or they are sure to end."""
        is_known = self.end_chances > 0.99
        is_known[self.going_on] = True
        return is_known


@dataclass(frozen=True, eq=False)
class Rollouts:
    returns: Floats
    starts: Ints
    """The start state of each run."""
    unfinished: float
    """The discounted share of the runs that were still going when time ran out."""
    trace: list[Layer]

    @property
    def value(self) -> float:
        return float(self.returns.mean())

    @property
    def standard_error(self) -> float:
        """The noise of the simulation alone: runs from one start are compared with each other, where there are any."""
        repeats = self.starts[1:] == self.starts[:-1]
        gaps = np.diff(self.returns)
        return float(np.sqrt(np.mean((gaps[repeats] if repeats.mean() > 0.4 else gaps) ** 2) / 2 / len(self.returns)))

    def occupancy_sample(self, count: int, rng: np.random.Generator) -> tuple[Encoded, Encoded]:
        """States and actions drawn from the policy's discounted occupancy in the model."""
        weights = np.concatenate([np.full(len(layer.states), layer.weight) for layer in self.trace])
        drawn = rng.choice(len(weights), count, p=weights / weights.sum())
        states, actions = zip(*((layer.states, layer.actions) for layer in self.trace), strict=True)
        return np.concatenate(states)[drawn], np.concatenate(actions)[drawn]


def roll_out(world: World, target: Target, budget_share: float, rng: np.random.Generator) -> Rollouts:
    """Late steps count for little, so each time the discount falls to a quarter, half the runs stop and share the
    future of the other half.
    """
    problem = target.problem
    typical_length = min(1 / (1 - problem.rows.weights @ problem.discounts + 1e-9), problem.horizon or np.inf)
    steps = (NARROW_STEPS_BY_EFFORT if is_narrow(problem) else STEPS_BY_EFFORT)[problem.effort]
    count = int(np.clip(budget_share * steps / typical_length, *RUNS))
    starts = _evenly_drawn(problem.starts.weights, count, rng)
    order = rng.permutation(len(starts))
    states, slots = problem.starts.states[starts[order]], np.argsort(order)  # slots: the live run that pays each run
    returns, trace = np.zeros(len(starts)), []
    traced, discount, thinned_at, share = int(max(RUNS[0], TRACED_STEPS / typical_length)), 1.0, 1.0, 1
    for _ in range(problem.horizon or LONGEST_RUN):
        actions = target.policy.weighted_actions(states, rng, 1).draw(rng)
        step = world.step(states, actions, rng)
        returns += discount * np.append(step.rewards, 0)[slots]
        going_on = np.flatnonzero(rng.random(len(states)) >= step.end_chances)
        new_slots = np.full(len(states) + 1, -1)
        new_slots[going_on] = np.arange(len(going_on))
        weight, discount = discount * share, discount * problem.gamma
        if discount < thinned_at / 4 and len(going_on) > FEWEST_AFTER_THINNING:
            going_on, new_slots, thinned_at, share = going_on[::2], new_slots // 2, discount, 2 * share
        if traced:
            followed = going_on[going_on < traced]
            kept = np.arange(min(traced, len(states)))
            trace.append(
                Layer(states[kept], actions[kept], step.rewards[kept], step.end_chances[kept], weight, followed)
            )
            traced = len(followed)
        states, slots = step.next_states[going_on], new_slots[slots]
        remaining = discount * float(np.mean(slots >= 0))
        if remaining < NEGLIGIBLE_WEIGHT * (1 if problem.gamma < 1 else 1e-3):
            # What little is left is paid at the last step's rate.
            if problem.gamma < 1 and problem.horizon is None:
                returns += discount / (1 - problem.gamma) * np.append(step.rewards[going_on], 0)[slots]
            return Rollouts(returns, starts, 0.0, trace)
    return Rollouts(returns, starts, 0.0 if problem.horizon else remaining, trace)


def _evenly_drawn(weights: Floats, count: int, rng: np.random.Generator) -> Ints:
    """Systematic sampling, in order. Equally likely starts are each used equally often."""
    count = count if count < len(weights) else round(count / len(weights)) * len(weights)
    points = (np.arange(count) + rng.uniform(0.01, 0.99)) / count
    return np.searchsorted(weights.cumsum(), points).clip(max=len(weights) - 1)
