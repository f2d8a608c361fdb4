"""Results as people read them: in words, in a terminal, as plots and as one HTML page."""

from offeval.report.plots import plot_differences, plot_estimators, plot_support, plot_values, plot_weights
from offeval.report.records import Results, Run

__all__ = ["Results", "Run", "plot_differences", "plot_estimators", "plot_support", "plot_values", "plot_weights"]
