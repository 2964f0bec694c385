"""Rank rows into a tally, and look things up in one."""

from __future__ import annotations

import math

import numpy as np

from gpuauc._backends.keys import Array
from gpuauc._backends.layout import KEYS_OF_16_BITS, suits_histogram
from gpuauc._backends.types import Rows, SuspectRowsError, Tally


class NoRowsError(ValueError):
    """Nothing is left to rank. A function rewords it, and a training loop can catch it."""

    def __str__(self) -> str:
        return (
            "The accumulator is empty: no rows have come, or all were dropped by mask, "
            "ignore_index or a sample_weight of zero. Call update() with at least one row."
        )


def rank(rows: Rows, *, keys: bool = False, locate: bool = False, weigh: bool = False) -> Tally:
    """Tally the rows by the fastest method that applies. `entry_weights` needs ``weigh``."""
    backend = rows.backend
    if suits_histogram(rows) and not locate:
        counts = backend.xp.zeros((2, KEYS_OF_16_BITS), np.int64)
        backend.add_to_histogram(rows, counts)
        return backend.histogram_tally(counts, rows.format)
    tally = backend.tally(rows, keys=keys, locate=locate, weigh=weigh and rows.weights is not None)
    tally.scale = rows.scale
    if tally.known_totals is not None:
        check_total_weight(sum(tally.known_totals))
    elif tally.is_weighted and len(tally.tp):
        last = tally.starts[1:] - 1 if len(tally.starts) > 2 else -1
        with np.errstate(over="ignore"):
            check_total_weight((tally.tp[last] + tally.fp[last]).max().item())
    return tally


def check_total_weight(total: float) -> None:
    if not math.isfinite(2 * total):  # the heights add two sums
        raise SuspectRowsError


def rank_some(
    rows: Rows, *, keys: bool = False, locate: bool = False, weigh: bool = False
) -> Tally:
    """`rank`, for a caller that cannot do without rows."""
    tally = rank(rows, keys=keys, locate=locate, weigh=weigh)
    if not len(tally.tp):
        raise NoRowsError
    return tally


def totals(tally: Tally) -> tuple[float, float]:
    """The weight of the positives and of the negatives."""
    if tally.known_totals is None:
        tally.known_totals = tally.tp[-1].item(), tally.fp[-1].item()
    return tally.known_totals


def entries_at(tally: Tally, places: Array | slice) -> Tally:
    """Some entries of an unsegmented tally with keys."""
    assert tally.keys is not None
    some = tally.with_entries(tally.tp[places], tally.fp[places], tally.keys[places])
    if below := tally.known_below:
        some.known_below = below[0][places], below[1][places]
    return some


def count_up_to(tally: Tally, sums: Array, limit: float, *, inclusive: bool = True) -> int:
    """How many of the ascending ``sums`` are at most ``limit``, which must fit their dtype."""
    wanted = tally.backend.asarray(np.array([limit], sums.dtype))
    return int(tally.backend.xp.searchsorted(sums, wanted, "right" if inclusive else "left").item())
