"""The stated limits on the size and nesting of a log. Readers check them before the work that they bound."""

from dataclasses import dataclass

from offeval.errors import DataError
from offeval.spaces.batches import MAX_NESTING


@dataclass(frozen=True)
class Limit:
    most: int
    unit: str
    mend: str

    def check(self, amount: int, name: str) -> None:
        """Refuse the source called `name` if it holds more than the limit."""
        if amount > self.most:
            raise DataError(f"{name}: it has {amount:,} {self.unit}; the limit is {self.most:,}. {self.mend}")


CELLS = Limit(4_000_000_000, "values", "Stream it, or load a sample of its episodes or fewer columns.")
COLUMNS = Limit(20_000, "columns", "Store wide observations as one column of lists, in Parquet.")
FILES = Limit(100_000, "files", "Join the parts, or load a subfolder.")
LABEL_LENGTH = Limit(1_000, "characters in one label", "Leave free text out of the log's features.")
LINE_BYTES = Limit(2**26, "bytes in one line", "Write one row to a line.")
NESTING = Limit(MAX_NESTING, "levels of nesting", "Flatten the values.")
TEXT_BYTES = Limit(2**36, "bytes of text or more", "Save it as Parquet.")
