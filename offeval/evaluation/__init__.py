"""The main job: `evaluate` and `compare`."""

from offeval.evaluation.comparison import Comparison
from offeval.evaluation.evaluate import compare, evaluate
from offeval.evaluation.saving import load_result

__all__ = ["Comparison", "compare", "evaluate", "load_result"]
