"""Sort rows' words in threads, and cut the result into blocks of whole ties."""

from __future__ import annotations

import functools
import itertools
from typing import NamedTuple

import numpy as np

from gpuauc._backends import tuning
from gpuauc._backends.cpu.packing import BlockOfRows, Packing, pack
from gpuauc._backends.cpu.presorted import pack_in_order, sort_ties
from gpuauc._backends.cpu.threads import map_blocks, thread_count, thread_map
from gpuauc._backends.keys import Array
from gpuauc._backends.layout import spans
from gpuauc._backends.types import Rows


class Block(NamedTuple):
    """Sorted words. A block is never empty, and a tie never continues in the next one."""

    words: Array
    key_offset: int  # what to add to the key field: the top bit, in the second part of a split


def sorted_blocks(rows: Rows, packing: Packing) -> list[Block]:
    """The kept rows' words in order."""
    key_shift = packing.layout.key_shift
    parts = pack_in_order(rows, packing)
    is_presorted = parts is not None
    if parts is None:
        sort_parts(parts := pack(rows, packing))
    blocks = [
        Block(words, packing.lowest_key + top_bit)
        for part, top_bit in zip(parts, (0, rows.format.sign_bit), strict=True)
        for words in _cut_between_ties(part, key_shift)
    ]
    if is_presorted:
        map_blocks(functools.partial(sort_ties, key_shift), [block.words for block in blocks])
    return blocks


def sorted_runs(rows: Rows, packing: Packing) -> list[tuple[Array, Array]]:
    """For each part of a split, the distinct words in order and how often each occurs.

    Where scores repeat a lot, sorting cache-sized pieces and merging their runs beats one sort.
    """

    def runs_of(span: slice) -> list[tuple[Array, Array]]:
        block = BlockOfRows(rows, span, packing)
        words, part = block.words(), block.part
        if isinstance(part, int):
            parts = [words[:0], words] if part else [words, words[:0]]
        else:
            parts = [words.compress(~part), words.compress(part)]
        runs = []
        for words in parts:
            words.sort()
            bounds = run_bounds(words)
            runs.append((words[bounds[:-1]], np.diff(bounds)))
        return runs

    def merged(pieces: tuple[tuple[Array, Array], ...]) -> tuple[Array, Array]:
        words, counts = map(np.concatenate, zip(*pieces, strict=True))
        order = words.argsort(kind="stable")
        starts = run_bounds(words[order])[:-1]
        return words[order[starts]], np.add.reduceat(counts[order], starts)

    size = min(4 * tuning.CPU_BLOCK, len(rows.scores) // (2 * thread_count()) + 1)
    pieces = thread_map(runs_of, spans(len(rows.scores), size))
    return list(map(merged, zip(*pieces, strict=True)))


def run_bounds(values: Array) -> Array:
    """The position at which each run of equal values begins, and then their length."""
    is_bound = np.empty(len(values) + 1, bool)
    is_bound[0] = is_bound[-1] = True
    np.not_equal(values[1:], values[:-1], out=is_bound[1:-1])
    return is_bound.nonzero()[0]


def count_in_one_tie(words: Array) -> tuple[int, int] | None:
    """The positives and negatives, if sorted words without a payload are all one tie.

    Such a block may be of any length, so it is counted by bisection, without temporaries.
    """
    first = words.item(0)
    if first >> 1 != words.item(-1) >> 1:
        return None
    neg = int(words.searchsorted(words.dtype.type(first | 1)))
    return len(words) - neg, neg


def sort_parts(parts: list[Array]) -> None:
    """Sort each part in place, first partitioning the long ones into a piece per thread."""
    total = len(parts[0]) + len(parts[1])
    least = max(1, tuning.CPU_THREAD_BYTES // parts[0].itemsize)
    if total < 2 * least:
        for part in parts:
            part.sort()
        return
    n_threads = thread_count()  # all of them, as each makes one long call
    share = max(total // n_threads, least)

    def halve(part: Array) -> list[Array]:
        cut = max(1, round(len(part) / share) // 2) * share
        part.partition(cut)
        return [part[:cut], part[cut:]]

    worth_halving = 1.25 * share  # a partition costs up to a fifth of a sort
    while long_parts := [part for part in parts if len(part) > worth_halving]:
        parts = [part for part in parts if len(part) <= worth_halving]
        parts.extend(itertools.chain.from_iterable(thread_map(halve, long_parts, n_threads)))
    thread_map(np.ndarray.sort, sorted(parts, key=len, reverse=True), n_threads)


def _cut_between_ties(words: Array, key_shift: int) -> list[Array]:
    """Blocks of at most twice the block size, and each longer tie as a block of its own."""
    size = tuning.CPU_BLOCK
    if len(words) <= size:
        return [words] if len(words) else []
    below_key = words.dtype.type((1 << key_shift) - 1)
    # Move each regular cut back to the start of the tie that it falls in.
    firsts = words.searchsorted(words[::size] & ~below_key)
    stops = words.searchsorted(words[::size] | below_key, "right")
    cuts = sorted({*firsts.tolist(), *stops[stops - firsts > size].tolist(), len(words)})
    return [words[start:stop] for start, stop in itertools.pairwise(cuts)]
