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

NA_WORDS = ("NA", "N/A", "#N/A", "<NA>", "NULL", "\\N")  # in capitals only: "null" is a word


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
            return "the value is missing or NaN. To skip such rows, pass --drop-missing."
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
        text = cells.to_text(batch)
        return text, self.states(text, table)

    def states(self, text: pa.Array, table: Table) -> NDArray[Any]:
        states = cells.is_among(text, ("", "nan", "NaN", *NA_WORDS), ignore_case=False)
        if not states.any():
            return states
        is_na = cells.is_among(text.fill_null(""), NA_WORDS, ignore_case=False)
        return np.where(is_na, table.na_state, states)

    def join(self, parts: list[Any]) -> None:
        """Number the distinct names. Only they, and not every row, need their spelling unified."""
        chunks = pa.chunked_array(parts).dictionary_encode(null_encoding="encode").chunks
        text = pc.utf8_normalize(pc.utf8_trim_whitespace(chunks[-1].dictionary), "NFC")
        unified = pc.replace_substring_regex(text, r"^(-?[0-9]+)\.0$", r"\1").dictionary_encode()
        codes, self.names = cells.to_numpy(unified.indices), unified.dictionary
        super().join([codes.take(cells.to_numpy(chunk.indices)) for chunk in chunks])

    def describe(self, cell: str, state: int, table: Table) -> str:
        if state == cells.BAD and cell.strip():
            choice = "Pass --na name or, to skip such rows, --na missing --drop-missing."
            return f"{cell!r:.60} may be a name or a missing value. {choice}"
        return super().describe(cell, state, table)


class Keys(Names):
    expected = "key"

    def states(self, text: pa.Array, table: Table) -> NDArray[Any]:
        return cells.is_among(text, [""]) * cells.BAD  # no option drops such a row


def common_dtype(arrays: Sequence[NDArray[Any]]) -> np.dtype[Any]:
    """The type that holds all these numbers, none of them rounded."""
    dtype = np.result_type(*{array.dtype for array in arrays})
    converted = (a for a in arrays if a.dtype.kind in "iu" and dtype.kind == "f")
    if any(array.max() > 2**53 or array.min() < -(2**53) for array in converted):
        raise InputError("integers past 2**53 would be rounded beside floats. Store one type.")
    return dtype
