"""Results as people read them: in words, in a terminal, as plots and as one HTML page."""

from offeval.report.records import Results, Run

__all__ = ["Results", "Run"]
