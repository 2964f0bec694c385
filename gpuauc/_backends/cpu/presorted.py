"""Put the words of rows that arrive in order of score, either way, in order without a sort."""

from __future__ import annotations

import itertools

import numpy as np

from gpuauc._backends import tuning
from gpuauc._backends.cpu.packing import BlockOfRows, Packing
from gpuauc._backends.cpu.scratch import scratch
from gpuauc._backends.cpu.threads import map_blocks
from gpuauc._backends.keys import Array
from gpuauc._backends.layout import spans
from gpuauc._backends.types import Rows

_SAMPLE_ROWS = 12


def pack_in_order(rows: Rows, packing: Packing) -> list[Array] | None:
    """As ``pack``, but in order of key. None if the rows are not in order, or some are dropped."""
    sample = rows.scores[:: len(rows.scores) // _SAMPLE_ROWS + 1].tolist()
    ascending = sorted(set(sample))  # heavy ties have a method of their own
    if rows.segments is not None or len(sample) < 2 or sample not in (ascending, ascending[::-1]):
        return None
    step = -1 if sample == ascending else 1  # keys rise as scores fall
    buffer = np.empty(len(rows.scores), packing.layout.dtype)

    def pack_block(span: slice) -> tuple[int, int, int] | None:
        """The block's lowest and highest key, and how many of its words are in the second part."""
        block = BlockOfRows(rows, span, packing)
        keys, part = block.keys, block.part
        earlier, later = (keys[:-1], keys[1:])[::step]
        if len(keys) < span.stop - span.start or np.count_nonzero(later < earlier):
            return None
        low, high = sorted((keys.item(0), keys.item(-1)))
        in_second_part = part * len(keys) if isinstance(part, int) else int(np.count_nonzero(part))
        if step == 1:
            block.words(buffer[span])
        else:
            buffer[::-1][span] = block.words()
        return low, high, in_second_part

    results = map_blocks(pack_block, spans(len(buffer), tuning.CPU_BLOCK))[::step]
    blocks = [result for result in results if result is not None]
    if len(blocks) < len(results) or any(a[1] > b[0] for a, b in itertools.pairwise(blocks)):
        return None
    cut = len(buffer) - sum(in_second_part for _, _, in_second_part in blocks)
    return [buffer[:cut], buffer[cut:]]


def sort_ties(key_shift: int, words: Array) -> None:
    """Finish sorting words whose keys are in order, by sorting only those that share a key."""
    steps, is_tied = scratch(len(words) + 1, words.dtype, bool)
    steps[0] = steps[-1] = 1 << key_shift
    np.bitwise_xor(words[1:], words[:-1], out=steps[1:-1])
    np.less(steps, 1 << key_shift, out=is_tied)
    positions = (is_tied[1:] | is_tied[:-1]).nonzero()[0]
    tied = words.take(positions, mode="clip")
    tied.sort()
    words[positions] = tied
