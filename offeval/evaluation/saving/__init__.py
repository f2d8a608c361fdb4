"""Results in a file that holds parameters, never code."""

from offeval.evaluation.saving.archive import load_result, save_result
from offeval.evaluation.saving.catalogue import saveable

__all__ = ["load_result", "save_result", "saveable"]
