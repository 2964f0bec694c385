"""Sums within segments, accurate and in a fixed order."""

from __future__ import annotations

import bisect

import numpy as np

from gpuauc._backends import tuning
from gpuauc._backends.cpu.scratch import scratch
from gpuauc._backends.cpu.threads import map_blocks
from gpuauc._backends.keys import Array
from gpuauc._backends.layout import spans
from gpuauc._backends.types import Height, HeightSums, Standing, Tally

# Rounding errors of equal weights add up instead of cancelling. Summing runs of this length first,
# and then the runs' totals, keeps them under 1e-12.
_RUN = 256
FIRST = np.zeros(1, np.intp)  # the starts of a single segment


class LazyStanding(Standing):
    """Holds a function for ``fp_above``, which can be slow to find. Precision does not read it."""

    @property
    def fp_above(self) -> Array:
        return self[2]()


def total_of(values: Array) -> Array:
    """Their sum as an array of one item, rounded as ``segment_sums`` rounds it."""
    return np.add.reduceat(values, FIRST) if len(values) else np.zeros(1, values.dtype)


def padded_length(size: int) -> int:
    """The room that ``running_sums`` needs for ``size`` pairs: whole runs, and a spare pair."""
    return (size // _RUN + 1) * _RUN


def running_sums(pairs: Array, size: int, starts: Array, out: Array) -> None:
    """Running sums of ``pairs[:size]`` that restart at ``starts``. Both arrays are padded.

    A pair is one complex number: each addition waits for the last, so two cost no more than one.
    """
    pairs[size:] = 0
    if len(starts) == 1:
        _accumulate(pairs[np.newaxis], out)
        return

    # Differences of one running sum would lose a light segment that follows a heavy one. So each
    # segment is summed alone, as a row of a table that holds the segments of about its length.
    lengths = np.diff(starts, append=size)
    magnitudes = np.frexp(lengths - 1)[1]
    for magnitude in np.flatnonzero(np.bincount(magnitudes)):
        chosen = np.flatnonzero(magnitudes == magnitude)[:, np.newaxis]
        columns = np.arange(1 << magnitude)
        cells = starts[chosen] + columns
        table = pairs.take(cells, mode="clip")
        _accumulate(table, table)
        out[np.where(columns < lengths[chosen], cells, size)] = table  # the rest go to the padding


@np.errstate(over="ignore", invalid="ignore")  # the caller checks the totals
def running_sums_of_both(first: Array, second: Array) -> tuple[Array, Array]:
    """The backend's ``running_sums``."""
    results, carry = (np.empty(len(first)), np.empty(len(first))), 0j
    buffer = np.empty(padded_length(min(len(first), tuning.CPU_BLOCK)), np.complex128)
    for span in spans(len(first), tuning.CPU_BLOCK):
        size = span.stop - span.start
        pairs = buffer[: padded_length(size)]
        pairs.real[:size], pairs.imag[:size] = first[span], second[span]
        running_sums(pairs, size, FIRST, out=pairs)
        np.add(pairs.real[:size], carry.real, out=results[0][span])
        np.add(pairs.imag[:size], carry.imag, out=results[1][span])
        carry += pairs[size - 1]
    return results


def _accumulate(table: Array, out: Array) -> None:
    """Running sums along each row. A width above ``_RUN`` is a multiple of it."""
    runs = table.reshape(len(table), -1, min(table.shape[1], _RUN))
    runs = np.add.accumulate(runs, 2, out=out.reshape(runs.shape))
    later_runs = runs[:, 1:]
    later_runs += np.add.accumulate(runs[:, :-1, -1:], 1)


def segment_sums(values: Array, starts: Array) -> Array:
    sums = np.zeros(len(starts) - 1, values.dtype)
    filled = (starts[1:] > starts[:-1]).nonzero()[0]  # ``reduceat`` gets empty ones wrong
    sums[filled] = np.add.reduceat(values[: starts[-1]], starts[filled])
    return sums


def sum_heights(
    tally: Tally, height: Height, *parameters: float, exact: bool = False, on_host: bool = False
) -> HeightSums:
    dtype = np.int64 if exact else np.float64

    if len(tally.starts) == 2 and 0 < tally.starts[1] == len(tally.tp) < tuning.CPU_SMALL_TALLY:
        # Few entries of one segment, in few NumPy calls.
        tp, fp = np.zeros(len(tally.tp) + 1, dtype), np.zeros(len(tally.tp) + 1, dtype)
        tp[1:], fp[1:] = tally.tp, tally.fp
        above = (tp[1:] != tp[:-1]).nonzero()[0]
        at = Standing(tp[above], tp[1:][above], fp[above], fp[1:][above], tp[-1], fp[-1])
        terms, weights = _terms(tally, at, height, parameters)
        return HeightSums(total_of(terms), total_of(weights), tp[-1:], fp[-1:])

    last_entries = tally.starts[1:] - 1
    pos, neg = tally.tp[last_entries].astype(dtype), tally.fp[last_entries].astype(dtype)

    def sum_block(span: slice) -> tuple[slice, Array, Array]:
        segments, starts = _segments_in(tally, span)
        counts, bounds = _entries_with_positives(tally, span, starts)
        totals = [
            total[segments.start] if len(starts) == 2 else total[segments].repeat(np.diff(bounds))
            for total in (pos, neg)
        ]
        at = Standing(*counts.astype(dtype, copy=False), *totals)
        terms, weights = _terms(tally, at, height, parameters)
        return segments, segment_sums(terms, bounds), segment_sums(weights, bounds)

    total, divisor = np.zeros((2, len(pos)), dtype)
    blocks = spans(len(tally.tp), tuning.CPU_BLOCK)
    for segments, terms, weights in map_blocks(sum_block, blocks):
        total[segments] += terms
        divisor[segments] += weights
    return HeightSums(total, divisor, pos, neg)


@np.errstate(all="ignore")  # a segment without negatives gives NaN
def _terms(
    tally: Tally, at: Standing, height: Height, parameters: tuple[float, ...]
) -> tuple[Array, Array]:
    """Each entry's weight of positives times its height, and that weight alone."""
    weights = at.tp - at.tp_above
    if tally.is_weighted:  # as shares, so that huge weights cannot overflow
        weights /= at.pos_total
    return weights * height(at, *parameters), weights


def _segments_in(tally: Tally, span: slice) -> tuple[slice, Array]:
    """The segments with entries in ``span``, and their bounds as counted from its start."""
    # ``bisect``, because even the shortest ``searchsorted`` gives up the GIL.
    first = bisect.bisect_right(tally.starts, span.start) - 1
    stop = bisect.bisect_left(tally.starts, span.stop)
    return slice(first, stop), tally.starts[first : stop + 1] - span.start


def _entries_with_positives(tally: Tally, span: slice, starts: Array) -> tuple[Array, Array]:
    """Their tp above, tp, fp above and fp, as four rows, and the segments' bounds among them."""
    tp, fp = tally.tp[span], tally.fp[span]
    skipped = int(starts[0] < 0)  # the first segment may have begun in an earlier block
    heads = starts[skipped:-1]  # the entries that have none above them
    rises = np.empty(len(tp), bool)
    rises[0] = tp[0] != tally.tp[span.start - 1]
    np.not_equal(tp[1:], tp[:-1], out=rises[1:])
    rises[heads] = head_rises = tp[heads] != 0
    at = rises.nonzero()[0]

    counts = scratch(4 * len(at), tp.dtype)[0].reshape(4, -1)
    above = at + (span.start - 1)
    tally.tp.take(above, out=counts[0], mode="clip")
    tp.take(at, out=counts[1], mode="clip")
    tally.fp.take(above, out=counts[2], mode="clip")
    fp.take(at, out=counts[3], mode="clip")
    bounds: Array = at.searchsorted(starts)
    firsts = bounds[skipped:-1][head_rises]
    counts[0][firsts] = counts[2][firsts] = 0
    return counts, bounds
