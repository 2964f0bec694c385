"""Turn strings and other non-numeric keys into integer codes, on the host."""

from __future__ import annotations

import collections
import itertools
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gpuauc._backends.cpu import CPU
from gpuauc._backends.cpu.threads import thread_count
from gpuauc._backends.keys import Array
from gpuauc._backends.layout import spans
from gpuauc._inputs.libraries import belongs_to, plain_arrow

MISSING = -1
_HASH_FACTOR = 0x9E3779B97F4A7C15
_SLOT_BITS = 22  # at most; a larger hash table would miss the cache
_PADDING = 64  # letters for each name, on average, that a fixed-width array may waste
_FEW = 4  # up to this many strings are found faster by comparing than by hashing


class Categories(NamedTuple):
    codes: Array  # indices into ``names``, or ``MISSING``
    names: Array  # sorted


def encode_column(value: Any) -> Categories | None:
    """Encode, by its own library, a data frame column that NumPy would read slowly or round."""
    if belongs_to(value, "pandas", "Series", "Index", "Categorical"):
        return _encode_pandas(value)
    if belongs_to(value, "polars", "Series"):
        return _encode_polars(value)
    if belongs_to(value, "pyarrow", "Array", "ChunkedArray"):
        return _encode_arrow(value)
    return None


def _encode_pandas(column: Any) -> Categories | None:
    pandas = sys.modules["pandas"]
    if column.dtype == object and isinstance(next(iter(column), None), list | np.ndarray):
        return None  # a matrix, by its rows
    array: Any = getattr(column, "array", None)
    is_long_arrow = (
        isinstance(array, pandas.arrays.ArrowExtensionArray) and len(array) > CPU.block_size
    )
    if is_long_arrow and (categories := _encode_arrow(array.__arrow_array__())):
        return categories  # in threads, which pandas does not use
    if column.dtype.kind in "OU" or (column.dtype.kind != "f" and column.isna().any()):
        codes, names = pandas.factorize(column)
        return _in_sorted_order(codes, names.tolist())
    return None


def _encode_polars(column: Any) -> Categories | None:
    kind = column.dtype.base_type().__name__
    is_text = kind in ("String", "Binary", "Categorical", "Enum")
    if not len(column) or not (is_text or (column.has_nulls() and column.dtype.is_integer())):
        return None
    # Polars hashes many times faster than it finds the distinct values.
    codes, examples = _group_by_hash(column.hash().to_numpy())
    known = column.gather(examples)

    def find_wrong(span: slice) -> Array:
        return known.gather(codes[span]).ne_missing(column[span]).to_numpy()

    is_wrong = np.concatenate(CPU.map(find_wrong, spans(len(column), CPU.block_size)))
    return _with_collisions(codes, known.to_list(), is_wrong, lambda at: column[at].to_list())


def _encode_arrow(column: Any) -> Categories | None:
    arrow = sys.modules["pyarrow"]
    column = arrow.chunked_array(getattr(column, "chunks", [column]), column.type)
    is_encoded = arrow.types.is_dictionary(column.type) and _is_text(column.type.value_type)
    if is_encoded and not any(chunk.dictionary.null_count for chunk in column.chunks):
        chunks = column.cast(arrow.dictionary(arrow.int32(), column.type.value_type)).chunks
    else:
        column = plain_arrow(column)
        is_integer = arrow.types.is_integer(column.type)
        if not (_is_text(column.type) or (is_integer and column.null_count)):
            return None
        pieces = spans(len(column), max(CPU.block_size, len(column) // thread_count() + 1))
        chunks = CPU.map(lambda span: column[span].dictionary_encode().combine_chunks(), pieces)
    if not len(column):
        return None
    encoded = arrow.concat_arrays(chunks)  # this merges their dictionaries
    distinct = encoded.dictionary.dictionary_encode()  # Arrow lets a dictionary repeat a value
    codes, names = _in_sorted_order(distinct.indices.to_numpy(), distinct.dictionary.to_pylist())
    return Categories(_recode(encoded.indices.fill_null(MISSING).to_numpy(), codes), names)


def _is_text(arrow_type: Any) -> bool:
    return str(arrow_type).removeprefix("large_").removesuffix("_view") in ("string", "binary")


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
    if flat.dtype.kind in "SU" and flat.size:
        codes, names = _encode_fixed_width(flat)
    else:
        codes, names = _in_sorted_order(*_encode_objects(flat.tolist()))
    return Categories(codes.reshape(array.shape), names)


def _encode_objects(items: list[Any]) -> tuple[Array, list[Any]]:
    code_of: dict[Any, int] = collections.defaultdict(itertools.count().__next__)
    return np.fromiter(map(code_of.__getitem__, items), np.int32, len(items)), list(code_of)


def _encode_fixed_width(strings: Array) -> Categories:
    """Hash the letters, so that no Python object is made for each row."""
    letter_dtype = np.uint8 if strings.dtype.kind == "S" else np.uint32
    letters = np.ascontiguousarray(strings).view(letter_dtype).reshape(len(strings), -1)
    factors = np.full(letters.shape[1], _HASH_FACTOR, np.uint64).cumprod()
    blocks = spans(len(strings), CPU.block_size // letters.shape[1] + 1)
    codes, examples = _group_by_hash(
        np.concatenate(CPU.map(lambda span: letters[span] @ factors, blocks))
    )
    known = letters[examples]

    def find_wrong(span: slice) -> Array:
        is_wrong = np.zeros(span.stop - span.start, bool)
        is_wrong[np.flatnonzero(known.take(codes[span], 0) != letters[span]) // len(factors)] = True
        return is_wrong

    is_wrong = np.concatenate(CPU.map(find_wrong, blocks))
    names = strings[examples].tolist()
    return _with_collisions(codes, names, is_wrong, lambda at: strings[at].tolist())


def _group_by_hash(hashes: Array) -> tuple[Array, Array]:
    """A code for each row, by the top bits of its uint64 hash, and one row with each code."""
    bits = min(len(hashes).bit_length() + 2, _SLOT_BITS)
    slots = (hashes >> (64 - bits)).view(np.int64)
    table = np.full(1 << bits, -1, np.int64)
    table[slots] = np.arange(len(slots))
    used = np.flatnonzero(table >= 0)
    examples = table[used]
    table[used] = np.arange(len(used))
    return table.take(slots, mode="clip"), examples


def _with_collisions(
    codes: Array, names: list[Any], is_wrong: Array, read: Callable[[Array], list[Any]]
) -> Categories:
    """Give new codes to the few rows whose hash led to another name. ``read`` gets their values."""
    rows = np.flatnonzero(is_wrong)
    new_codes, new_names = _encode_objects(read(rows))
    codes[rows] = new_codes + len(names)
    return _in_sorted_order(codes, names + new_names)


def _in_sorted_order(codes: Array, names: list[Any]) -> Categories:
    """Renumber ``codes`` so that the distinct ``names`` are sorted, without the missing ones."""
    if (text := _as_text_array(names)) is not None:
        order = text.argsort(kind="stable")
        array = text[order]
    else:
        order = [code for code, name in enumerate(names) if not _is_missing(name)]
        try:
            order.sort(key=names.__getitem__)
        except TypeError:  # such as -100 among strings
            order.sort(key=lambda code: (isinstance(names[code], str), names[code]))
        array = _as_array([names[code] for code in order])
    new_codes = np.full(len(names), MISSING, np.int32)
    new_codes[order] = np.arange(len(order))
    return Categories(_recode(codes, new_codes), array)


def _recode(codes: Array, new_codes: Array) -> Array:
    return np.append(new_codes, np.int32(MISSING)).take(codes)  # MISSING reads the last item


def _as_array(names: list[Any]) -> Array:
    """In a dtype of NumPy's own if that changes no name, or else as objects."""
    if any(isinstance(name, str | bytes) for name in names):
        typed = _as_text_array(names)
    elif (typed := np.array(names)).tolist() != names:
        typed = None
    return np.array(names, object) if typed is None else typed


def _as_text_array(names: list[Any]) -> Array | None:
    """None unless all are str or all bytes, and none is so long that padding to it wastes much."""
    kinds = set(map(type, names))
    if not (kinds and (kinds <= {str, np.str_} or kinds <= {bytes, np.bytes_})):
        return None
    lengths = list(map(len, names))
    if max(lengths) * len(names) > 2 * sum(lengths) + _PADDING * len(names):
        return None
    array = np.array(names)
    return array if np.strings.str_len(array).sum() == sum(lengths) else None  # a final NUL is lost


def _is_missing(name: Any) -> bool:
    is_itself = name == name  # False for NaN, and not even a bool for pandas.NA
    return name is None or (is_itself is not True and is_itself is not np.True_)
