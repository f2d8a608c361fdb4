"""Where a function must be accurate: the distribution ν for q, or η for w."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, get_args

import numpy as np
from numpy.typing import ArrayLike

from offeval.arrays import Batch, Floats, slices
from offeval.data.fields import weight_field
from offeval.data.origin import Origin
from offeval.data.rows import Columns
from offeval.errors import SettingError
from offeval.estimators.matrices import sums_by, weighted_product
from offeval.estimators.moments import log_gram
from offeval.functions import FeatureMap
from offeval.functions.features import Matrix
from offeval.policies import WeightedActions
from offeval.problem import Problem, Target
from offeval.spaces import RowIndex, Schema

MeasureName: TypeAlias = Literal["log", "starts", "log+starts", "uniform", "target", "none"]

MOST_UNIFORM_PAIRS = 2**16
MOST_START_PAIRS = 2**13


@dataclass(frozen=True, eq=False)
class Pairs(Columns):
    """Weighted (state, action) pairs."""

    states: Any
    actions: Any
    weights: Floats

    @staticmethod
    def of(states: Any, choices: WeightedActions, weights: Floats) -> "Pairs":
        rows, columns = np.nonzero(choices.weights)
        return Pairs(states[rows], choices.per_state[rows, columns], weights[rows] * choices.weights[rows, columns])

    def scaled(self, share: float) -> "Pairs":
        return Pairs(self.states, self.actions, share * self.weights)

    def __add__(self, other: "Pairs") -> "Pairs":
        return Pairs(*(np.concatenate(parts) for parts in zip(vars(self).values(), vars(other).values(), strict=True)))

    def merged(self) -> "Pairs":
        """The same distribution, with each pair once."""
        states, actions = (RowIndex.of(part).find(part) for part in (self.states, self.actions))
        _, firsts, groups = np.unique(states * len(self) + actions, return_index=True, return_inverse=True)
        return Pairs(self.states[firsts], self.actions[firsts], sums_by(groups, self.weights))

    def gram(self, features: FeatureMap) -> Matrix:
        """E φφᵀ."""
        total = 0.0
        for part in slices(len(self), features.width):
            values = features.in_basis(features.at(self.states[part], self.actions[part]))
            total = total + weighted_product(values, self.weights[part], values).astype(np.float64)
        return total


@dataclass(frozen=True, eq=False)
class Measure:
    """A distribution over pairs that the user supplies. Make it with `Measure.samples` or `Measure.rows`."""

    observations: Batch | None
    actions: Batch | None
    weights: ArrayLike | None

    @staticmethod
    def samples(observations: Batch, actions: Batch | None = None, weights: ArrayLike | None = None) -> "Measure":
        """These pairs; or, without actions, these states with the target's actions."""
        return Measure(observations, actions, weights)

    @staticmethod
    def rows(weights: ArrayLike) -> "Measure":
        """The log's own pairs, with one weight for each of its transitions."""
        return Measure(None, None, weights)

    def pairs(self, target: Target) -> Pairs:
        data = target.problem.data
        if self.observations is None:
            if target.problem.is_streamed:
                raise SettingError("A streamed log takes no weights on its rows. Pass Measure.samples(states).")
            if np.size(self.weights if self.weights is not None else ()) != len(data):
                raise SettingError(
                    f"Weights on the log's rows need one for each of its {len(data):,} transitions. "
                    "If the measure is a list of states, pass Measure.samples(states)."
                )
            states, choices = data.transitions.states, WeightedActions.certain(data.transitions.actions)
        else:
            states = data.observation_schema.encode(self.observations)
            choices = self._choices(target, states)
        weights = weight_field(self.weights, "weights of the measure", len(states), Origin())
        pairs = Pairs.of(states, choices, weights / weights.sum())
        return pairs[pairs.weights > 0]

    def _choices(self, target: Target, states: Any) -> WeightedActions:
        if not len(states):
            raise SettingError("The measure needs at least one sample.")
        if self.actions is None:
            return target.actions_at(states, None, "measure")
        actions = target.problem.data.action_schema.encode(self.actions)
        if len(actions) != len(states):
            raise SettingError(f"The measure has {len(states)} observations but {len(actions)} actions.")
        return WeightedActions.certain(actions)


MeasureLike: TypeAlias = MeasureName | Measure | tuple[Batch, Batch] | ArrayLike


def as_measure(measure: Any) -> str | Measure:
    """A pair is (observations, actions), a 1-D array weights the log's rows, and other batches are states."""
    if isinstance(measure, Measure) or (isinstance(measure, str) and measure in get_args(MeasureName)):
        return measure
    if isinstance(measure, tuple):
        if len(measure) == 2:
            return Measure.samples(*measure)
    elif isinstance(measure, Mapping) or np.ndim(measure) > 1:
        return Measure.samples(measure)
    elif np.ndim(measure) == 1:
        return Measure.rows(measure)
    raise SettingError(
        f"measure must be one of {get_args(MeasureName)}, an (observations, actions) pair, "
        "one weight for each row of the log, or Measure.samples(observations)."
    )


def pairs_under(measure: str | Measure | Pairs, target: Target) -> Pairs:
    match measure:
        case Pairs():
            return measure
        case Measure():
            return measure.pairs(target)
        case "starts":
            return start_pairs(target)
        case "log+starts":
            return (log_pairs(target.problem) + start_pairs(target)).scaled(0.5)
        case "uniform":
            return uniform_pairs(target.problem)
    return log_pairs(target.problem)


def gram_under(measure: str | Measure | Pairs, target: Target, features: FeatureMap, without: int | None) -> Matrix:
    """E φφᵀ. The log's own part comes from the moments, on all folds but `without`."""
    if measure in ("log", "none"):
        return log_gram(target.problem, features, without) * float(measure == "log")
    if measure == "log+starts":
        return (gram_under("log", target, features, without) + gram_under("starts", target, features, without)) / 2
    return target.shared(("gram", measure, features), lambda: pairs_under(measure, target).gram(features))


def log_pairs(problem: Problem, multipliers: Floats | float = 1.0) -> Pairs:
    weights = problem.rows.weights * multipliers
    return Pairs(problem.rows.states, problem.rows.actions, weights / max(weights.sum(), 1e-300))


def start_pairs(target: Target) -> Pairs:
    """The starts with the target's actions; a sample of them where they are many."""
    starts = target.problem.starts
    pairs = Pairs.of(starts.states, target.start_actions, starts.weights)
    if len(pairs) > MOST_START_PAIRS:
        pairs = pairs.merged()
    if len(pairs) <= MOST_START_PAIRS:
        return pairs
    drawn = pairs[target.problem.rng("start pairs").choice(len(pairs), MOST_START_PAIRS // 4, p=pairs.weights)]
    return Pairs(drawn.states, drawn.actions, np.full(len(drawn), 1 / len(drawn)))


def uniform_pairs(problem: Problem) -> Pairs:
    """Every pair of small finite spaces; else draws over all categories and the logged range of each quantity."""
    observations, actions = problem.data.observation_schema, problem.data.action_schema
    if observations.is_finite and actions.is_finite and observations.size * actions.size <= MOST_UNIFORM_PAIRS:
        every = WeightedActions.over_all(actions, np.full((observations.size, actions.size), 1 / actions.size))
        return Pairs.of(observations.members(), every, np.full(observations.size, 1 / observations.size))
    rng, count = problem.rng("uniform measure"), MOST_START_PAIRS

    def draw(schema: Schema, logged: Any) -> Any:
        quantities = rng.uniform(logged.min(axis=0), logged.max(axis=0), (count, schema.width))
        return np.where(schema.levels, np.floor(rng.random((count, schema.width)) * schema.levels), quantities)

    return Pairs(
        draw(observations, problem.rows.states), draw(actions, problem.rows.actions), np.full(count, 1 / count)
    )
