"""The main job: `evaluate` and `compare`."""

from offeval.evaluation.comparison import Comparison
from offeval.evaluation.evaluate import compare, evaluate

__all__ = ["Comparison", "compare", "evaluate"]
