"""scikit-learn classifiers, whose classes are actions, and regressors, whose targets are."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from offeval.arrays import Batch, Floats, Ints
from offeval.errors import PolicyError, SettingError, import_extra
from offeval.policies.delegate import Delegate
from offeval.policies.networks import in_blocks, side_by_side
from offeval.policies.outputs import Outputs
from offeval.policies.policy import Policy

ROW_CELLS = 64
"""Each call has a high fixed cost, so blocks are larger than a network's."""


def from_sklearn(estimator: Any, *, greedy: bool | None = None, actions: Sequence[Any] | None = None) -> Policy:
    """By default `predict`; with greedy=False, `predict_proba`."""
    from sklearn.base import is_classifier, is_regressor

    name = type(estimator).__name__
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
        return _policy(estimator, None, False)
    return _policy(estimator, Outputs(np.array(estimator.classes_.tolist())).named(actions), greedy is False)


def _policy(estimator: Any, outputs: Outputs | None, is_random: bool) -> Policy:
    def for_log(policy: Policy, observations: Batch) -> Policy:
        """The log's names for its columns are known only once the policy has been told its spaces."""
        space = policy.observation_schema.space if policy.observation_schema else None
        model = _Model(estimator, getattr(space, "names", ()))
        if outputs is None:
            return Policy.from_function(model.predict)
        return outputs.weighing(model.probs) if is_random else outputs.choosing(model.choices)

    return Delegate(for_log, action_schema=outputs.own_schema if outputs else None)


@dataclass(frozen=True, eq=False)
class _Model:
    estimator: Any
    log_names: tuple[str, ...]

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
        """A matrix, or a data frame for a model that was fitted on one. Columns go by name where any name is shared."""
        wanted = list(getattr(self.estimator, "feature_names_in_", ()))
        is_named = isinstance(observations, Mapping)
        if not is_named and not wanted:
            return side_by_side(observations)
        frame = import_extra("pandas", "sklearn").DataFrame
        parts = observations if is_named else dict(zip(self.log_names, side_by_side(observations).T, strict=False))
        keys = [_key_for(name, parts) for name in wanted]
        if not is_named and not any(keys):
            return frame(side_by_side(observations), columns=wanted).infer_objects()
        if not wanted or not all(keys):
            raise PolicyError(
                f"The model was fitted on {f'the columns {wanted}' if wanted else 'unnamed columns'}, but the log's "
                f"observations have the parts {list(parts)}. Load those columns as the observation, or wrap the model "
                "with Policy.from_probs or Policy.from_function, and build its input there."
            )
        return frame({name: parts[key].ravel() for name, key in zip(wanted, keys, strict=True)})


def _key_for(name: str, parts: Mapping[str, Any]) -> str | None:
    """One of the two names may lack a prefix such as obs_, which a table's Dict leaves out."""

    def bare(name: str) -> str:
        return re.sub(r"^(obs|observations?|states?)[ _.-]+", "", name.casefold())

    return name if name in parts else next((key for key in parts if bare(key) == bare(name)), None)
