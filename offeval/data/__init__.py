"""Logs: `Dataset`, the way from episodes to transitions, and one reader for each format."""

from offeval.data.collecting.collect import collect
from offeval.data.collecting.recorder import Recorder
from offeval.data.dataset import Dataset
from offeval.data.episodes import Episode, Episodes
from offeval.data.formats import ExportWarning, to_d3rlpy, to_minari
from offeval.data.load import load

__all__ = ["Dataset", "Episode", "Episodes", "ExportWarning", "Recorder", "collect", "load", "to_d3rlpy", "to_minari"]
