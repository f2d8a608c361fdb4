"""A q or a w from whatever the user gave for it: an estimator to fit, or a fixed function."""

from typing import TypeAlias

from offeval.errors import SettingError
from offeval.estimators.estimator import Estimator
from offeval.estimators.minimax_base import Minimax
from offeval.estimators.priors import Prior, as_prior
from offeval.functions import PairFunction
from offeval.functions.features import Role
from offeval.problem import Target

Source: TypeAlias = Estimator | Prior


def function_from(source: Source, role: Role, target: Target, without_fold: int | None = None) -> PairFunction:
    """Only a minimax estimator can leave a fold out."""
    if isinstance(source, Minimax):
        return getattr(source.solve(target, without_fold), role)
    if not isinstance(source, Estimator):
        try:
            return as_prior(source, target.problem, role)
        except SettingError as error:
            raise SettingError(f"{role} must be an estimator, or take the form of a prior. {error}") from None
    function = getattr(source.fit_once(target), role)
    if function is None:
        raise SettingError(f"{source.name} fits no {role} function. Use a minimax estimator in its place.")
    return function
