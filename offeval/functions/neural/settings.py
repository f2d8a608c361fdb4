"""`Neural`: the settings, and the plan of training that they give on a log."""

import math
import numbers
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from offeval.devices import check_device
from offeval.errors import SettingError, check_count
from offeval.functions.embedding import Embedding
from offeval.functions.features import FeatureMap, FunctionClass, Role
from offeval.functions.neural.features import CONSTANT, NeuralFeatures, Training, table_axes
from offeval.functions.neural.horizon import Knots
from offeval.functions.neural.inputs import Pixels, observation_inputs
from offeval.functions.neural.network import Architecture
from offeval.functions.neural.value_training import STEPS_PER_BACKUP, train_values
from offeval.functions.neural.weight_training import train_weights
from offeval.functions.pair_functions import PairFunction
from offeval.problem import Problem, Target

if TYPE_CHECKING:
    from offeval.functions.neural.learner import Learner

STEPS_BY_EFFORT = {"quick": 1000, "default": 2800, "thorough": 9000}
ROWS_FOR_ALL_STEPS = 25_000
BACKUPS_PER_REACH = 7
"""Backups for each step that the discount looks ahead, up to `MOST_EXTRA_STEPS` times the usual steps."""
MOST_EXTRA_STEPS = 5
BATCH_RANGE = (64, 512)
LARGEST_IMAGE_BATCH = 64
ROWS_PER_BATCH_ROW = 50
EXAMPLE_ROWS = 256
WEIGHT_FEATURE_SCALE = 0.01
"""w's own features tell the target from the log too sharply to be balanced, so they make weak discriminators."""
WIDEST = 4096


@dataclass(frozen=True)
class Neural(FunctionClass):
    """A network that is trained for each policy; the estimator then solves for its last layer in closed form.

    `module(states, actions)` takes two standardised float tensors and gives each pair a row of features, or one
    number. It replaces the default of `layers` hidden layers of `width` units, and is copied, never changed.
    """

    module: Callable[..., Any] | None = None
    _: KW_ONLY
    width: int = 96
    layers: int = 2
    steps: int | None = None
    """Of gradient descent. By default they follow from the log's size, the discount and the effort."""
    learning_rate: float = 2e-3
    device: str | None = None
    """For this network alone, in place of the one that the call names."""

    def __post_init__(self) -> None:
        check_count(self.width, "width", 2, WIDEST)
        check_count(self.layers, "layers", most=64)
        if self.steps is not None:
            check_count(self.steps, "steps", STEPS_PER_BACKUP, 10**9)
        if not (isinstance(self.learning_rate, numbers.Real) and 0 < self.learning_rate < math.inf):
            raise SettingError(f"learning_rate must be a positive number, not {self.learning_rate!r}.")
        if self.module is not None and not hasattr(self.module, "training"):
            raise SettingError(f"module must be a torch.nn.Module, not a {type(self.module).__name__}.")

    def with_backups(self, backups: int) -> "Neural":
        return replace(self, steps=STEPS_PER_BACKUP * backups)

    def feature_map(self, target: Target, role: Role, prior: PairFunction | None = None) -> FeatureMap:
        if role == "w":
            return target.shared((self, role), lambda: self._with_weights(target))
        return target.shared((self, role, prior), lambda: self.fit(target, prior))

    def fit(self, target: Target, prior: PairFunction | None = None) -> NeuralFeatures:
        """Train a network for q − prior."""
        problem, rng, knots = target.problem, target.problem.rng("value network"), Knots.of(target.problem)
        learner = self._learner(problem, len(knots.steps), self._steps(problem, knots), rng)
        if self.steps is None and table_axes(problem, learner.frozen()[0]) is not None:
            learner.steps = 0
        fitted = train_values(learner, target, prior, knots, self._batch(problem), rng)
        network, head = learner.frozen()
        head *= fitted.scale
        head[-1] = (head[-1] + fitted.level) / CONSTANT
        backups = learner.steps // STEPS_PER_BACKUP
        training = Training(backups, fitted.drift, fitted.scale, fitted.optimism)
        return NeuralFeatures((network,), training, table_axes(problem, network), head @ knots.to_steps, prior)

    def _with_weights(self, target: Target) -> NeuralFeatures:
        """w's features beside q's: weights must be able to take their own shape, and to balance q."""
        problem, rng, values = target.problem, target.problem.rng("weight network"), self.feature_map(target, "q")
        assert isinstance(values, NeuralFeatures)
        if values.is_table:
            return replace(values, head=None)
        learner = self._learner(problem, 1, max(1, values.training.backups // 2) * STEPS_PER_BACKUP, rng)
        train_weights(learner, target, self._batch(problem), rng)
        network = learner.frozen()[0]
        faint = replace(network, scale=WEIGHT_FEATURE_SCALE * network.scale)
        return NeuralFeatures((*values.networks, faint), values.training)

    def _learner(self, problem: Problem, outputs: int, steps: int, rng: np.random.Generator) -> "Learner":
        from offeval.functions.neural.learner import Learner

        example = problem.rows[problem.rng("example pairs").integers(len(problem.rows), size=EXAMPLE_ROWS)]
        architecture = self._architecture(problem)
        return Learner(architecture, (example.states, example.actions), outputs, steps, self.learning_rate, rng)

    def _architecture(self, problem: Problem) -> Architecture:
        def compute() -> Architecture:
            data, sample = problem.data, problem.sample.rows
            # A user's module may rely on which column is which.
            states = observation_inputs(data.observation_schema, sample.states, decorrelate=self.module is None)
            actions, shape = Embedding.fit(data.action_schema, sample.actions), states(sample.states[:1]).shape[1:]
            check_device(device := str(self.device or problem.device))
            return Architecture(states, actions, shape, self.width, self.layers, self.module, device)

        return problem.shared((self, "architecture"), compute)

    def _steps(self, problem: Problem, knots: Knots) -> int:
        if self.steps is not None:
            return self.steps
        usual = STEPS_BY_EFFORT[problem.effort]
        for_rows = usual * np.clip(np.sqrt(len(problem.rows) / ROWS_FOR_ALL_STEPS), 0.5, 1)
        for_reach = usual / STEPS_BY_EFFORT["default"] * STEPS_PER_BACKUP * BACKUPS_PER_REACH * knots.reach[-1]
        return round(min(max(for_rows, for_reach), MOST_EXTRA_STEPS * usual))

    def _batch(self, problem: Problem) -> int:
        batch = int(np.clip(len(problem.rows) // ROWS_PER_BATCH_ROW, *BATCH_RANGE))
        return min(batch, LARGEST_IMAGE_BATCH) if isinstance(self._architecture(problem).states, Pixels) else batch
