"""The group of each of a stream's rows, in a form that keeps its meaning from batch to batch."""

from __future__ import annotations

import datetime
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from gpuauc._backends.keys import Array
from gpuauc._backends.protocol import Backend
from gpuauc._inputs.numbering import Numbering, number_keys
from gpuauc._inputs.strings import Categories, encode_array

KeyDtype: TypeAlias = np.dtype[Any]

_KINDS = dict.fromkeys("biu", "integers") | {
    "U": "strings",
    "S": "bytes",
    "M": "dates",
    "m": "durations",
}


@dataclass(frozen=True, slots=True)
class GroupKeys:
    values: Array  # the backend's: integer keys, perhaps stored narrower, or codes into ``names``
    dtype: KeyDtype  # of the user's keys; for text, with no length
    names: Array | None = None  # NumPy's: the distinct strings or dates, sorted

    @classmethod
    def of(cls, backend: Backend, values: Array, names: Array | None) -> GroupKeys:
        """A copy of what ``keys_of_rows`` gave, for at least one row. No code may be missing."""
        if names is None:
            return cls(_narrowed(backend, values), values.dtype)
        is_used = backend.to_host(backend.xp.bincount(values, minlength=len(names))) > 0
        values, names = _recoded(backend, values, is_used.cumsum() - 1), names[is_used]
        if names.dtype == object:  # perhaps only for the sake of a dropped row's key
            names = _with_numpy_dates(encode_array(names).names)
        if names.dtype.kind in "iu":
            return cls.of(backend, backend.asarray(names)[values], None)
        return cls(values, _dtype_of(names), names)

    @property
    def name_bytes(self) -> int:
        if self.names is None:
            return 0
        objects = sum(map(sys.getsizeof, self.names)) if self.names.dtype == object else 0
        return int(self.names.nbytes) + objects

    def taken(self, backend: Backend, rows: Array) -> GroupKeys:
        """The keys of at least one row, without the names of the others."""
        if self.names is None:
            return replace(self, values=self.values[rows])
        return GroupKeys.of(backend, self.values[rows], self.names)

    def widened(self, dtype: KeyDtype) -> GroupKeys:
        if self.names is not None:
            names = self.names.astype(dtype) if dtype.kind in "mM" else self.names
            return replace(self, dtype=dtype, names=names)
        if dtype.kind != "u" or self.values.dtype.kind != "i":
            return replace(self, dtype=dtype)
        if self.values.min() < 0:
            raise ValueError(
                "groups has negative keys beside keys of dtype uint64, and no dtype holds both. "
                "Give every batch one dtype."
            )
        return GroupKeys(self.values.view(f"u{self.values.itemsize}"), dtype)

    def numbering(self, backend: Backend, *, dense: bool) -> Numbering:
        numbering = number_keys(backend, self.values, dense=dense)
        if self.names is not None:
            return replace(numbering, names=self.names)
        if self.dtype.itemsize >= 4:  # give back the user's dtype, as the functions do for these
            table = None if numbering.table is None else numbering.table.astype(self.dtype)
            return replace(numbering, lowest=numbering.lowest.astype(self.dtype), table=table)
        return numbering


def common_key_dtype(first: KeyDtype, second: KeyDtype) -> KeyDtype:
    if _KINDS[first.kind] != _KINDS[second.kind]:
        raise ValueError(
            f"groups holds {_KINDS[first.kind]} in some rows and {_KINDS[second.kind]} in others, "
            "and no key of one kind equals a key of the other. Give every batch the same kind."
        )
    common = np.promote_types(first, second)
    return np.dtype(np.uint64) if common.kind == "f" else common


def joined_keys(backend: Backend, pieces: Sequence[GroupKeys]) -> GroupKeys:
    """Keys of one ``dtype``."""
    values, names = [piece.values for piece in pieces], None
    if tables := [piece.names for piece in pieces if piece.names is not None]:
        codes, names = merged_names(tables)
        new_codes = np.split(codes, np.cumsum([len(table) for table in tables[:-1]], dtype=int))
        values = [_recoded(backend, *pair) for pair in zip(values, new_codes, strict=True)]
    return GroupKeys(backend.xp.concatenate(values), pieces[0].dtype, names)


def merged_names(tables: Sequence[Array]) -> Categories:
    """The distinct names of NumPy arrays of one kind, and each name's place among them."""
    if tables[0].dtype.kind in "OSU":  # as objects, or one long name would pad all the others
        return encode_array(np.concatenate(tables, dtype=object))
    names, codes = np.unique(np.concatenate(tables), return_inverse=True)
    return Categories(codes, names)


def as_bytes(names: Array) -> list[bytes]:
    """Names that are text."""
    return [
        name.encode(errors="surrogatepass") if isinstance(name, str) else name
        for name in names.tolist()
    ]


def from_bytes(names: list[bytes], dtype: KeyDtype) -> Array:
    is_str = dtype.kind == "U"
    return np.array([x.decode(errors="surrogatepass") if is_str else x for x in names], object)


def _with_numpy_dates(names: Array) -> Array:
    """Python's dates and durations as NumPy's, which a file can hold. Others stay as they are."""
    kinds = datetime.date | datetime.timedelta
    if names.dtype != object or not all(isinstance(name, kinds) for name in names):
        return names
    return np.array(list(map(_as_numpy_date, names)))


def _as_numpy_date(date: Any) -> Any:
    if hasattr(date, "to_numpy"):  # pandas', which may have nanoseconds; it too gives UTC
        return date.to_numpy()
    if isinstance(date, datetime.timedelta):
        return np.timedelta64(date)
    if getattr(date, "tzinfo", None):
        date = date.astimezone(datetime.UTC).replace(tzinfo=None)
    return np.datetime64(date)


def _dtype_of(names: Array) -> KeyDtype:
    if names.dtype.kind in "mM":
        return names.dtype  # type: ignore[no-any-return]
    examples = names.tolist() if names.dtype == object else [names[0].item()]
    for kind in str, bytes:
        if all(isinstance(name, kind) for name in examples):
            return np.dtype(kind)
    odd = next((name for name in examples if not isinstance(name, str)), None)
    raise TypeError(
        f"groups holds {odd!r}, but an Accumulator's keys must all be strings, integers of one "
        "64-bit type, or dates. Convert every key with str()."
    )


def _narrowed(backend: Backend, keys: Array) -> Array:
    """A copy, in half the room if that is enough. A GPU is not waited for to find out."""
    if keys.itemsize == 8 and not backend.is_asynchronous:
        limits = np.iinfo(f"{keys.dtype.kind}4")
        if limits.min <= keys.min() and keys.max() <= limits.max:
            return keys.astype(limits.dtype)
    return keys.copy()


def _recoded(backend: Backend, codes: Array, new_codes: Array) -> Array:
    return backend.asarray(new_codes.astype(np.int32)).take(codes)
