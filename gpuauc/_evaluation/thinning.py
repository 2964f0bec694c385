"""Choose the entries of a long tally that are enough to draw its curves."""

from __future__ import annotations

import numpy as np

from gpuauc._backends.keys import Array
from gpuauc._backends.types import Tally
from gpuauc._evaluation.entries import Entries
from gpuauc._ranking.tally import count_up_to, totals


def thin(entries: Entries, size: int) -> Tally:
    """At most ``size`` of the entries, found by binary search."""
    tally, length = entries.tally, entries.count()
    backend, last = tally.backend, len(tally.tp) - 1
    if length <= size:
        return entries.whole()
    pos, neg = totals(tally)
    first_false_alarm = min(count_up_to(tally, tally.fp, 0), last)
    first_without_miss = count_up_to(tally, tally.tp, pos, inclusive=False)
    landmarks = [last, first_false_alarm - 1, first_without_miss, first_false_alarm][:size]
    landmark_keys = backend.to_host(entries.keys[[place for place in landmarks if place >= 0]])

    count = (size - len(landmarks)) // 7  # for each of the seven arrays that follow the landmarks
    steps = np.arange(1, count + 1) / (count + 1)
    least_fp = tally.fp[first_false_alarm].item()

    def choose(run: Tally, offset: int) -> Array:
        def reaching(ascending: Array, targets: Array) -> Array:
            """The first entry to reach each target, unless that is in another run."""
            wanted = targets.astype(ascending.dtype)
            found = backend.to_host(backend.xp.searchsorted(ascending, backend.asarray(wanted)))
            return found[(found < len(ascending)) & ((found > 0) | (offset == 0))]

        def around(sums: Array, targets: Array) -> list[Array]:
            """Both sides of each target, or a tie that jumps past it would be drawn askew."""
            return [after := reaching(sums, targets), after - 1]

        places = np.concatenate(
            [
                reaching(run.keys, landmark_keys),
                *around(run.tp, pos * steps),
                *around(run.fp, neg * steps),
                *around(run.fp, least_fp ** (1 - steps) * neg**steps),  # for a logarithmic axis
                (length**steps).astype(np.int64) - 1 - offset,  # the top, where precision swings
            ]
        )
        return backend.asarray(np.unique(places[(places >= 0) & (places < len(run.tp))]))

    return entries.chosen(choose)
