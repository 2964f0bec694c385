"""The one kind of failure that the command explains, and how it quotes users' text."""

from collections.abc import Sequence


class InputError(Exception):
    """Bad usage or input. The message names the cause and the fix, and the exit status is 2."""


def listing(items: Sequence[object], limit: int = 30) -> str:
    """Quote the first few items for a message."""
    shown = ", ".join(f"{item!r:.80}" for item in items[:limit])
    return shown if len(items) <= limit else f"{shown} and {len(items) - limit:,} more"


def printable(text: object) -> str:
    """Spell out control characters, so that a file's text cannot drive the terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text))
