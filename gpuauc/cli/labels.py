"""From label cells, however they are spelled, to class numbers."""

import re
import shlex
import unicodedata
from argparse import Namespace
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa

from gpuauc.cli import cells
from gpuauc.cli.columns import Column
from gpuauc.cli.errors import InputError, listing
from gpuauc.cli.tables import Table

Label = int | float | str | None

TRUTH = {"false": 0, "true": 1}
ANSWERS = {"no": 0, "yes": 1}  # for two classes only: among many, NO may be Norway
THIRD_LABEL = "Spell each class one way, or give --class-scores."
ONE_A_ROW = "Use argmax() on one-hot labels; on others ravel(), explode() or orient='records'."


def parse_label(cell: object, decimal_comma: bool = False) -> Label:
    """One value for all spellings of a label, or None if it is missing.

    >>> [parse_label(cell) for cell in ("1", " 1.0", "1e0", "TRUE", True, "0.5", "cat ", "NA")]
    [1, 1, 1, 1, 1, 0.5, 'cat', None]
    """
    text = unicodedata.normalize("NFC", "" if cell is None else str(cell)).strip()
    number = text.replace(",", ".") if decimal_comma else text
    if not (re.match(cells.NUMBER, number) and np.isfinite(float(number))):
        return None if text.lower() in cells.MISSING_WORDS else TRUTH.get(text.lower(), text)
    if (exact := Decimal(number)) == int(exact):
        return int(exact)
    return text if float(number).is_integer() else float(number)  # never rounded to a class


class Labels(Column):
    """Two classes become 0 and 1, more the place of their score, and the rest minus a state."""

    def expect(self, options: Namespace, n_classes: int | None) -> None:
        given, columns, n = options.classes, next(iter(options.models.values())), n_classes or 0
        names = [parse_label(name, options.decimal_comma) for name in given or columns]
        if given and (len(given) != n or len(set(names) - {None}) != n):
            raise InputError(f"--classes needs {n} different labels, one for each score")
        self.classes: list[Label] = names if len(names) == n else list(range(n))
        self.ignores_case = len({str(name).casefold() for name in self.classes}) == n
        self.codes = {self.parse(name): code for code, name in enumerate(self.classes)}
        if not given and not any(isinstance(name, int) for name in self.classes):
            self.codes |= {code: code for code in range(n)}  # beside a class "1", 1 is no position
        for label in options.ignore_label:
            self.codes[self.parse(label, options.decimal_comma)] = -cells.IGNORED
        self.codes.setdefault(None, -cells.MISSING)
        self.pair: list[Label] = []  # the two binary labels, as they are met
        self.positive = self.parse(options.pos_label, options.decimal_comma)
        if options.pos_label is not None and self.positive is None:
            raise InputError(f"--pos-label {options.pos_label!r} would be read as a missing value")

    def parse(self, cell: object, decimal_comma: bool = False) -> Label:
        label = parse_label(cell, decimal_comma)
        if not (isinstance(label, str) and self.ignores_case):
            return label
        return label.casefold() if self.classes else ANSWERS.get(label.lower(), label.casefold())

    def convert(self, batch: pa.Array, table: Table) -> cells.Converted:
        plain = batch if isinstance(batch, cells.NUMERIC) else cells.to_text(batch)
        encoded = plain.dictionary_encode(null_encoding="encode")
        self.found = [self.parse(c, table.decimal_comma) for c in encoded.dictionary.to_pylist()]
        for label in self.found if not self.classes else ():
            named = label == self.positive or not isinstance(label, float)
            is_class = label in (-1, 0, 1) if self.positive is None else named
            if is_class and label not in self.codes and len(self.pair) < 2:
                self.pair.append(label)
                self.codes[label] = int(label == (1 if self.positive is None else self.positive))
        dtype = np.min_scalar_type(-max(len(self.classes), 2))
        codes = np.array([self.codes.get(label, -cells.BAD) for label in self.found], dtype)
        values = codes.take(cells.to_numpy(encoded.indices))
        return values, np.maximum(-values, cells.SOUND)

    def join(self, parts: list[Any]) -> None:
        if len(self.pair) == 2 and not any(self.codes[label] for label in self.pair):
            held = listing(self.pair)
            raise InputError(f"column {self.name!r} holds {held}. Name one with --pos-label.")
        super().join(parts)

    def describe(self, cell: str, state: int, table: Table) -> str:
        label = self.parse(cell, table.decimal_comma)
        if label is None or re.fullmatch(cells.COMMA_NUMBER, str(label)):
            return super().describe(cell, state, table)
        if cell.startswith(("[", "{")):
            return f"found {cell!r:.60} where one label belongs. {ONE_A_ROW}"
        if isinstance(label, float):
            problem = "is not a class. Are --label and --score swapped?"
        elif self.classes:
            problem = "has no score. Give the label of each score, in order, with --classes."
        elif len(self.pair) == 2:
            problem = f"makes more than two labels, with {listing(self.pair)}. {THIRD_LABEL}"
        else:
            found = listing([other for other in dict.fromkeys(self.found) if other is not None], 5)
            problem = f"is not 0 or 1. Among {found}, name the --pos-label, or give --class-scores."
        skip = (
            f"If it is no class, skip its rows with --ignore-label={shlex.quote(str(label)[:80])}."
        )
        return f"the label {label!r:.80} {problem} {skip}"
