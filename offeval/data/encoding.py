"""The one way from episodes, or from loose tuples, to checked and encoded transitions."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from offeval.arrays import Batch, Bools, Encoded, Floats, Ints
from offeval.data.censoring import censoring_weights
from offeval.data.episodes import Episodes
from offeval.data.fields import batch_field, mask_field, number_field, probability_field, refuse_rows, weight_field
from offeval.data.origin import Origin
from offeval.data.rows import EpisodeIndex, Starts, Transitions
from offeval.spaces import (
    Labels,
    RowIndex,
    Schema,
    batch_length,
    concatenate,
    infer_space,
    map_leaves,
    take,
    with_names,
)


@dataclass(frozen=True, eq=False)
class Encoder:
    """Encodes the fields of one log, and reports faults in its source's terms."""

    observations: Schema
    actions: Schema
    origin: Origin

    @staticmethod
    def for_log(
        observations: list[Batch],
        actions: Batch,
        observation_space: spaces.Space[Any] | None,
        action_space: spaces.Space[Any] | None,
        origin: Origin,
    ) -> "Encoder":
        """Spaces that are not given are read off the values, and the origin notes that they were."""
        assumptions = []
        if observation_space is None:
            with origin.naming("observations"):
                observation_space = infer_space(concatenate(observations))
            assumptions.append(f"No observation space was given; observations were read as {observation_space}.")
        if action_space is None:
            action_space = infer_space(actions)
            assumptions.append(f"No action space was given; actions were read as {action_space}.")
            if isinstance(action_space, Labels):
                assumptions[-1] += " A policy's unnamed probabilities follow that order."
        observation_space = with_names(observation_space, origin.columns.get("observations", ()))
        origin = replace(origin, assumptions=(*origin.assumptions, *assumptions))
        return Encoder(Schema(observation_space), Schema(action_space), origin)

    def states(self, batch: Batch, name: str, steps: Ints | None = None) -> Encoded:
        with self.origin.naming(name, self.observations, steps):
            return self.observations.encode(batch)

    def transitions(
        self,
        *,
        states: Encoded,
        actions: Batch,
        rewards: ArrayLike,
        next_states: Encoded,
        terminated: Bools,
        weights: Floats,
        episodes: Ints,
        action_probs: ArrayLike | None,
        action_masks: ArrayLike | None,
    ) -> Transitions:
        rows, origin = len(states), self.origin
        with origin.naming("actions", self.actions):
            encoded_actions = self.actions.encode(actions)
        masks = mask_field(action_masks, "action_masks", rows, self.actions, origin)
        if masks is not None:
            is_allowed = masks[np.arange(rows), self.actions.indices(encoded_actions)]
            problem = "the mask forbids the logged action. True must mean allowed, in the action space's order."
            refuse_rows(~is_allowed, problem, "action_masks", origin)
        return Transitions(
            states=states,
            actions=encoded_actions,
            rewards=number_field(rewards, "rewards", rows, origin),
            next_states=next_states,
            terminated=terminated,
            weights=weights,
            episodes=episodes,
            action_probs=probability_field(action_probs, rows, self.actions, origin),
            masks=masks,
        )

    def starts_apart(self, observations: Batch, weights: ArrayLike | None, rows: Transitions) -> Starts:
        apart = replace(self, origin=Origin(self.origin.name))  # the log's row numbers do not apply here
        if not batch_length(observations):
            raise apart.origin.error("it is empty. Give at least one start.", column="initial_observations")
        states = apart.states(observations, "initial_observations")
        start_weights = weight_field(weights, "initial_weights", len(states), apart.origin)
        return Starts(states, start_weights, None, masks_at(states, rows))


def encode_episodes(episodes: Episodes, initial_observations: Any) -> tuple[Encoder, Transitions, Starts, EpisodeIndex]:
    given_starts = None
    if initial_observations is not None:
        space = episodes.observation_space
        given_starts = batch_field(initial_observations, "initial_observations", None, space, episodes.origin)
    has_final, finals = _stored_finals(episodes)
    index = EpisodeIndex(episodes.lengths, episodes.terminated, has_final)
    encoder = Encoder.for_log(
        [batch for batch in (episodes.observations, finals, given_starts) if batch is not None],
        episodes.actions,
        episodes.observation_space,
        episodes.action_space,
        episodes.origin,
    )
    states, last_rows = encoder.states(episodes.observations, "observations"), index.last_rows
    next_states = np.ascontiguousarray(np.roll(states, -1, axis=0))
    next_states[last_rows] = states[last_rows]
    if finals is not None:
        final_states = encoder.states(finals, "next_observations", last_rows[has_final])
        next_states = next_states.astype(np.result_type(states, final_states), copy=False)
        next_states[last_rows[has_final]] = final_states
    terminated = np.zeros(len(states), bool)
    terminated[last_rows] = index.terminated
    rows = encoder.transitions(
        states=states,
        actions=episodes.actions,
        rewards=episodes.rewards,
        next_states=next_states,
        terminated=terminated,
        weights=censoring_weights(index),
        episodes=np.arange(len(index)).repeat(index.lengths),
        action_probs=episodes.action_probs,
        action_masks=episodes.action_masks,
    )
    if rows.masks is not None:
        next_masks = np.roll(rows.masks, -1, axis=0)
        next_masks[last_rows] = masks_at(next_states[last_rows], rows)
        rows = replace(rows, next_masks=next_masks)
    if given_starts is not None:
        return encoder, rows, encoder.starts_apart(given_starts, None, rows), index
    opened = np.arange(len(index)) if episodes.is_from_start is None else np.flatnonzero(episodes.is_from_start)
    if not len(opened):
        raise encoder.origin.error("no episode is logged from its first step. Supply initial_observations.")
    first = rows[index.first_rows[opened]]
    return encoder, rows, Starts(first.states, np.ones(len(opened)), opened, first.masks), index


def masks_at(states: Encoded, rows: Transitions) -> Bools | None:
    """Masks for states that came without: what the log allowed at the same state, or else everything."""
    if rows.masks is None:
        return None
    index = RowIndex.of(rows.states)
    allowed = np.zeros((len(index) + 1, rows.masks.shape[1]), bool)
    np.logical_or.at(allowed, index.find(rows.states), rows.masks)
    allowed[-1] = True
    return allowed[index.find(states)]


def _stored_finals(episodes: Episodes) -> tuple[Bools, Batch | None]:
    """The final observations, less those of terminated episodes that are left blank: nothing reads them."""
    finals, has_final = episodes.final_observations, episodes.has_final.copy()
    if finals is None:
        return has_final, None
    is_blank = np.zeros(has_final.sum(), bool)

    def mark_blanks(array: Any) -> None:
        if array.dtype.kind == "f":
            is_blank[np.isnan(array).reshape(len(array), -1).all(axis=1)] = True

    map_leaves(mark_blanks, finals)
    is_kept = ~(is_blank & episodes.terminated[has_final])
    has_final[has_final] = is_kept
    return has_final, take(finals, is_kept) if is_kept.any() else None
