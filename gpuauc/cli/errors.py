"""The one kind of failure that the command explains, and how it quotes users' text."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

ADVICE = {
    "unterminated quote|quoted cell": "If the file does not quote its cells, pass --no-quotes.",
    "can't decode|UTF-8|UTF-16": "Give its --encoding, such as cp1252 or utf-16.",
    "allow_pickle": "Pickles are never loaded. Save the array as numbers, or with astype(str).",
}


class InputError(Exception):
    """Bad usage or input. The message names the cause and the fix, and the exit status is 2."""


class ParseError(InputError):
    """A file that its format's parser refuses."""


@contextmanager
def explained(name: str) -> Iterator[None]:
    """Reword a parser's error, without its advice about options that the command lacks."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:  # DuckDB, Arrow, NumPy, zipfile and zlib each have their own
        if "Query interrupted" in str(error)[:60]:  # as DuckDB reports Ctrl-C
            raise KeyboardInterrupt from None
        cause = re.split(r"\n\s*(?:Possible |Try )", str(error))[0]
        cause = re.sub(r'^[\w ]+ Error: | in file ".*?"', "", cause)
        lines = [f"{line.strip():.200}" for line in cause.splitlines() if line.strip()]
        del lines[2:-1]  # an unterminated quote makes the rest of the file one "line"
        lines += [advice for symptom, advice in ADVICE.items() if re.search(symptom, cause)]
        raise ParseError(f"cannot read {name}: " + "\n  ".join(lines)) from None


def listing(items: Sequence[object], limit: int = 30) -> str:
    """Quote the first few items for a message."""
    shown = ", ".join(f"{item!r:.80}" for item in items[:limit])
    return shown if len(items) <= limit else f"{shown} and {len(items) - limit:,} more"


def printable(text: object) -> str:
    """Spell out control characters, so that a file's text cannot drive the terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text))
