"""Choose the entries of a long tally that are enough to draw its curves."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from gpuauc._backends.keys import Array
from gpuauc._backends.types import Tally
from gpuauc._ranking.tally import count_up_to, totals


def thin(tally: Tally, size: int) -> Tally:
    """At most ``size`` entries of an unsegmented tally with keys, found by binary search."""
    backend, length = tally.backend, len(tally.tp)
    assert tally.keys is not None
    if length <= size:
        return tally
    pos, neg = totals(tally)
    first_false_alarm = min(count_up_to(tally, tally.fp, 0), length - 1)
    first_without_miss = count_up_to(tally, tally.tp, pos, inclusive=False)
    landmarks = [length - 1, first_false_alarm - 1, first_without_miss, first_false_alarm][:size]

    def around(sums: Array, targets: Array) -> list[Array]:
        """Both sides of each target, or a tie that jumps past it would be drawn askew."""
        reached = backend.xp.searchsorted(sums, backend.asarray(targets.astype(sums.dtype)))
        return [after := backend.to_host(reached), after - 1]

    count = (size - len(landmarks)) // 7  # for each of the seven arrays below
    steps = np.arange(1, count + 1) / (count + 1)
    least_fp = tally.fp[first_false_alarm].item()
    entries = np.concatenate(
        [
            landmarks,
            *around(tally.tp, pos * steps),
            *around(tally.fp, neg * steps),
            *around(tally.fp, least_fp ** (1 - steps) * neg**steps),  # for a logarithmic axis
            (length**steps).astype(np.int64) - 1,  # the top entries, where precision swings
        ]
    )
    chosen = backend.asarray(np.unique(entries[(entries >= 0) & (entries < length)]))
    starts = backend.asarray(np.array([0, len(chosen)]))
    return replace(
        tally, tp=tally.tp[chosen], fp=tally.fp[chosen], keys=tally.keys[chosen], starts=starts
    )
