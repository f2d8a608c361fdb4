"""Logs: `Dataset`, the way from episodes to transitions, and one reader for each format."""

from offeval.data.collect import collect
from offeval.data.dataset import Dataset
from offeval.data.episodes import Episode, Episodes
from offeval.data.formats import ExportWarning, to_d3rlpy, to_minari
from offeval.data.load import load
from offeval.data.recorder import Recorder

__all__ = ["Dataset", "Episode", "Episodes", "ExportWarning", "Recorder", "collect", "load", "to_d3rlpy", "to_minari"]
