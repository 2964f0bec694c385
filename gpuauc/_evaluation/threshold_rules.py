"""The rules that choose an operating point of an unsegmented tally.

A point is a ``depth``: the number of entries, from the top, that a threshold selects. Depth 0
predicts nothing.
"""

from __future__ import annotations

import math
from collections.abc import Callable

from gpuauc._backends.keys import Array
from gpuauc._backends.layout import spans
from gpuauc._backends.types import Tally
from gpuauc._metrics.tpr_at_fpr import ROUNDING, slack
from gpuauc._ranking.entry_weights import weights_below
from gpuauc._ranking.tally import count_up_to, totals

OfCounts = Callable[[Array, Array], Array]  # from tp and fp


def counts_at(tally: Tally, depth: int) -> tuple[float, float]:
    """tp and fp."""
    if not depth:
        return (0.0, 0.0) if tally.is_weighted else (0, 0)
    return tally.tp[depth - 1].item(), tally.fp[depth - 1].item()


def counts_below(tally: Tally, depth: int) -> tuple[float, float]:
    """tn and fn."""
    if not depth:
        return totals(tally)[::-1]
    tn, fn = weights_below(tally, slice(depth - 1, depth))
    return tn.item(), fn.item()


def at_fpr(tally: Tally, limit: float) -> int:
    _, neg = totals(tally)
    limit += slack(limit, is_weighted=tally.is_weighted)
    depth = _count_while(tally, lambda span: tally.fp[span] / neg <= limit)
    return _without_trailing_negatives(tally, depth)


def at_tpr(tally: Tally, floor: float) -> int:
    return count_up_to(tally, tally.fp, counts_at(tally, reaching_tpr(tally, floor))[1])


def reaching_tpr(tally: Tally, floor: float) -> int:
    """The least depth with a TPR of at least ``floor``."""
    pos, _ = totals(tally)
    floor -= slack(floor, is_weighted=tally.is_weighted)
    return _count_while(tally, lambda span: tally.tp[span] / pos < floor) + 1 if floor else 0


def at_recall(tally: Tally, floor: float) -> int:
    """The highest precision with a recall of at least ``floor``; among equals, the deepest."""
    first = max(reaching_tpr(tally, floor) - 1, 0)
    tp, fp = tally.tp[first:], tally.fp[first:]
    return len(tally.tp) - int((tp / (tp + fp))[::-1].argmax()) if len(tp) else 0


def at_precision(tally: Tally, floor: float) -> int:
    floor -= slack(floor, is_weighted=tally.is_weighted)

    def deepest(span: slice) -> int:
        tp, fp = tally.tp[span], tally.fp[span]
        qualifies = (tp / (tp + fp) >= floor)[::-1]
        from_end = int(qualifies.argmax())
        return span.stop - from_end if qualifies[from_end] else 0

    depth = max(tally.backend.map(deepest, spans(len(tally.tp), tally.backend.block_size)))
    return _without_trailing_negatives(tally, depth)


def best_youden(tally: Tally) -> int:
    pos, neg = totals(tally)
    if not tally.is_weighted and pos * neg < 2**63:  # in integers, so that equal points tie
        return first_best(tally, lambda tp, fp: tp * neg - fp * pos, margin=0)
    return first_best(tally, lambda tp, fp: 1 + tp / pos - fp / neg, margin=ROUNDING)


def best_f1(tally: Tally) -> int:
    pos, _ = totals(tally)
    return first_best(tally, lambda tp, fp: f1(tp, fp, pos), margin=ROUNDING * tally.is_weighted)


def f1(tp: Array, fp: Array, pos: float) -> Array:
    return 2 * tp / (tp + fp + pos)


def equal_error(tally: Tally) -> tuple[float, int]:
    """The rate at which the curve crosses FPR = FNR, and the depth nearest to that."""
    pos, neg = totals(tally)

    def misses_more(span: slice) -> Array:
        return weights_below(tally, span)[1] / pos > tally.fp[span] / neg

    depth = _count_while(tally, misses_more)
    fpr, next_fpr = (counts_at(tally, each)[1] / neg for each in (depth, depth + 1))
    fnr, next_fnr = (counts_below(tally, each)[1] / pos for each in (depth, depth + 1))
    short, past = fnr - fpr, next_fpr - next_fnr
    rate = (fpr * past + next_fpr * short) / (short + past)
    return rate, depth if depth and short <= past else depth + 1


def _without_trailing_negatives(tally: Tally, depth: int) -> int:
    tp, _ = counts_at(tally, depth)
    return count_up_to(tally, tally.tp, tp, inclusive=False) + 1 if tp else 0


def _count_while(tally: Tally, holds: Callable[[slice], Array]) -> int:
    """The number of entries for which ``holds``, which must all be at the top.

    It searches in two steps, coarse and fine: each step of a bisection would wait for a GPU.
    """

    def count(span: slice) -> int:
        return int(tally.backend.xp.count_nonzero(holds(span)))

    stride = math.isqrt(len(tally.tp))
    start = stride * count(slice(stride - 1, None, stride))
    return start + count(slice(start, start + stride))


def first_best(tally: Tally, merit: OfCounts, *, margin: float) -> int:
    """The least depth with the greatest merit, to a relative ``margin``."""
    blocks = spans(len(tally.tp), tally.backend.block_size)

    def merits(span: slice) -> Array:
        return merit(tally.tp[span], tally.fp[span])

    peaks = tally.backend.map(lambda span: merits(span).max().item(), blocks)
    enough = max(peaks) * (1 - margin) if margin else max(peaks)
    if merit(0, 0) >= enough:
        return 0
    span = next(span for span, peak in zip(blocks, peaks, strict=True) if peak >= enough)
    return int(span.start + (merits(span) >= enough).argmax().item() + 1)
