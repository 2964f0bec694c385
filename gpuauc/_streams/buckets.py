"""Which neighbouring scores merge under ``max_bytes``.

A bucket is all the keys that agree but for the low bits in its mask, and each entry has a mask of
its own. Any two buckets are therefore apart, or one lies inside the other. So whatever rows or
states are added later, the entries stay in strict order, and a threshold between two is exact.
"""

from __future__ import annotations

import numpy as np

from gpuauc._backends.keys import Array
from gpuauc._backends.protocol import Backend
from gpuauc._backends.types import Tally
from gpuauc._ranking.tally import totals

# The entries that go to the widest gaps, however few rows lie there: later rows may.
_SHARE_FOR_WIDTH = 1 / 4


def gaps_to_keep(tally: Tally, size: int) -> Array:
    """Whether each entry stays apart from the next, so that at most ``size`` are left.

    Two entries can merge only along with the rest of the smallest bucket that holds both. The cost
    of that is how much of the ROC curve the bucket covers, which does not depend on the scores'
    scale. A bucket costs no less than those inside it, so the cheapest gaps make whole buckets.
    """
    backend, xp, keys = tally.backend, tally.backend.xp, tally.keys
    assert keys is not None
    masks, places = mask_around(keys[:-1], keys[1:]), _places_on_curve(tally)
    costs = places[xp.searchsorted(keys, keys[1:] | masks, "right")]
    costs -= places[xp.searchsorted(keys, keys[1:] & ~masks)]
    is_wide = _among_greatest(backend, masks, int(size * _SHARE_FOR_WIDTH))
    return _among_greatest(backend, xp.where(is_wide, np.inf, costs), size - 1)


def mask_around(first: Array, second: Array) -> Array:
    """Of the smallest bucket that holds both keys: the highest bit that differs, and all below."""
    masks, distance = first ^ second, 1
    while distance < 8 * masks.itemsize:
        masks |= masks >> masks.dtype.type(distance)
        distance *= 2
    return masks


def _places_on_curve(tally: Tally) -> Array:
    """How far along the ROC curve each depth is, on axes that are stretched at both ends.

    Buckets of equal length then hold ever fewer rows towards either tail, as in a t-digest. Fourth
    roots leave the tails fine enough for a stream that later drifts into them; square roots do not.
    """
    xp = tally.backend.xp
    places = xp.zeros(len(tally.tp) + 1)
    for sums, total in zip((tally.tp, tally.fp), totals(tally), strict=True):
        if total:
            rates = sums / total
            places[1:] += xp.sqrt(xp.sqrt(rates)) + (1 - xp.sqrt(xp.sqrt(1 - rates)))
    return places


def _among_greatest(backend: Backend, values: Array, count: int) -> Array:
    """Marks at most ``count`` of more values than that, and equal values alike."""
    return values > backend.xp.sort(values)[-count - 1]
