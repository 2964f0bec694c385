"""The influence of rows on ROC AUC, on its partial area, and on average precision."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from gpuauc._backends.keys import Array
from gpuauc._backends.layout import spans
from gpuauc._backends.types import NEGATIVE, POSITIVE, PairCount, Rows, Standing, Tally
from gpuauc._intervals.bootstrap import condensed
from gpuauc._intervals.influence import Allowance, Influence, unseen_row
from gpuauc._intervals.spread import Pair
from gpuauc._metrics.metric import Metric
from gpuauc._metrics.roc_auc import share_of_negatives_below
from gpuauc._ranking.tally import count_up_to, totals

# CuPy's running sums of floats vary from run to run. Those of integers do not.
_FIXED_POINT = 2.0**50
# A kind of row that is expected 1.96 * 1.4 times is absent from under 7% of samples.
_REACH = 1.4


class RocAuc(Influence):
    """DeLong, DeLong and Clarke-Pearson (1988).

    A row's placement is the share of the other class that it is ordered correctly against, with a
    tie as one half. ROC AUC is the mean placement of either class.
    """

    def of_entries(self, span: slice) -> tuple[Array, Array]:
        fpr, tpr = self.rates(span)
        neg, pos = tpr.above + tpr.through, fpr.above + fpr.through
        neg *= 0.5  # in place, since temporaries cost more than the arithmetic
        neg -= self.value
        pos *= -0.5
        pos += 1 - self.value
        return neg, pos

    def mean_squares(self) -> Pair:
        """In one pass a class, with no temporaries on a GPU."""
        swapped = replace(self.tally, tp=self.tally.fp, fp=self.tally.tp)
        return _mean_square(swapped, 1 - self.value), _mean_square(self.tally, self.value)

    def allowance(self, sizes: Pair, variance: float, t: float) -> Allowance:
        return _roc_auc_allowance(self.value, variance, min(sizes))


class Placements:
    """`RocAuc` for rows without weights, which need no tally. It is a `RowInfluence`."""

    def __init__(self, rows: Rows) -> None:
        self.backend, self.twice_above = rows.backend, rows.backend.twice_others_above(rows)
        self.blocks = spans(len(rows.roles), self.backend.block_size)

        def count(span: slice) -> tuple[int, int, int]:
            is_negative, is_positive = (rows.roles[span] == role for role in (NEGATIVE, POSITIVE))
            twice_u = (self.twice_above[span] * is_negative).sum(dtype=np.int64)
            nonzero = self.backend.xp.count_nonzero
            return int(twice_u), int(nonzero(is_positive)), int(nonzero(is_negative))

        self.count = PairCount(*map(sum, zip(*self.backend.map(count, self.blocks), strict=True)))

    def of_rows(self, roles: Array, scales: Pair, lift: float) -> Array:
        (_, pos, neg), value = self.count, self.count.share
        by_role = [
            [scales[0] / (2 * pos), -scales[1] / (2 * neg), 0],
            [scales[0] * -value, scales[1] * (1 - value + lift), 0],
        ]
        slopes, intercepts = self.backend.asarray(np.array(by_role))
        values = self.backend.xp.empty(len(roles))

        def fill(span: slice) -> None:
            indices = roles[span].astype(np.int64)
            self.backend.xp.multiply(slopes.take(indices), self.twice_above[span], out=values[span])
            values[span] += intercepts.take(indices)

        self.backend.map(fill, self.blocks)
        return values

    def allowance(self, sizes: Pair, variance: float, t: float) -> Allowance:
        return _roc_auc_allowance(self.count.share, variance, min(sizes))


def _roc_auc_allowance(value: float, variance: float, size: float) -> Allowance:
    """For an unseen row that scores like the other class, or beyond all of it.

    The first loses half its pairs, and counts less as the variance comes to speak for it. The
    second loses all. It counts as far as the errors seen are all or nothing too, which gives the
    greatest variance possible, or are too few to tell.
    """
    seen, most = variance * size**2, value * (1 - value) * size  # in whole rows
    move = max(0.5 / math.sqrt(1 + seen / 2), (seen + 1) / (most + 1))
    return Allowance((_REACH * min(move, value) / size, _REACH * min(move, 1 - value) / size))


def _mean_square(tally: Tally, mean: float) -> float:
    return Metric("", _squared_deviation, (mean,)).of_tally(tally).value


def _squared_deviation(at: Standing, mean: float) -> Array:
    deviation = share_of_negatives_below(at) - mean
    return deviation * deviation


class PartialRocAuc(Influence):
    """The standardised area up to an FPR of ``limit``: a scaled mean of the TPR over that range."""

    def __init__(self, metric: Metric, tally: Tally, value: float, sizes: Pair) -> None:
        super().__init__(metric, _without_needless_entries(metric, tally), value, sizes)
        _, self.limit = metric.parameters
        self.scale = 1 / (2 - self.limit)
        self.mean_tpr = max(1 - (1 - value) / self.scale, 0.0)
        self.last_tpr = self._tpr_at(self.limit)

    @staticmethod
    def least(metric: Metric) -> float:
        return 1 - 1 / (2 - metric.parameters[1])

    def of_entries(self, span: slice) -> tuple[Array, Array]:
        xp, limit, (fpr, tpr) = self.tally.backend.xp, self.limit, self.rates(span)
        width = fpr.own
        room = (limit - fpr.above).clip(0, None)
        is_whole = fpr.through <= limit
        inside = xp.where(is_whole, 1.0, room / xp.maximum(width, room + 1e-300))  # of each tie
        pos = inside * (room - inside * width / 2) / limit - self.mean_tpr
        # A negative pushes the curve below it to the right, and its end out of the range.
        neg = xp.where(is_whole, tpr.through - self.last_tpr, 0.0) - inside**2 * tpr.own / 2
        return self.scale * (neg / limit + self.last_tpr - self.mean_tpr), self.scale * pos

    def allowance(self, sizes: Pair, variance: float, t: float) -> Allowance:
        neg, pos = sizes
        step = min(1 / (neg * self.limit), 1) * (1 - self.limit)  # one negative's part of the range
        ahead = self._tpr_at(self.limit + 2 * (self.limit / neg) ** 0.5 + 1 / neg)
        by_negatives = 1.25 * step * np.array([self.last_tpr, ahead - self.mean_tpr])
        unseen = np.maximum(by_negatives, unseen_row(self.mean_tpr, pos, reach=2)) * self.scale
        # The curve is a staircase whose every step begins half a negative early.
        return Allowance(tuple(unseen.tolist()), bias=self.scale * step * self.last_tpr / 2)

    def _tpr_at(self, limit: float) -> float:
        """Along straight lines through ties."""
        _, neg = totals(self.tally)
        entry = count_up_to(self.tally, self.tally.fp, min(limit, 1) * neg)
        if entry == len(self.tally.fp):
            return 1.0
        fpr, tpr = self.rates(slice(entry, entry + 1))
        return float((tpr.above + tpr.own * ((limit - fpr.above) / fpr.own).clip(0, 1)).item())


class AveragePrecision(Influence):
    """The classes' influences do not sum to zero apart, so a random prevalence is allowed for."""

    def __init__(self, metric: Metric, tally: Tally, value: float, sizes: Pair) -> None:
        super().__init__(metric, _without_needless_entries(metric, tally), value, sizes)
        pos, neg = totals(tally)
        fpr, tpr = self.rates(slice(0, len(self.tally.tp)))
        self.odds, self.shares = neg / pos, tpr.own
        # The weight at or above each entry, as a multiple of all the positives'.
        self.depths = (tpr.through + self.odds * fpr.through).clip(1e-300, None)
        self.precisions = tpr.through / self.depths

        # A row changes the precision of every positive that it ties with or precedes.
        pulls = self.shares / self.depths
        self.by_negative = -self.odds * self._from_each_entry_down(pulls * self.precisions)
        self.by_positive = self._from_each_entry_down(pulls * (1 - self.precisions))
        self.by_positive += self.precisions - value

    def of_entries(self, span: slice) -> tuple[Array, Array]:
        return self.by_negative[span], self.by_positive[span]

    def allowance(self, sizes: Pair, variance: float, t: float) -> Allowance:
        neg, pos = sizes
        down, up = unseen_row(self.value, pos, reach=1.5)
        intruder = self.odds / neg  # a negative that outscores every row
        loss = (self.shares * self.precisions * intruder / (self.depths + intruder)).sum()
        # A positive counts towards its own precision. Leaving it out measures that bias, except at
        # the very top, where no rows remain; twice the measured part bounds the whole.
        others = (self.depths * pos - 1).clip(1, None)
        bias = 2 * (self.shares * (1 - self.precisions) / others).sum()
        return Allowance((max(down, float(loss)), up), bias=float(bias))

    def _from_each_entry_down(self, terms: Array) -> Array:
        integers = self.tally.backend.xp.rint(terms[::-1] * _FIXED_POINT).astype(np.int64)
        return integers.cumsum()[::-1] / _FIXED_POINT


def _without_needless_entries(metric: Metric, tally: Tally) -> Tally:
    """Merge the entries that have one influence, unless rows are to look theirs up."""
    if tally.entry_of_row is not None:
        return tally
    tp, fp = condensed(tally.backend, tally.tp, tally.fp, metric)
    return Tally.unsegmented(tally.backend, tally.format, tp, fp, None)
