"""Function classes as feature maps, and the functions of (state, action) that are built on them."""

from offeval.functions.features import FeatureMap, FunctionClass
from offeval.functions.kernel import Kernel
from offeval.functions.linear import Linear
from offeval.functions.neural import Neural
from offeval.functions.pair_functions import FittedFunction, LinearFunction, PairFunction
from offeval.functions.tabular import Tabular

__all__ = [
    "FeatureMap",
    "FittedFunction",
    "FunctionClass",
    "Kernel",
    "Linear",
    "LinearFunction",
    "Neural",
    "PairFunction",
    "Tabular",
]
