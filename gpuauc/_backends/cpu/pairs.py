"""Count ordered pairs from the positives' positions, with no tally."""

from __future__ import annotations

import numpy as np

from gpuauc._backends import tuning
from gpuauc._backends.cpu.rowwise import kept_indices, keys
from gpuauc._backends.cpu.sorting import Block, Packing, sorted_blocks, sorted_runs
from gpuauc._backends.cpu.threads import thread_map
from gpuauc._backends.keys import Array
from gpuauc._backends.layout import whole_row_layout
from gpuauc._backends.types import NEGATIVE, POSITIVE, PairCount, Rows, SuspectRowsError

_SAMPLE = 1 << 13


def count_pairs(rows: Rows) -> PairCount:
    if len(rows.scores) < tuning.CPU_SMALL_ROWS:
        return _count_by_search(rows)
    layout = whole_row_layout(rows)
    assert layout is not None
    if _repeats_heavily(rows):
        return _count_in_runs(rows, Packing(layout))
    blocks = sorted_blocks(rows, Packing(layout))
    position_sum = tied_pairs = pos = start = 0
    for block, (positions, tied, count) in zip(blocks, thread_map(_survey, blocks), strict=True):
        position_sum += positions + start * count
        tied_pairs += tied
        pos += count
        start += len(block.words)
    return PairCount.from_positions(position_sum, tied_pairs, pos, start)


def _repeats_heavily(rows: Rows) -> bool:
    """Whether a sample of the scores is at most a quarter distinct."""
    if not 4 * tuning.CPU_BLOCK <= len(rows.scores) < 1 << 31:  # positions must square in int64
        return False
    sample = np.sort(keys(rows.scores[:: len(rows.scores) // _SAMPLE + 1], rows.format))
    return bool(4 * np.count_nonzero(sample[1:] != sample[:-1]) < len(sample))


def _count_in_runs(rows: Rows, packing: Packing) -> PairCount:
    position_sum = tied_pairs = pos = start = 0
    for words, counts in sorted_runs(rows, packing):
        positives = counts * (words & 1).astype(bool)
        twice_middles = 2 * (start + counts.cumsum()) - counts - 1
        position_sum += int(positives @ twice_middles) // 2
        tied_pairs += int((counts[1:] * counts[:-1]) @ ((words[1:] ^ words[:-1]) == 1))
        pos += int(positives.sum())
        start += int(counts.sum())
    return PairCount.from_positions(position_sum, tied_pairs, pos, start)


def _count_by_search(rows: Rows) -> PairCount:
    """Look each positive up among the negatives: more work, in far fewer NumPy calls."""
    scores, roles = rows.scores, rows.roles
    pos, neg = scores.compress(roles == POSITIVE), scores.compress(roles == NEGATIVE)
    if len(pos) + len(neg) < len(scores):
        kept_indices(roles)
    if rows.format.bits == 16:  # NumPy cannot compare bfloat16, and is slow at float16
        pos, neg = (~keys(side, rows.format, check=True) for side in (pos, neg))
    pos.sort()
    neg.sort()
    for side in pos, neg:
        if len(side) and side[-1] != side[-1]:
            raise SuspectRowsError
    below = neg.searchsorted(pos)
    below += neg.searchsorted(pos, "right")
    return PairCount(int(np.add.reduce(below)), len(pos), len(neg))


def _survey(block: Block) -> tuple[int, int, int]:
    """The sum of a block's positives' positions, its tied pairs, and its positives."""
    words = block.words
    if words[0] >> 1 == words[-1] >> 1:  # one tie, of any length: no temporaries
        neg = int(words.searchsorted(words[0] | 1))
        pos = len(words) - neg
        return pos * neg + pos * (pos - 1) // 2, pos * neg, pos
    labels = words.astype(np.uint8)
    labels &= 1
    positions = np.flatnonzero(labels.view(bool))
    return int(positions.sum()), _tied_pairs(words), len(positions)


def _tied_pairs(words: Array) -> int:
    """A tie across classes shows as two runs of equal words that differ only in the label."""
    steps = words[1:] ^ words[:-1]
    is_border = steps == 1
    if np.count_nonzero(is_border) * 64 < len(words):
        borders = np.flatnonzero(is_border)
        before = words.searchsorted(words[borders]) - 1
        after = words.searchsorted(words[borders + 1], "right") - 1
    else:
        is_run_end = np.ones(len(words) + 1, bool)  # shifted by one, for the start of the block
        np.not_equal(steps, 0, out=is_run_end[1:-1])
        run_ends = np.flatnonzero(is_run_end)
        runs = np.flatnonzero(is_border.take(run_ends[1:-1] - 1))
        before, borders, after = run_ends[runs], run_ends[1:][runs], run_ends[2:][runs]
    return int((borders - before) @ (after - borders))
