"""The weight at each entry of an unsegmented tally, and the weight below it.

For counts these are differences of ``tp`` and ``fp``. For weights, such a difference would lose
light rows that follow heavy ones, so they are sums of ``Tally.weights``.
"""

from __future__ import annotations

import math

from gpuauc._backends.keys import Array, ScoreFormat
from gpuauc._backends.protocol import Backend
from gpuauc._backends.types import Tally
from gpuauc._ranking.tally import check_total_weight, count_up_to, totals

ALL = slice(None)


def tally_of_entries(
    backend: Backend, format: ScoreFormat, keys: Array, neg: Array, pos: Array
) -> Tally:
    """From ascending keys, and their int64 counts or float64 weights."""
    if pos.dtype.kind != "f" or not len(keys):
        return Tally.unsegmented(backend, format, pos.cumsum(), neg.cumsum(), keys)
    fp, tp = backend.running_sums(neg, pos)
    tally = Tally.unsegmented(backend, format, tp, fp, keys)
    tally.weights = neg, pos
    check_total_weight(sum(totals(tally)))
    return tally


def steps(sums: Array, span: slice = ALL) -> Array:
    """What each of the running ``sums`` in ``span`` adds to the one before it."""
    start, stop, _ = span.indices(len(sums))
    result = sums[span].copy()
    result[int(not start) :] -= sums[max(start - 1, 0) : max(stop - 1, 0)]
    return result


def weights_at(tally: Tally, span: slice = ALL) -> tuple[Array, Array]:
    """The negative and the positive weight of each entry in ``span``. Do not write to them."""
    if tally.weights is None:
        return steps(tally.fp, span), steps(tally.tp, span)
    neg, pos = tally.weights
    return neg[span], pos[span]


def weights_below(tally: Tally, span: slice = ALL) -> tuple[Array, Array]:
    """tn and fn, for the threshold at each entry in ``span``. Do not write to them."""
    pos, neg = totals(tally)
    if not tally.is_weighted:
        return neg - tally.fp[span], pos - tally.tp[span]
    if tally.known_below is None:
        xp = tally.backend.xp
        from_bottom = (xp.concatenate([xp.zeros(1), side[:0:-1]]) for side in weights_at(tally))
        tn, fn = tally.backend.running_sums(*from_bottom)
        tally.known_below = (
            _capped(tally, tn[::-1], tally.fp, neg),
            _capped(tally, fn[::-1], tally.tp, pos),
        )
    tn, fn = tally.known_below
    return tn[span], fn[span]


def share_of_tied_pairs(neg: Array, pos: Array, is_counted: Array = True) -> float:
    """Of all positive-negative pairs, those within the entries that are counted."""
    neg, pos = (side / (side.sum().item() or math.nan) for side in (neg, pos))
    return float((neg * pos * is_counted).sum())


def _capped(tally: Tally, below: Array, above: Array, total: float) -> Array:
    """Sums from the two ends round differently, but a rate must start at 1, and not pass it."""
    below = tally.backend.xp.minimum(below, total)
    below[: count_up_to(tally, above, 0)] = total
    return below
