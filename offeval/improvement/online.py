"""Conservative policy iteration in an env, where every round's episodes serve all later rounds."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from offeval.data import Dataset, collect
from offeval.data.rows import EpisodeIndex, Starts, Transitions
from offeval.errors import check_count
from offeval.estimators import Measure
from offeval.improvement.cpi import Step, StepSize, check_step, next_step
from offeval.improvement.log_oracle import LogOracle, quick_estimator
from offeval.improvement.oracle import ACTION_DRAWS, Oracle
from offeval.policies import Policy, as_policy
from offeval.policies.factored import can_be_listed
from offeval.problem import Problem, Target
from offeval.spaces import Schema


@dataclass(frozen=True, eq=False)
class Round:
    policy: Policy
    """The policy after this round, without exploration."""
    step: Step | None
    """None where no gain could be shown yet."""
    data: Dataset
    """All that was collected so far. Its length is the number of env steps."""


def pooled_oracle(data: Dataset, latest: Dataset, policy: Policy, gamma: float) -> Oracle:
    """All past rows in the Bellman term; in ν only the latest episodes, discounted."""
    assert latest.episodes is not None
    problem, measure = Problem(data, gamma), Measure.samples(latest.observations, None, gamma**latest.episodes.steps)
    return LogOracle(Target.of(problem, policy), quick_estimator(problem, measure))


def online_cpi(
    env: Any,
    policy: Any,
    *,
    gamma: float,
    rounds: int,
    episodes: int,
    exploration: float = 0.2,
    step: StepSize = "search",
    oracle: Callable[[Dataset, Dataset, Policy, float], Oracle] = pooled_oracle,
    max_steps: int | None = None,
    obey_masks: bool = False,
    level: float = 0.95,
    seed: int = 0,
) -> Iterator[Round]:
    """Each round runs the policy for `episodes` episodes, with uniform actions at the rate `exploration`, and steps.

    `oracle` maps all the data, the latest round's, the policy and gamma to that policy's oracle.
    """
    check_step(step)
    check_count(rounds, "rounds")
    spaces = [
        getattr(env, f"single_{name}", getattr(env, name, None)) for name in ("observation_space", "action_space")
    ]
    current, data = as_policy(policy), None
    for round_seed in np.random.default_rng(seed).integers(2**31, size=rounds).tolist():
        behavior = _listed(current.epsilon_greedy(exploration), spaces, round_seed)
        latest = collect(env, behavior, episodes=episodes, seed=round_seed, max_steps=max_steps, obey_masks=obey_masks)
        data = latest if data is None else _joined(data, latest)
        before = oracle(data, latest, current, gamma)
        # No caution about rare actions: trying one is how the next round finds out.
        after, taken = next_step(before, 0.0, step, level) or (before, None)
        current = after.policy
        yield Round(current, taken, data)


def _listed(policy: Policy, spaces: list[Any], seed: int) -> Policy:
    """As a table of probabilities where it can be one: the collector then asks once about each discrete state."""
    if None in spaces or not can_be_listed(actions := Schema(spaces[1])):
        return policy
    policy, observations, rng = policy.on(*spaces), Schema(spaces[0]), np.random.default_rng(seed)
    return Policy.from_probs(
        lambda seen: policy.weighted_actions(observations.encode(seen), rng, ACTION_DRAWS).probs(actions)
    )


def _joined(first: Dataset, second: Dataset) -> Dataset:
    """Two logs that `collect` made in one env."""
    assert first.episodes is not None
    assert second.episodes is not None
    assert second.starts.episodes is not None
    count = len(first.episodes)
    return replace(
        first,
        logged=Transitions.joined([first.logged, replace(second.logged, episodes=second.logged.episodes + count)]),
        starts=Starts.joined([first.starts, replace(second.starts, episodes=second.starts.episodes + count)]),
        episodes=EpisodeIndex.joined([first.episodes, second.episodes]),
    )
