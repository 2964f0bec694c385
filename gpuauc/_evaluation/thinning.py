"""Choose the entries of a long tally that are enough to draw its curves."""

from __future__ import annotations

import numpy as np

from gpuauc._backends.keys import Array
from gpuauc._backends.types import Tally
from gpuauc._evaluation.entries import Entries
from gpuauc._ranking.tally import count_up_to, entries_at, totals

_LANDMARKS = 4


def thin(entries: Entries, size: int) -> Tally:
    """At most ``size`` of the entries, found by binary search."""
    if entries.count() <= size:
        return entries.whole()
    tally, backend, (pos, neg) = entries.tally, entries.tally.backend, totals(entries.tally)
    count = max(size - _LANDMARKS, 0) // 7  # for each of the seven arrays that follow the landmarks
    steps = np.arange(1, count + 1) / (count + 1)
    least_fp = tally.fp[_first_false_alarm(tally)].item()
    fps = np.concatenate([neg * steps, least_fp ** (1 - steps) * neg**steps])  # linear, and log
    top = (entries.count() ** steps).astype(np.int64) - 1  # where precision swings
    tally, top = entries.refined(fps, top)

    def around(sums: Array, targets: Array) -> list[Array]:
        """Both sides of each target, or a tie that jumps past it would be drawn askew."""
        reached = backend.xp.searchsorted(sums, backend.asarray(targets.astype(sums.dtype)))
        return [after := backend.to_host(reached), after - 1]

    length, first_false_alarm = len(tally.tp), _first_false_alarm(tally)
    first_without_miss = count_up_to(tally, tally.tp, pos, inclusive=False)
    landmarks = [length - 1, first_false_alarm - 1, first_without_miss, first_false_alarm][:size]
    sides = *around(tally.tp, pos * steps), *around(tally.fp, fps)
    places = np.concatenate([landmarks, *sides, top])
    return entries_at(tally, backend.asarray(np.unique(places[(places >= 0) & (places < length)])))


def _first_false_alarm(tally: Tally) -> int:
    return min(count_up_to(tally, tally.fp, 0), len(tally.tp) - 1)
