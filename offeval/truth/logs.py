"""From a known MDP's outcomes to a `Dataset`, of episodes or of loose tuples."""

from typing import TYPE_CHECKING

import numpy as np

from offeval.arrays import Floats, Ints, draw_columns
from offeval.data import Dataset, Episodes
from offeval.truth.outcomes import Outcomes

if TYPE_CHECKING:
    from offeval.truth.mdp import MDP


def labels(mdp: "MDP", pairs: Ints) -> tuple[Ints, Ints]:
    """The observation and the action of each numbered pair."""
    states, actions = np.divmod(pairs, mdp.shape[1])
    return mdp.observation_space.start + states, mdp.action_space.start + actions


def tuples(
    mdp: "MDP", rows: Ints, starts: Ints, weights: Floats | None = None, start_weights: Floats | None = None
) -> Dataset:
    """These rows of the outcomes, and these start states."""
    steps = mdp.outcomes[rows]
    observations, actions = labels(mdp, steps.pairs)
    return Dataset.from_transitions(
        observations=observations,
        actions=actions,
        rewards=steps.rewards,
        next_observations=mdp.observation_space.start + steps.next_states,
        terminated=steps.terminated,
        weights=weights,
        initial_observations=mdp.observation_space.start + starts,
        initial_weights=start_weights,
        observation_space=mdp.observation_space,
        action_space=mdp.action_space,
    )


def episodes(mdp: "MDP", table: Floats, count: int, max_steps: int, rng: np.random.Generator) -> Dataset:
    """Episodes of the policy that has this table."""
    steps, lengths = _roll_out(mdp, table, count, max_steps, rng)
    observations, actions = labels(mdp, steps.pairs)
    last = steps[lengths.cumsum() - 1]
    return Dataset.from_episodes(
        Episodes(
            observations=observations,
            actions=actions,
            rewards=steps.rewards,
            lengths=lengths,
            terminated=last.terminated,
            has_final=np.ones(count, bool),
            final_observations=mdp.observation_space.start + last.next_states,
            action_probs=table.ravel()[steps.pairs],
            observation_space=mdp.observation_space,
            action_space=mdp.action_space,
        )
    )


def _roll_out(mdp: "MDP", table: Floats, count: int, max_steps: int, rng: np.random.Generator) -> tuple[Outcomes, Ints]:
    """Run all episodes side by side. Gives their steps, laid end to end, and their lengths."""
    states: Ints = rng.choice(len(mdp.start), count, p=mdp.start)
    running, owners, drawn = np.arange(count), [], []
    for _ in range(max_steps):
        rows = mdp.outcomes.draw(states * mdp.shape[1] + draw_columns(table[states], rng), rng)
        owners.append(running)
        drawn.append(rows)
        goes_on = ~mdp.outcomes.terminated[rows]
        running, states = running[goes_on], mdp.outcomes.next_states[rows[goes_on]]
        if not len(running):
            break
    owner = np.concatenate(owners)
    return mdp.outcomes[np.concatenate(drawn)[owner.argsort(kind="stable")]], np.bincount(owner)
