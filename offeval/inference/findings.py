"""A doubt or a fact about an answer, in words."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Finding:
    code: str
    """A stable name for programs, such as "unsupported"."""
    message: str
    """What was seen."""
    advice: str = ""
    """What to do about it."""
    blocks_trust: bool = False

    def __str__(self) -> str:
        return f"{self.message} {self.advice}".strip()
