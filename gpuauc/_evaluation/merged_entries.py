"""Entries of which some hold several scores, in an order that ``max_bytes`` has lost."""

from __future__ import annotations

import math

from gpuauc._backends.keys import Array
from gpuauc._backends.types import Standing, Tally
from gpuauc._evaluation.entries import Entries
from gpuauc._intervals.results import Interval
from gpuauc._metrics.metric import Metric
from gpuauc._ranking.entry_weights import share_of_tied_pairs, weights_at
from gpuauc._ranking.tally import totals


class MergedEntries(Entries):
    is_exact = False

    def __init__(self, tally: Tally, is_merged: Array) -> None:
        super().__init__(tally)
        self._is_merged = is_merged

    def tied_by_merging(self) -> float:
        return share_of_tied_pairs(*weights_at(self.tally), self._is_merged)

    def widened(self, interval: Interval, metric: Metric) -> Interval:
        """An interval for every value that the metric may have had before the scores merged."""
        estimate, low, high, _ = interval
        if math.isnan(low + high):
            return interval
        least, most = self._bounds(metric)
        low = max(min(low, estimate) - (estimate - least), 0.0)
        high = min(max(high, estimate) + (most - estimate), 1.0)
        return interval._replace(low=low, high=high)

    def stored(self) -> tuple[Tally, dict[str, Array]]:
        return self.tally, {"is_merged": self._is_merged}

    def _bounds(self, metric: Metric) -> tuple[float, float]:
        """For counts. The metric is most and least when one class comes first in every entry."""
        tally, (neg, pos) = self.tally, weights_at(self.tally)
        neg, pos = neg * self._is_merged, pos * self._is_merged
        best = metric.of_tally(self._with_halfway_points(tally.tp, tally.fp - neg)).value
        worst = metric.of_tally(self._with_halfway_points(tally.tp - pos, tally.fp)).value
        if metric.sees_tied_positives:  # apart, each stands at least as well as the first of them
            at = tally.backend.xp.flatnonzero(pos)
            tp, fp, pos, in_all = tally.tp[at], tally.fp[at], pos[at], totals(tally)
            tied = metric.height(Standing(tp - pos, tp, fp, fp, *in_all))
            first = metric.height(Standing(tp - pos, tp - pos + 1, fp, fp, *in_all))
            worst -= (pos * (tied - first)).sum().item() / in_all[0]
        return min(worst, best), max(worst, best)

    def _with_halfway_points(self, tp: Array, fp: Array) -> Tally:
        """The tally with one more entry before each of its own."""
        tally, stack = self.tally, self.tally.backend.xp.stack
        tp, fp = stack([tp, tally.tp], axis=1).ravel(), stack([fp, tally.fp], axis=1).ravel()
        return Tally.unsegmented(tally.backend, tally.format, tp, fp, None)
