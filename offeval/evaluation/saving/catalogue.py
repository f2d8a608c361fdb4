"""The only classes that a saved file can build, under names that stay the same when a class moves.

To add a frozen dataclass, add a line to `CLASSES`; in a part that this one cannot import, mark it `@saveable(name)`.
Old files must keep loading: never change a stored name or a field's name, and give a new field a default.
"""

from collections.abc import Callable
from typing import TypeVar

from offeval.data import summary
from offeval.estimators import d3rlpy_fqe
from offeval.functions import additive, embedding, kernel, linear, neural, pair_functions, tabular
from offeval.inference import Difference, Estimate, Finding, Scores
from offeval.model import network, values, world
from offeval.policies import callables, delegate, factored, gaussian, lookup, mixture, outputs, tables, uniform
from offeval.report import Run
from offeval.spaces import RowIndex, Schema

T = TypeVar("T", bound=type)

CLASSES: dict[str, type] = {
    # Results
    "estimate": Estimate,
    "scores": Scores,
    "finding": Finding,
    "difference": Difference,
    "run": Run,
    "summary": summary.Summary,
    "spread": summary.Spread,
    "episode-summary": summary.EpisodeSummary,
    "action-count": summary.ActionCount,
    "action-coverage": summary.ActionCoverage,
    "unusable-rows": summary.UnusableRows,
    # Spaces
    "schema": Schema,
    "row-index": RowIndex,
    # Functions
    "fitted-function": pair_functions.FittedFunction,
    "linear-function": pair_functions.LinearFunction,
    "user-function": pair_functions.UserFunction,
    "table-function": pair_functions.TableFunction,
    "constant-function": pair_functions.ConstantFunction,
    "pair-indicators": tabular.PairIndicators,
    "user-features": linear.UserFeatures,
    "kernel-features": kernel.KernelFeatures,
    "embedding": embedding.Embedding,
    "state-and-action-indicators": additive.StateAndActionIndicators,
    "dense-network": network.DenseNetwork,
    "pair-inputs": world.PairInputs,
    "dense-network-function": values.NetworkFunction,
    "neural-features": neural.NeuralFeatures,
    "neural-training": neural.Training,
    "neural-network": neural.Network,
    "neural-architecture": neural.Architecture,
    "pixels": neural.Pixels,
    "d3rlpy-critic": d3rlpy_fqe.Critic,
    "d3rlpy-inputs": d3rlpy_fqe.Inputs,
    # Policies
    "table-policy": tables.TablePolicy,
    "headed-table-policy": tables.HeadedTablePolicy,
    "uniform-policy": uniform.UniformPolicy,
    "mixture-policy": mixture.MixturePolicy,
    "logged-action-policy": lookup.LoggedActionPolicy,
    "logged-probs-policy": lookup.LoggedProbsPolicy,
    "lookup": lookup.Lookup,
    "outputs": outputs.Outputs,
}

USERS_POLICIES = (
    callables.ProbsPolicy,
    callables.FunctionPolicy,
    callables.SamplerPolicy,
    outputs.ChoicePolicy,
    outputs.OutputProbsPolicy,
    factored.FactoredPolicy,
    gaussian.GaussianPolicy,
    delegate.Delegate,
)
"""These wrap a user's function or model. They are left out of the file, and loading takes them again."""

ROLES: dict[type, str] = {linear.UserFeatures: "features", pair_functions.UserFunction: "prior"}
"""The argument of `load_result` that takes a class's callable again. By default it is the field's name."""


def saveable(name: str) -> Callable[[T], T]:
    def allow(cls: T) -> T:
        CLASSES[name] = cls
        return cls

    return allow
