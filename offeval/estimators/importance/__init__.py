"""Importance sampling: logged returns, reweighted by how much more likely the target makes them."""

from offeval.estimators.importance.estimator import ImportanceSampling

__all__ = ["ImportanceSampling"]
