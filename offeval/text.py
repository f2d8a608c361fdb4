"""Users' text, made safe to show."""


def printable(text: str) -> str:
    """The text with its control characters escaped, so that it cannot act on a terminal."""
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)
