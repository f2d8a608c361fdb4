"""`select_q`: which of several q functions is nearest to a policy's own, judging by held-out rows."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np

from offeval.arrays import Floats
from offeval.data import Dataset
from offeval.errors import SettingError
from offeval.estimators import selection_losses
from offeval.estimators.estimator import Estimator
from offeval.estimators.holdout import split
from offeval.estimators.sources import Source, function_from
from offeval.policies import as_policy
from offeval.problem import Problem, Target
from offeval.problem.widening import targets_on

Method: TypeAlias = Literal["pairwise", "bvft", "td"]

LOSSES = {"pairwise": selection_losses.pairwise, "bvft": selection_losses.bvft, "td": selection_losses.squared_td}
HELD_OUT_SHARE = 1 / 3


@dataclass(frozen=True)
class Selection:
    ranking: tuple[str, ...]
    """From best to worst."""
    losses: Mapping[str, float]
    method: Method

    @property
    def best(self) -> str:
        return self.ranking[0]


def select_q(
    data: Dataset,
    policy: Any,
    candidates: Mapping[str, Source],
    *,
    gamma: float,
    method: Method = "pairwise",
    seed: int = 0,
) -> Selection:
    """Rank candidates by pairwise Bellman validation (with ties broken by BVFT), by BVFT or by squared TD error.

    A candidate that is a function, in any form that a prior takes, must have been fitted on other episodes than
    `data`'s. One that is an estimator is fitted here on two thirds of the log, and all are judged on the rest.
    """
    if not isinstance(candidates, Mapping) or not candidates:
        raise SettingError('candidates must map at least one name to a q function, as in {"kernel": estimate}.')
    if method not in tuple(LOSSES):
        raise SettingError(f"method must be one of {tuple(LOSSES)}, not {method!r}.")
    [target] = targets_on(Problem(data, gamma, seed=seed), {"": as_policy(policy)}).values()
    needs_fitting = any(isinstance(candidate, Estimator) for candidate in candidates.values())
    training, held_out = _split(target) if needs_fitting else (target, target)
    values, following = np.stack([_on_rows(name, q, training, held_out) for name, q in candidates.items()], axis=1)
    rows = held_out.problem.rows
    losses = LOSSES[method](values, following, rows.rewards, rows.weights)
    second: Floats = np.zeros(len(losses))
    if method == "pairwise" and (losses == losses.min()).sum() > 1:
        second = selection_losses.bvft(values, following, rows.rewards, rows.weights)
    names = list(candidates)
    ranking = tuple(names[place] for place in np.lexsort((second, losses)))
    return Selection(ranking, dict(zip(names, losses.tolist(), strict=True)), method)


def _split(target: Target) -> list[Target]:
    if (parts := split(target.problem, HELD_OUT_SHARE)) is None:
        raise SettingError(
            "The log is too small to choose among estimators: some episodes must fit them, and others judge them."
        )
    return [Target(part, target.policy) for part in parts]


def _on_rows(name: str, candidate: Source, training: Target, held_out: Target) -> Floats:
    """(2, rows): q(s, a), and γ q(s′, π)."""
    rows = held_out.problem.rows
    try:
        q = function_from(candidate, "q", training)
        following = held_out.problem.discounts * q.average(rows.next_states, held_out.next_actions)[:, 0]
        return np.array([q.at(rows.states, rows.actions)[:, 0], following])
    except SettingError as error:
        raise SettingError(f"Candidate {name!r}: {error}") from None
