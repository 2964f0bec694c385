"""Count a tally's correctly ordered pairs in integers, exactly at any size.

The count is Mann and Whitney's U. A tie is half a pair, so everything here is twice U.
"""

from __future__ import annotations

import numpy as np

from gpuauc._backends.cpu import CPU
from gpuauc._backends.keys import Array
from gpuauc._backends.types import PairCount, Standing, Tally

_EXACT_IN_FLOAT64 = 1 << 53


def twice_negatives_below(at: Standing) -> Array:
    return 2 * at.neg_total - at.fp_above - at.fp


def twice_u(tally: Tally) -> int:
    """For an unsegmented tally of counts."""
    if not len(tally.tp):
        return 0
    sums = tally.backend.sum_heights(tally, twice_negatives_below, exact=True, on_host=True)
    return _unwrapped(tally, slice(None), sums.total, sums.pos, sums.neg)[0].twice_u


def share_of_pairs(tally: Tally, *, on_host: bool) -> tuple[Array, Array, Array]:
    """For each segment: U over all pairs, correctly rounded, and the rows of each class."""
    twice_u, _, pos, neg = tally.backend.sum_heights(
        tally, twice_negatives_below, exact=True, on_host=on_host
    )
    twice_pairs = 2.0 * pos * neg
    with np.errstate(invalid="ignore", divide="ignore"):
        shares = twice_u / twice_pairs
    if len(shares) and twice_pairs.max().item() >= _EXACT_IN_FLOAT64:
        # float64 has rounded both sides of these divisions. Python's integers do not.
        home = CPU if on_host else tally.backend
        large = home.xp.flatnonzero(twice_pairs >= _EXACT_IN_FLOAT64)
        sums = (home.to_host(array[large]) for array in (twice_u, pos, neg))
        counts = _unwrapped(tally, home.to_host(large), *sums)
        shares[large] = home.asarray(np.array([count.share for count in counts]))
    return shares, pos, neg


def _unwrapped(
    tally: Tally, chosen: Array, wrapped: Array, pos: Array, neg: Array
) -> list[PairCount]:
    """The ``chosen`` segments' counts, from int64 sums that may have wrapped around.

    Such a sum is still right in its low 64 bits. A float64 sum says how often it has wrapped.
    """
    lows, pos, neg = wrapped.tolist(), pos.tolist(), neg.tolist()
    if any(2 * p * n >> 63 for p, n in zip(pos, neg, strict=True)):
        rough = tally.backend.sum_heights(tally, twice_negatives_below, on_host=True).total[chosen]
        lows = [low + (round((u - low) / 2**64) << 64) for low, u in zip(lows, rough, strict=True)]
    return list(map(PairCount, lows, pos, neg))
