"""From scores to intervals, and the records that users get."""

from offeval.inference.estimate import Difference, Estimate
from offeval.inference.findings import Finding
from offeval.inference.scores import Scores

__all__ = ["Difference", "Estimate", "Finding", "Scores"]
