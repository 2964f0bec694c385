"""Turn strings and other non-numeric keys into integer codes, on the host."""

from __future__ import annotations

import collections
import itertools
import sys
from typing import Any, NamedTuple

import numpy as np

from gpuauc._backends.cpu import CPU
from gpuauc._backends.keys import FORMAT_OF_DTYPE, Array
from gpuauc._backends.layout import spans
from gpuauc._backends.types import Rows
from gpuauc._inputs.libraries import belongs_to

MISSING = -1
_HASH_FACTOR = 0x9E3779B97F4A7C15
_FEW = 4  # up to this many strings are found faster by comparing than by hashing


class Categories(NamedTuple):
    codes: Array  # indices into ``names``, or ``MISSING``
    names: Array  # sorted


def encode_column(value: Any) -> Categories | None:
    """Encode, by its own library, a data frame column that NumPy would read slowly or round."""
    if belongs_to(value, "pandas", "Series", "Index", "Categorical"):
        if value.dtype == object and isinstance(next(iter(value), None), list | np.ndarray):
            return None  # a matrix, by its rows
        if value.dtype.kind in "OU" or (value.dtype.kind != "f" and value.isna().any()):
            codes, names = sys.modules["pandas"].factorize(value)
            return _in_sorted_order(codes, names.tolist())
    elif belongs_to(value, "polars", "Series"):
        if value.dtype.base_type().__name__ in ("String", "Categorical", "Enum") or (
            value.has_nulls() and value.dtype.is_integer()
        ):
            names = value.drop_nulls().unique()
            codes = value.replace_strict(names, np.arange(len(names)), default=MISSING)
            return _in_sorted_order(codes.to_numpy(), names.to_list())
    elif belongs_to(value, "pyarrow", "Array", "ChunkedArray"):
        arrow = sys.modules["pyarrow"]
        if "string" in str(value.type) or (value.null_count and arrow.types.is_integer(value.type)):
            encoded = arrow.chunked_array(
                getattr(value, "chunks", [value]), value.type
            ).dictionary_encode()
            encoded = encoded.combine_chunks()
            codes = encoded.indices.cast("int64").fill_null(MISSING).to_numpy()
            return _in_sorted_order(codes, encoded.dictionary.to_pylist())
    return None


def encode_array(array: Array) -> Categories:
    """Encode a NumPy array of strings or objects."""
    flat = array.reshape(-1)
    codes = np.zeros(len(flat), np.int32)
    names: list[Any] = []
    if flat.dtype.kind in "SU" and len(set(flat[:: len(flat) // 64 + 1].tolist())) <= _FEW:
        unseen = np.ones(len(flat), bool)
        while unseen.any() and len(names) < _FEW:
            names.append(flat[unseen.argmax()].item())
            unseen &= flat != names[-1]
            codes += unseen
        if not unseen.any():
            return _in_sorted_order(codes.reshape(array.shape), names)
    if flat.dtype.kind in "SU" and flat.size and (hashed := _encode_by_hash(flat)):
        return Categories(hashed.codes.reshape(array.shape), hashed.names)
    code_of: dict[Any, int] = collections.defaultdict(itertools.count().__next__)
    codes = np.fromiter(map(code_of.__getitem__, flat.tolist()), np.int32, len(flat))
    return _in_sorted_order(codes.reshape(array.shape), list(code_of))


def _encode_by_hash(strings: Array) -> Categories | None:
    """Rank fixed-width strings by a hash, with no Python object for each. None on a collision."""
    letters = np.ascontiguousarray(strings).view(
        np.uint8 if strings.dtype.kind == "S" else np.uint32
    )
    letters = letters.reshape(len(strings), -1)
    factors = np.full(letters.shape[1], _HASH_FACTOR, np.uint64).cumprod()
    blocks = spans(len(strings), CPU.block_size // 8 + 1)
    hashes = np.concatenate(CPU.map(lambda span: letters[span] @ factors, blocks))
    rows = Rows(CPU, FORMAT_OF_DTYPE[hashes.dtype], hashes, np.zeros(len(hashes), np.uint8))
    tally = CPU.tally(rows, locate=True)
    codes: Array = tally.entry_of_row
    examples = np.empty(len(tally.tp), np.intp)
    examples[codes] = np.arange(len(codes))
    known = letters[examples]
    if not all(CPU.map(lambda span: (known.take(codes[span], 0) == letters[span]).all(), blocks)):
        return None
    order = strings[examples].argsort()
    return Categories(order.argsort().astype(np.int32)[codes], strings[examples[order]])


def _in_sorted_order(codes: Array, names: list[Any]) -> Categories:
    present = [code for code, name in enumerate(names) if not _is_missing(name)]
    try:
        present.sort(key=names.__getitem__)
    except TypeError:  # such as -100 among strings
        present.sort(key=lambda code: (isinstance(names[code], str), names[code]))
    new_codes = np.full(len(names) + 1, MISSING, np.int32)  # the spare one, for MISSING itself
    new_codes[present] = np.arange(len(present))
    names = [names[code] for code in present]
    typed = np.array(names)
    is_faithful = typed.tolist() == names
    return Categories(new_codes[codes], typed if is_faithful else np.array(names, object))


def _is_missing(name: Any) -> bool:
    is_itself = name == name  # False for NaN, and not even a bool for pandas.NA
    return name is None or (is_itself is not True and is_itself is not np.True_)
