"""Logs that are larger than memory: cut into shards of whole episodes, which are read when they are needed."""

from offeval.streaming.log import Stream, stream
from offeval.streaming.shards import Shard

__all__ = ["Shard", "Stream", "stream"]
