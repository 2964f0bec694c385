"""Each kind of column: how its batches are converted and joined, and what a bad cell is called."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from gpuauc.cli import cells
from gpuauc.cli.errors import InputError
from gpuauc.cli.tables import Table

CSV_NULLS = ("NA", "N/A", "#N/A", "<NA>", "NULL", "\\N")  # in capitals only: "null" is a word
SKIP = "To skip such rows, pass --drop-missing."


@dataclass(eq=False)
class Column:
    """Numbers, unless a subclass says otherwise."""

    name: str
    width: int = 0  # of a column of lists
    decimals: list[pa.Array] = field(default_factory=list)  # those that float64 may merge
    values: Any = None  # once every batch is read
    expected = "number"

    def convert(self, batch: pa.Array, table: Table) -> cells.Converted:
        if getattr(getattr(batch.type, "value_type", batch.type), "precision", 0) > 15:
            self.decimals.append(pc.list_flatten(batch) if self.width else batch)
        if self.width:
            return cells.number_lists(batch, self.width)
        return cells.numbers(batch, table.decimal_comma)

    def join(self, parts: list[Any]) -> None:
        end, dtype = sum(map(len, parts)), common_dtype(parts)
        self.values = np.empty((end, *parts[0].shape[1:]), dtype)
        while parts:  # unlike concatenate, this frees each part once it is copied
            part = parts.pop()
            self.values[end - len(part) : end], end = part, end - len(part)
        if self.decimals:
            exact = pa.chunked_array(d.cast(pa.decimal256(76, 38)) for d in self.decimals).unique()
            if len(np.unique(cells.numbers(exact.drop_null())[0])) < len(exact.drop_null()):
                problem = f"column {self.name!r} holds decimals that differ by less than float64"
                raise InputError(f"{problem} can show. Store their ranks, or 64-bit integers.")

    def describe(self, cell: str, state: int, table: Table) -> str:
        if state == cells.MISSING:
            return f"the value is missing or NaN. {SKIP}"
        if self.width:
            return f"found {cell!r:.60} where a list of {self.width} numbers belongs"
        if table.decimal_comma and "." in cell:
            return f"{cell!r:.60} has a point, where the file has decimal commas"
        if not table.decimal_comma and re.fullmatch(cells.COMMA_NUMBER, cell):
            return f"if {cell!r:.60} has a decimal comma, pass --decimal-comma"
        if re.fullmatch(cells.LONG_INTEGER, cell):
            return f"float64 would round {cell!r:.60}. Store such integers in Parquet."
        return f"{cell!r:.60} is not a {self.expected}"


class Weights(Column):
    expected = "weight: a finite number, zero or more"

    def convert(self, batch: pa.Array, table: Table) -> cells.Converted:
        values, states = cells.numbers(batch, table.decimal_comma)
        return values, np.where((values < 0) | np.isinf(values), cells.BAD, states)


class Names(Column):
    """Groups and the like are text, so that 007 is not 7, although 7.0 is."""

    def convert(self, batch: pa.Array, table: Table) -> cells.Converted:
        if pa.types.is_floating(batch.type):  # Arrow would write 1e+10
            batch = pa.array(batch.to_numpy(zero_copy_only=False).astype(str))
        text = pc.utf8_normalize(pc.utf8_trim_whitespace(cells.to_text(batch)), "NFC")
        if pc.any(pc.ends_with(text, ".0")).as_py():
            text = pc.replace_substring_regex(text, r"^(-?[0-9]+)\.0$", r"\1")
        words = ("", "nan", "NaN", *CSV_NULLS * table.writes_na)
        return text, cells.is_among(text, words, ignore_case=False)

    def join(self, parts: list[Any]) -> None:
        """Number the distinct names."""
        chunks = pa.chunked_array(parts).dictionary_encode().chunks
        self.values = np.concatenate([cells.to_numpy(chunk.indices) for chunk in chunks])
        self.names = chunks[-1].dictionary

    def describe(self, cell: str, state: int, table: Table) -> str:
        if cell.strip() in CSV_NULLS:
            return f"{cell!r:.60} marks a missing value. If it is a name, pass --keep-na. {SKIP}"
        return super().describe(cell, state, table)


class Keys(Names):
    expected = "key"

    def convert(self, batch: pa.Array, table: Table) -> cells.Converted:
        text, _ = super().convert(batch, table)
        return text, cells.is_among(text, [""]) * cells.BAD  # no option drops such a row


def common_dtype(arrays: Sequence[NDArray[Any]]) -> np.dtype[Any]:
    """The type that holds all these numbers, none of them rounded."""
    dtype = np.result_type(*{array.dtype for array in arrays})
    converted = (a for a in arrays if a.dtype.kind in "iu" and dtype.kind == "f")
    if any(array.max() > 2**53 or array.min() < -(2**53) for array in converted):
        raise InputError("integers past 2**53 would be rounded beside floats. Store one type.")
    return dtype
