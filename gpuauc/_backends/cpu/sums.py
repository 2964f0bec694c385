"""Sums within segments, accurate and in a fixed order."""

from __future__ import annotations

import numpy as np

from gpuauc._backends import tuning
from gpuauc._backends.cpu.threads import thread_map
from gpuauc._backends.keys import Array
from gpuauc._backends.layout import spans
from gpuauc._backends.types import Height, HeightSums, Standing, Tally

_RUN = 256  # additions in a row; longer sums are nested, or equal weights would drift past 1e-12


def running_sums(first: Array, second: Array, starts: Array) -> Array:
    """Two running sums that restart at ``starts``, as one complex array: both for one's latency."""
    size = len(first)
    pairs = np.empty(size + -size % _RUN, np.complex128)
    pairs.real[:size], pairs.imag[:size], pairs[size:] = first, second, 0
    if len(starts) == 1:
        _accumulate(pairs[np.newaxis])
        return pairs[:size]

    # Subtracting one global sum would drown a light segment that follows a heavy one. So segments
    # of similar length become the rows of a table, padded with whatever follows them.
    lengths = np.diff(starts, append=size)
    magnitudes = np.frexp(lengths - 1)[1]
    sums = np.empty(size + 1, np.complex128)
    for magnitude in np.flatnonzero(np.bincount(magnitudes)):
        chosen = np.flatnonzero(magnitudes == magnitude)[:, np.newaxis]
        columns = np.arange(1 << magnitude)
        cells = starts[chosen] + columns
        table = pairs.take(cells, mode="clip")
        _accumulate(table)
        sums[np.where(columns < lengths[chosen], cells, size)] = table
    return sums[:size]


def _accumulate(table: Array) -> None:
    """Running sums along each row, in place. A width above ``_RUN`` is a multiple of it."""
    runs = table.reshape(len(table), -1, min(table.shape[1], _RUN))
    runs.cumsum(axis=2, out=runs)
    runs[:, 1:] += runs[:, :-1, -1:].cumsum(axis=1)


def segment_sums(values: Array, starts: Array) -> Array:
    sums = np.zeros(len(starts) - 1, values.dtype)
    filled = np.flatnonzero(starts[1:] > starts[:-1])
    sums[filled] = np.add.reduceat(values[: starts[-1]], starts[filled])
    return sums


def sum_heights(tally: Tally, height: Height, *parameters: float, exact: bool) -> HeightSums:
    dtype = np.int64 if exact else np.float64
    last_entries = tally.starts[1:] - 1
    pos, neg = tally.tp[last_entries].astype(dtype), tally.fp[last_entries].astype(dtype)

    def sum_block(span: slice) -> tuple[slice, Array, Array]:
        first, last = tally.starts.searchsorted([span.start, span.stop - 1], "right") - 1
        segments = slice(first, last + 1)
        starts = tally.starts[first : last + 2] - span.start
        heads = starts[int(starts[0] < 0) : -1]

        tp, fp = tally.tp[span], tally.fp[span]
        rises = np.empty(len(tp), bool)
        rises[0] = tp[0] != tally.tp[span.start - 1]
        np.not_equal(tp[1:], tp[:-1], out=rises[1:])
        rises[heads] = tp[heads] != 0
        at = np.flatnonzero(rises)
        bounds = at.searchsorted(starts)

        previous, rising_heads = at + (span.start - 1), at.searchsorted(heads[rises[heads]])
        counts = []
        for sums, block in (tally.tp, tp), (tally.fp, fp):
            above = sums.take(previous, mode="clip").astype(dtype, copy=False)
            above[rising_heads] = 0
            counts += [above, block.take(at, mode="clip").astype(dtype, copy=False)]
        totals = [
            total[first] if first == last else total[segments].repeat(np.diff(bounds))
            for total in (pos, neg)
        ]
        standing = Standing(*counts, *totals)
        with np.errstate(all="ignore"):  # a segment without negatives gives NaN
            weights = standing.tp - standing.tp_above
            if tally.is_weighted:
                weights /= standing.pos_total
            terms = weights * height(standing, *parameters)
            return segments, segment_sums(terms, bounds), segment_sums(weights, bounds)

    total, divisor = np.zeros((2, len(pos)), dtype)
    for segments, terms, weights in thread_map(sum_block, spans(len(tally.tp), tuning.CPU_BLOCK)):
        total[segments] += terms
        divisor[segments] += weights
    return HeightSums(total, divisor, pos, neg)
