"""Resolve the ties in one block of sorted words, as if no rows came before it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from gpuauc._backends.cpu.packing import Packing
from gpuauc._backends.cpu.rowwise import keys
from gpuauc._backends.cpu.scratch import scratch
from gpuauc._backends.cpu.sorting import Block, count_in_one_tie, run_bounds
from gpuauc._backends.cpu.sums import padded_length, running_sums
from gpuauc._backends.keys import Array
from gpuauc._backends.types import Rows


class Entries(NamedTuple):
    """One block's part of a tally. ``tp``, ``fp`` and ``weights`` lie in scratch."""

    tp: Array
    fp: Array
    starts: Array
    segments: Array
    keys: Array | None
    last_rows: Array  # the position in the block of each entry's last row
    weights: Array | None  # each entry's own, as a pair like those of ``running_sums``


def entries_of(
    rows: Rows, packing: Packing, block: Block, *, with_keys: bool, weigh: bool = False
) -> Entries:
    layout, words, size = packing.layout, block.words, len(block.words)
    if not layout.payload_bits and size > 1 and (tie := count_in_one_tie(words)):
        entry = entries_of(rows, packing, block._replace(words=words[:1]), with_keys=with_keys)
        return entry._replace(tp=np.array(tie[:1]), fp=np.array(tie[1:]))
    sum_dtype = np.int64 if rows.weights is None else np.complex128
    spare, flags, terms, sums, own = scratch(
        padded_length(size), words.dtype, bool, sum_dtype, sum_dtype, sum_dtype if weigh else bool
    )

    ties, is_last = np.right_shift(words, layout.key_shift, out=spare[:size]), flags[:size]
    np.not_equal(ties[1:], ties[:-1], out=is_last[:-1])
    is_last[-1] = True
    if packing.lost_bits and np.count_nonzero(is_last) < size:
        _settle_near_ties(rows, packing, words, is_last)
    last_rows = is_last.nonzero()[0]
    count = len(last_rows)

    starts = segments = np.zeros(1, np.int64)
    entry_keys = own_weights = None
    if with_keys or rows.segments is not None:
        ties = ties.take(last_rows, out=sums.view(ties.dtype)[:count], mode="clip")
    if rows.segments is not None:
        segment_of_entry = np.right_shift(ties, layout.key_bits, out=spare[:count])
        starts = run_bounds(segment_of_entry)[:-1]
        segments = segment_of_entry[starts].astype(np.int64)
    if with_keys and packing.lost_bits:
        entry_keys = keys(rows.scores[packing.row_numbers(words[last_rows])], rows.format)
    elif with_keys:
        ties &= (1 << layout.key_bits) - 1
        entry_keys = np.add(ties, block.key_offset, dtype=rows.format.key_dtype, casting="unsafe")

    if rows.weights is None:
        labels = terms[:size]
        np.bitwise_and(_shifted(words, layout.payload_bits, spare), 1, labels, casting="unsafe")
        tp = labels.cumsum(out=sums[:size]).take(last_rows, out=terms[:count], mode="clip")
        fp = np.subtract(last_rows, tp, out=sums[:count])
        fp += 1
        _restart_counts(starts, tp, fp)
    else:
        others = (~is_last).nonzero()[0] if weigh and 3 * count > 2 * size else None
        labels = flags[:size].view(np.uint8)
        np.right_shift(words, layout.payload_bits, out=labels, casting="unsafe")
        labels &= 1
        weights = _weights(rows, packing, words, spare[:size])
        terms.real[:size] = positive = np.multiply(weights, labels, sums.view(weights.dtype)[:size])
        terms.imag[:size] = np.subtract(weights, positive, out=weights)
        if weigh:
            own_weights = _sum_ties(terms[:size], last_rows, others, own)
        first_rows = starts if len(starts) == 1 else np.append(0, last_rows[starts[1:] - 1] + 1)
        running_sums(terms, size, first_rows, out=sums)
        pairs = sums.take(last_rows, out=terms[:count], mode="clip")
        tp, fp = pairs.real, pairs.imag
    return Entries(tp, fp, starts, segments, entry_keys, last_rows, own_weights)


def _sum_ties(terms: Array, last_rows: Array, others: Array | None, spare: Array) -> Array:
    """The sum of each entry's terms. ``others`` are the rows that are not last, if they are few."""
    if others is None:
        return np.add.reduceat(terms, np.append(0, last_rows[:-1] + 1))
    sums = terms.take(last_rows, out=spare[: len(last_rows)], mode="clip")
    if len(others):  # ``reduceat`` takes long for each run, so it is spared the untied rows
        entries = others - np.arange(len(others))
        firsts = run_bounds(entries)[:-1]
        sums[entries[firsts]] += np.add.reduceat(terms[others], firsts)
    return sums


def _shifted(words: Array, bits: int, spare: Array) -> Array:
    return np.right_shift(words, bits, out=spare[: len(words)]) if bits else words


def _restart_counts(starts: Array, tp: Array, fp: Array) -> None:
    """Take from each segment's counts what the segments before it contributed."""
    if len(starts) > 1:
        lengths = np.diff(starts[1:], append=len(tp))
        for counts in tp, fp:
            counts[starts[1] :] -= counts[starts[1:] - 1].repeat(lengths)


def _weights(rows: Rows, packing: Packing, words: Array, spare: Array) -> Array:
    """Each word's weight, in an array that may be overwritten."""
    assert rows.weights is not None
    if packing.is_indexed:
        return rows.weights[packing.row_numbers(words, spare.view(np.int64))]
    bits, mask = spare.view(np.uint32)[: len(words)], (1 << packing.layout.payload_bits) - 1
    return np.bitwise_and(words, mask, bits, dtype=np.uint32, casting="unsafe").view(np.float32)


def _settle_near_ties(rows: Rows, packing: Packing, words: Array, is_last: Array) -> None:
    """Order and separate, in place, the rows whose keys differ only in the lost bits."""
    is_near = ~is_last
    is_near[1:] |= ~is_last[:-1]
    near = is_near.nonzero()[0]
    near_words = words[near]
    full_keys = keys(rows.scores[packing.row_numbers(near_words)], rows.format)
    if ((full_keys[1:] < full_keys[:-1]) & ~is_last[near[:-1]]).any():
        order = np.lexsort((full_keys, near_words >> packing.layout.key_shift))
        words[near], full_keys = near_words[order], full_keys[order]
    is_last[near[:-1]] |= full_keys[1:] != full_keys[:-1]
