"""scikit-learn classifiers, whose classes are actions, and regressors, whose targets are."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from offeval.arrays import Batch, Floats, Ints
from offeval.errors import PolicyError, SettingError, import_extra
from offeval.policies.networks import in_blocks, side_by_side
from offeval.policies.outputs import Outputs
from offeval.policies.policy import Policy

ROW_CELLS = 64
"""Each call has a high fixed cost, so blocks are larger than a network's."""


def from_sklearn(estimator: Any, *, greedy: bool | None = None, actions: Sequence[Any] | None = None) -> Policy:
    """By default `predict`; with greedy=False, `predict_proba`."""
    from sklearn.base import is_classifier, is_regressor

    name, model = type(estimator).__name__, _Model(estimator)
    if not (is_classifier(estimator) or is_regressor(estimator)):
        raise PolicyError(f"A {name} is neither a classifier nor a regressor, so it predicts no action.")
    if is_classifier(estimator) and not hasattr(estimator, "classes_"):
        raise PolicyError(f"This {name} is not fitted. Fit it on observations and actions first.")
    has_classes = is_classifier(estimator) and not isinstance(estimator.classes_, list)
    if greedy is False and not (has_classes and hasattr(estimator, "predict_proba")):
        raise SettingError(f"This {name} gives no probabilities of one action. Leave it greedy, or add epsilon.")
    if not has_classes:
        if actions is not None:
            raise SettingError(f"actions= names the classes of one output, which a {name} does not have.")
        return Policy.from_function(model.predict)
    outputs = Outputs(np.array(estimator.classes_.tolist())).named(actions)
    return outputs.weighing(model.probs) if greedy is False else outputs.choosing(model.choices)


@dataclass(frozen=True, eq=False)
class _Model:
    estimator: Any

    def predict(self, observations: Batch) -> Any:
        return in_blocks(lambda block: self.estimator.predict(self._features(block)), observations, cells=ROW_CELLS)

    def choices(self, observations: Batch) -> Ints:
        classes = self.estimator.classes_
        order = classes.argsort()
        return order[np.searchsorted(classes[order], self.predict(observations))]

    def probs(self, observations: Batch) -> Floats:
        predict = self.estimator.predict_proba
        return in_blocks(lambda block: predict(self._features(block)), observations, cells=ROW_CELLS)

    def _features(self, observations: Batch) -> Any:
        """A matrix, or a data frame for a model that was fitted on one."""
        names = getattr(self.estimator, "feature_names_in_", None)
        if not isinstance(observations, Mapping):
            matrix = side_by_side(observations)
            return matrix if names is None else _pandas().DataFrame(matrix, columns=names).infer_objects()
        if names is None or not observations.keys() >= set(names):
            fitted_on = "unnamed columns" if names is None else f"the columns {names.tolist()}"
            raise PolicyError(
                f"The model was fitted on {fitted_on}, but the log's observations have the parts {list(observations)}. "
                "Wrap it with Policy.from_probs or Policy.from_function, and build its input there."
            )
        return _pandas().DataFrame({name: observations[name].ravel() for name in names})


def _pandas() -> Any:
    return import_extra("pandas", "sklearn")
