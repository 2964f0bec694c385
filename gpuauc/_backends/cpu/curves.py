"""A curve's points from a tally, a block at a time."""

from __future__ import annotations

import itertools

import numpy as np

from gpuauc._backends import tuning
from gpuauc._backends.cpu.rowwise import widen
from gpuauc._backends.cpu.threads import map_blocks
from gpuauc._backends.keys import Array
from gpuauc._backends.layout import spans
from gpuauc._backends.types import CurvePlan, Neighbours, Tally


def tabulate(tally: Tally, plan: CurvePlan) -> list[Array]:
    assert tally.keys is not None
    tp, fp, keys = (array[plan.entries] for array in (tally.tp, tally.fp, tally.keys))
    blocks = spans(len(tp), tuning.CPU_BLOCK)

    def choose(span: slice) -> Array:
        """Which entries become points. The first and the last always do."""
        is_kept = np.ones(span.stop - span.start, bool)
        start, stop = max(span.start, 1), min(span.stop, len(tp) - 1)
        if plan.rule is not None and start < stop:
            shifted = (sums[start + by : stop + by] for sums in (tp, fp) for by in (-1, 0, 1))
            is_kept[start - span.start : stop - span.start] = plan.rule(Neighbours(*shifted))
        return is_kept

    # First count the points, so that each block can write straight into the result.
    choices = map_blocks(choose, blocks) if plan.rule else None
    sizes = (
        [int(np.count_nonzero(is_kept)) for is_kept in choices]
        if choices
        else [span.stop - span.start for span in blocks]
    )
    offsets = list(itertools.accumulate(sizes, initial=int(plan.origin is not None)))

    def evaluate(index: int) -> list[Array]:
        parts = [array[blocks[index]] for array in (tp, fp, keys)]
        if choices:
            chosen = np.flatnonzero(choices[index])
            parts = [part.take(chosen) for part in parts]
        scores = tally.format.decode(parts[2])
        columns = plan.columns(parts[0], parts[1], *plan.totals)
        return [*columns, widen(scores, tally.format) if plan.widen else scores]

    first_block = evaluate(0)  # it shows how many columns there are, and their dtypes
    table = [np.empty(offsets[-1], column.dtype) for column in first_block]
    targets = [column[::-1] for column in table] if plan.reverse else table

    def fill(index: int) -> None:
        for target, column in zip(targets, evaluate(index) if index else first_block, strict=True):
            target[offsets[index] : offsets[index + 1]] = column

    map_blocks(fill, range(len(blocks)))
    if plan.origin is not None:
        for target, value in zip(targets, (*plan.origin, np.inf if plan.widen else 0), strict=True):
            target[0] = value
    return table
