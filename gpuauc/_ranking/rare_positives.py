"""What the methods for few positives share. They rank the positives, and only place the negatives.

Their result is an outline: the entries of the full tally that hold a positive, the entry just above
each, and the last. No height can tell it from the full tally, and neither can a rule that chooses
an operating point.
"""

from __future__ import annotations

from gpuauc._backends.keys import Array, ScoreFormat
from gpuauc._backends.layout import spans
from gpuauc._backends.protocol import Backend
from gpuauc._backends.types import NEGATIVE, POSITIVE, SUSPECT, Rows, SuspectRowsError, Tally
from gpuauc._ranking.tally import totals


def slices(length: int, backend: Backend) -> list[slice]:
    """Blocks whose scratch stays small beside the rows, even where a block could hold them all."""
    return spans(length, min(backend.block_size, max(length // 16, backend.tall_rows)))


def blank_key(format: ScoreFormat) -> Array:
    """The last key. Rows are left out by giving them this one, which costs less than moving any."""
    return format.key_dtype.type(2**format.bits - 1)


def positive_rows(rows: Rows) -> Array:
    """The numbers of the positive rows."""
    backend = rows.backend

    def numbers(span: slice) -> Array:
        roles = rows.roles[span]
        if roles.max() >= SUSPECT:
            raise SuspectRowsError
        return backend.xp.flatnonzero(roles == POSITIVE) + span.start

    return backend.xp.concatenate(backend.map(numbers, slices(len(rows.roles), backend)))


def write_negative_keys(
    backend: Backend, format: ScoreFormat, scores: Array, roles: Array | None, out: Array
) -> int:
    """Fill ``out`` with the negatives' keys and a blank for each other row, and count the blanks.

    Without ``roles``, every row is negative.
    """

    def write(span: slice) -> int:
        out[span] = backend.keys(scores[span], format)
        if roles is None:
            return 0
        is_blank = roles[span] != NEGATIVE
        backend.xp.copyto(out[span], blank_key(format), where=is_blank)
        return int(backend.xp.count_nonzero(is_blank))

    return sum(backend.map(write, slices(len(scores), backend)))


def check_no_nan(format: ScoreFormat, first_key: int, last_key: int) -> None:
    """The keys of NaN lie beyond those of the infinities."""
    reach = format.infinity
    if reach and not format.zero_key - reach <= first_key <= last_key <= format.zero_key + reach:
        raise SuspectRowsError


def run_ends(backend: Backend, keys: Array) -> Array:
    """The position of the last key in each run of equal ones."""
    is_last = backend.xp.ones(len(keys), bool)
    is_last[:-1] = keys[1:] != keys[:-1]
    return backend.xp.flatnonzero(is_last)


def union(backend: Backend, *parts: Array) -> Array:
    """The distinct keys, sorted."""
    keys = backend.xp.concatenate(parts)
    backend.sort(keys)
    return keys[run_ends(backend, keys)]


def sums_at_depths(sums: Array, depths: Array) -> Array:
    """Running sums, of which there is at least one, after so many entries."""
    return sums[depths - 1] * (depths > 0)


def with_negatives(ranked: Tally, keys: Array, fp: Array, depths: Array | None = None) -> Tally:
    """The entries at ``keys`` once further negatives, ``fp`` at or above each, join a tally.

    ``depths``, if known, are the entries of ``ranked`` at or above each key.
    """
    if depths is None:
        depths = ranked.backend.xp.searchsorted(ranked.keys, keys, "right")
    has_negatives = totals(ranked)[1]
    fp = fp + sums_at_depths(ranked.fp, depths) if has_negatives else fp.astype(ranked.fp.dtype)
    return ranked.with_entries(sums_at_depths(ranked.tp, depths), fp, keys)
