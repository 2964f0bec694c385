"""From Arrow cells to NumPy numbers, each with a state."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Converted = tuple[Any, NDArray[Any]]  # values and states

SOUND, MISSING, BAD, IGNORED = range(4)
MISSING_WORDS = ("", "na", "n/a", "#n/a", "<na>", "nan", "-nan", "null", "\\n")
MISSING_NUMBERS = (*MISSING_WORDS, "none")  # "none" is a plausible label, but not a number
NUMERIC = pa.IntegerArray | pa.FloatingPointArray | pa.BooleanArray
NUMBER = r"(?i)^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity)$"
LONG_INTEGER = r"\s*[-+]?[0-9]{16,400}\s*"
COMMA_NUMBER = r"\s*[-+]?\d*,\d+([eE][-+]?\d+)?\s*"


def to_numpy(cells: pa.Array) -> NDArray[Any]:
    """Nulls become zeros. Unlike Arrow's own method, this spends no 0.2 s on importing pandas."""
    cells = cells.cast(pa.uint8()) if isinstance(cells, pa.BooleanArray) else cells
    return np.from_dlpack(
        cells.fill_null(pa.scalar(0).cast(cells.type)) if cells.null_count else cells
    )


def to_text(cells: pa.Array) -> pa.Array:
    if not isinstance(cells, pa.ExtensionArray):  # a UUID would be cast as its bytes
        with suppress(pa.ArrowException):  # lists, structs, and bytes that are not UTF-8
            return cells if isinstance(cells, pa.StringArray) else cells.cast(pa.string())
    items = (c.decode(errors="backslashreplace") if type(c) is bytes else c for c in cells.tolist())
    return pa.array([None if item is None else str(item) for item in items], pa.string())


def is_among(text: pa.Array, words: Sequence[str], ignore_case: bool = True) -> NDArray[np.bool]:
    """Whether each cell is null or one of the words."""
    pattern = rf"^\s*({'|'.join(map(re.escape, words))})\s*$"
    others = pc.invert(pc.match_substring_regex(text, pattern, ignore_case=ignore_case))
    return ~to_numpy(others).view(bool)


def numbers(cells: pa.Array, decimal_comma: bool = False) -> Converted:
    """Integers and floats stay as they are stored. Anything else goes through text to float64."""
    if isinstance(cells, NUMERIC):
        values, nulls = to_numpy(cells), to_numpy(cells.is_null()) if cells.null_count else SOUND
        return values, np.isnan(values).view(np.uint8) | nulls
    cells = text = to_text(cells)
    if decimal_comma:  # then a point may or may not separate thousands, so it is refused
        text = pc.replace_substring(pc.replace_substring(text, ".", "?"), ",", ".")
    try:
        parsed = text.cast(pa.float64())
    except pa.ArrowInvalid:
        text = pc.utf8_trim_whitespace(text)
        parsed = pc.if_else(pc.match_substring_regex(text, NUMBER), text, None).cast(pa.float64())
    values, states = numbers(parsed)
    if (unparsed := np.flatnonzero(states)).size:
        states[unparsed] = np.where(is_among(cells.take(unparsed), MISSING_NUMBERS), MISSING, BAD)
    for row in np.flatnonzero(abs(values) >= 2**53):
        if re.fullmatch(LONG_INTEGER, cell := cells[row].as_py()) and int(cell) != float(cell):
            states[row] = BAD
    return values, states


def to_lists(cells: pa.Array) -> pa.Array:
    """Text may be JSON's ``[1, 2]`` or NumPy's ``[1 2]``."""
    stored = getattr(cells, "storage", cells)  # of a tensor type
    if isinstance(stored, pa.ListArray | pa.LargeListArray | pa.FixedSizeListArray):
        return stored
    text = pc.replace_substring(pc.utf8_trim(to_text(cells), "[], \t\r\n"), ",", " ")
    return pc.ascii_split_whitespace(text)


def number_lists(cells: pa.Array, width: int) -> Converted:
    lists = to_lists(cells)
    fits = to_numpy(pc.list_value_length(lists)) == width
    items, found = numbers((lists if fits.all() else lists.filter(fits)).flatten())
    values, states = np.zeros((len(cells), width), items.dtype), np.zeros(len(cells), np.uint8)
    values[fits], states[fits] = items.reshape(-1, width), found.reshape(-1, width).max(axis=1)
    if not fits.all():
        missing = is_among(to_text(cells.filter(~fits)), MISSING_NUMBERS)
        states[~fits] = np.where(missing, MISSING, BAD)
    return (values if width > 1 else values[:, 0]), states
