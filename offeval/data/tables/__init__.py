"""Tables, with one row for each step: files, folders of parts and data frames, all read through DuckDB."""

from offeval.data.tables.options import TableOptions
from offeval.data.tables.reader import read_table

__all__ = ["TableOptions", "read_table"]
