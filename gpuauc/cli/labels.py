"""From label cells, however they are spelled, to class numbers."""

import math
import re
import shlex
import unicodedata
from argparse import Namespace
from collections.abc import Callable, Sequence
from decimal import Decimal, InvalidOperation
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from gpuauc.cli.cells import MISSING_WORDS
from gpuauc.cli.errors import InputError, listing

Label = int | float | str

MISSING, IGNORED = -1, -2
TRUTH = {"false": 0, "true": 1}


def parse_label(cell: object, decimal_comma: bool = False) -> Label | None:
    """One value for all spellings of a label, or None if it is missing.

    >>> [parse_label(cell) for cell in ("1", " 1.0", "1e0", "TRUE", True, "0.5", "cat ", "NA")]
    [1, 1, 1, 1, 1, 0.5, 'cat', None]
    """
    text = unicodedata.normalize("NFC", "" if cell is None else str(cell)).strip()
    if text.lower() in MISSING_WORDS:
        return None
    if text.lower() in TRUTH:
        return TRUTH[text.lower()]
    try:
        number = Decimal(text.replace(",", ".") if decimal_comma else text)
        if "_" in text or not math.isfinite(number):
            return text
    except (InvalidOperation, ValueError):
        return text
    if number == int(number):
        return int(number)
    return text if float(number).is_integer() else float(number)  # never rounded to a class


class Labels:
    """Numbers the labels batch by batch, and stops at the first one that cannot be right.

    Binary labels become 0 and 1; multi-class labels become the position of their score.
    """

    def __init__(self, options: Namespace, n_classes: int | None, columns: Sequence[str]) -> None:
        self._decimal_comma = options.decimal_comma
        self._positive = self._parse(options.pos_label)
        if options.pos_label is not None and self._positive is None:
            raise InputError(f"--pos-label {options.pos_label!r} would be read as a missing value")
        self._column = options.label
        self._seen: dict[Label, str] = {}  # binary labels, and where each first appears
        self._codes: dict[Label | None, int] = {None: MISSING}
        self.classes: list[Label | None] | None = None
        if n_classes is not None:
            self._name_classes(options.classes, n_classes, columns)
        self._codes |= {self._parse(label): IGNORED for label in options.ignore_label}
        self._dtype = np.min_scalar_type(-max(n_classes or 0, 2))

    def encode(self, cells: pa.Array, where: Callable[[int], str]) -> NDArray[np.signedinteger]:
        """The class of each cell, or MISSING or IGNORED. ``where`` describes a row."""
        encoded = cells.dictionary_encode(null_encoding="encode")
        indices: NDArray[Any] = np.from_dlpack(encoded.indices)
        labels = [self._parse(cell) for cell in encoded.dictionary.to_pylist()]
        for index, label in enumerate(labels):
            if label is not None and label not in self._codes:
                self._admit(label, where(int(np.argmax(indices == index))), labels)
        return np.array([self._codes[label] for label in labels], self._dtype).take(indices)

    def finish(self) -> None:
        """Once every row is read, check that one of two labels was the positive one."""
        if len(self._seen) == 2 and not any(self._codes[label] for label in self._seen):
            raise InputError(
                f"column {self._column!r} holds {listing(list(self._seen))}. "
                "Name one of them with --pos-label."
            )

    def _parse(self, cell: object) -> Label | None:
        return parse_label(cell, self._decimal_comma)

    def _name_classes(self, given: Sequence[str] | None, n: int, columns: Sequence[str]) -> None:
        names = [self._parse(name) for name in given or columns]
        if given and (len(given) != n or len(set(names) - {None}) != n):
            raise InputError(f"--classes needs {n} different labels, one for each score")
        self.classes = names if len(names) == n else list(range(n))
        self._codes |= {name: code for code, name in enumerate(self.classes) if name is not None}
        if not given and not any(isinstance(name, int) for name in self.classes):
            self._codes |= {code: code for code in range(n)}  # beside a class "1", 1 is no position

    def _admit(self, label: Label, where: str, neighbours: Sequence[Label | None]) -> None:
        at = f"{where}, column {self._column!r}"
        skip = f"To skip such rows, pass --ignore-label={shlex.quote(str(label)[:80])}."
        if isinstance(label, float) and label != self._positive:
            raise InputError(
                f"{at}: the label {label} is not a class. Are --label and --score swapped? {skip}"
            )
        if str(label).startswith(("[", "{")) and self._positive is None:
            raise InputError(
                f"{at}: found {label!r:.60} where one label belongs. Give each label a row of its "
                "own, as in pandas' explode() or to_json(orient='records', lines=True)."
            )
        if self._positive is None and re.fullmatch(r"[-+]?\d+,\d+", str(label)):
            raise InputError(f"{at}: if {label!r:.80} has a decimal comma, pass --decimal-comma")
        if self.classes is not None:
            raise InputError(
                f"{at}: the label {label!r:.80} has none of the {len(self.classes)} scores. "
                f"Give the label of each score, in order, with --classes. {skip}"
            )
        self._seen[label] = where
        if self._positive is None and label not in (-1, 0, 1):
            found = [other for other in dict.fromkeys(neighbours) if other is not None]
            raise InputError(
                f"{at}: the label {label!r:.80} is not 0, 1, true or false. The column holds "
                f"{listing(found, 5)}. Name the positive class with --pos-label, or give "
                f"--class-scores for more than two classes. {skip}"
            )
        if len(self._seen) > 2:
            places = "; ".join(f"{seen!r:.80} ({place})" for seen, place in self._seen.items())
            raise InputError(
                f"column {self._column!r} holds more than two labels: {places}. Skip one with "
                "--ignore-label, or give --class-scores for more than two classes."
            )
        self._codes[label] = int(label == (1 if self._positive is None else self._positive))
