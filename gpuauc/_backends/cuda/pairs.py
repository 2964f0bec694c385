"""Count ordered pairs with no tally."""

from __future__ import annotations

import functools

import cupy
import numpy as np

from gpuauc._backends import tuning
from gpuauc._backends.cuda.launch import (
    THREADS,
    Kernel,
    blocks_for,
    c_type,
    contiguous,
    kernel,
    strides,
)
from gpuauc._backends.cuda.sorting import sorted_words
from gpuauc._backends.data import PairCount, Rows, SuspectRowsError
from gpuauc._backends.formats import Array, ScoreFormat
from gpuauc._backends.layout import whole_row_layout

MAX_ROWS = 6_000_000_000  # the sum of that many positions still fits 64 bits
_SAMPLES = 4096  # the room for them in buckets.cu


def count_pairs(rows: Rows) -> PairCount:
    size = len(rows.scores)
    if size <= tuning.GPU_ALL_PAIRS_ROWS:
        return _compare_all_pairs(rows)
    if size <= tuning.GPU_BUCKET_ROWS:
        return _count_in_buckets(rows)
    if size > MAX_ROWS:
        raise ValueError(f'A GPU sorts at most {MAX_ROWS:,} rows, not {size:,}. Pass device="cpu".')
    layout = whole_row_layout(rows)
    assert layout is not None
    words, front, *_ = sorted_words(rows, layout, release_roles=True)
    survey = kernel("pairs", "survey", WORD=c_type(layout.dtype))
    totals = cupy.zeros(3, np.uint64)
    for start, stop in (0, front), (front, len(words)):
        if start < stop:
            survey(blocks_for(stop - start, 32 * THREADS), words, start, stop - start, totals)
    position_sum, tied_pairs, pos = totals.get().tolist()
    return PairCount.from_positions(position_sum, tied_pairs, pos, len(words))


def _compare_all_pairs(rows: Rows) -> PairCount:
    scores, totals = rows.scores, cupy.zeros(4, np.uint64)
    kernel("all_pairs", "compare_all_pairs", rows.format)(
        blocks_for(len(scores)) ** 2,
        scores,
        *strides(scores),
        contiguous(rows.roles),
        len(scores),
        totals,
    )
    return _checked(totals)


def _count_in_buckets(rows: Rows) -> PairCount:
    sort_samples, count_bins, start_bins, fill_bins, count = _bucket_kernels(rows.format)
    scores, size = (rows.scores, *strides(rows.scores)), len(rows.scores)
    key_bytes = rows.scores.itemsize
    scratch_bytes = 40 + _SAMPLES * (32 + key_bytes) + size * (key_bytes + 2)
    scratch = cupy.empty(blocks_for(scratch_bytes, 8), np.uint64)
    blocks = blocks_for(size)
    sort_samples(_SAMPLES // 32, *scores, size, scratch, threads=1024)
    count_bins(blocks, *scores, contiguous(rows.roles), size, scratch)
    start_bins(1, scratch)
    fill_bins(blocks, *scores, size, scratch)
    count(blocks, scratch)
    return _checked(scratch[:4])


@functools.cache
def _bucket_kernels(format: ScoreFormat) -> list[Kernel]:
    names = "sort_samples", "count_bins", "start_bins", "fill_bins", "count_bucket_pairs"
    return [kernel("buckets", name, format) for name in names]


def _checked(totals: Array) -> PairCount:
    twice_u, pos, neg, is_suspect = totals.get().tolist()
    if is_suspect:
        raise SuspectRowsError
    return PairCount(twice_u, pos, neg)
