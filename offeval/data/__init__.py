"""Logs: `Dataset`, the way from episodes to transitions, and one reader for each format."""

from offeval.data.collect import collect
from offeval.data.dataset import Dataset
from offeval.data.episodes import Episode, Episodes

__all__ = ["Dataset", "Episode", "Episodes", "collect"]
