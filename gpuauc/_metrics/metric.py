"""What a metric is, and how it is computed from rows or from a tally."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gpuauc._backends.keys import Array
from gpuauc._backends.layout import suits_histogram
from gpuauc._backends.types import Height, Rows, Tally
from gpuauc._ranking.pair_counts import share_of_pairs
from gpuauc._ranking.tally import NoRowsError, rank
from gpuauc._warnings import warn


class Area(NamedTuple):
    """A metric's value, NaN where it is undefined, and the total weight of each class."""

    value: float
    pos: float
    neg: float


class Areas(NamedTuple):
    """The same for each of several segments, as arrays."""

    values: Array
    pos: Array
    neg: Array

    @classmethod
    def of(cls, areas: list[Area]) -> Areas:
        return cls(*np.array(areas, np.float64).T)


def around_positives(has_pos: Array, has_neg: Array) -> Array:
    """The entries that any height can see: those with positives, and the one above each."""
    is_seen = has_pos.copy()
    is_seen[:-1] |= has_pos[1:]
    return is_seen


@dataclass(frozen=True)
class Metric:
    """The mean, over the positives, of a height that depends on where each one stands.

    A name and a height are enough for every route: columns, groups, streams, ranks and the
    bootstrap. Each shortcut is off until a metric opts into it.
    """

    name: str
    height: Height
    parameters: tuple[float, ...] = ()  # passed to ``height`` and to ``finish``; at most four
    finish: Callable[..., Array] | None = None  # from the mean height to the value
    needs_negatives: bool = True  # or it is undefined, as every metric is without positives
    sees_tied_positives: bool = False  # a positive stands higher for those that tie with it

    averages_samples: bool = True  # of multi-class input; scikit-learn's ROC AUC does not

    # Shortcuts
    counts_pairs: bool = False  # it is the share of correctly ordered pairs
    # From which entries hold each class, to those that the bootstrap must keep apart from the next.
    distinct_entries: Callable[[Array, Array], Array] = around_positives

    def of_rows(self, rows: Rows) -> Area:
        """For unsegmented rows, which it may use up."""
        if rows.weights is None and not suits_histogram(rows):  # then no tally is needed
            if self.counts_pairs:
                count = rows.backend.count_pairs(rows)
                return Area(count.share, count.pos, count.neg)
            if not self.parameters:
                total, pos, neg = rows.backend.sum_row_heights(rows, self.height)
                return self.of_mean(total / (pos or math.nan), pos, neg)
        return self.of_tally(rank(rows))

    def of_tally(self, tally: Tally) -> Area:
        """For an unsegmented tally."""
        if not len(tally.tp):
            return Area(math.nan, 0, 0)
        if self.counts_pairs and not tally.is_weighted:
            return Area(*[array.item() for array in share_of_pairs(tally, on_host=True)])
        sums = tally.backend.sum_heights(tally, self.height, *self.parameters, on_host=True)
        total, divisor, pos, neg = [array.item() for array in sums]
        return self.of_mean(total / (divisor or math.nan), pos, neg)

    def of_segments(self, tally: Tally, *, on_host: bool = False) -> Areas:
        """``on_host`` finishes in NumPy, which for few segments is faster than more launches."""
        if self.counts_pairs and not tally.is_weighted:
            return Areas(*share_of_pairs(tally, on_host=on_host))
        total, divisor, pos, neg = tally.backend.sum_heights(
            tally, self.height, *self.parameters, on_host=on_host
        )
        with np.errstate(invalid="ignore"):
            values = self._finished(total / divisor)
        if self.needs_negatives:
            values = (np if on_host else tally.backend.xp).where(neg > 0, values, np.nan)
        return Areas(values, pos, neg)

    def of_mean(self, mean_height: float, pos: float, neg: float) -> Area:
        is_defined = pos and (neg or not self.needs_negatives)
        return Area(float(self._finished(mean_height)) if is_defined else math.nan, pos, neg)

    def value(self, area: Area) -> float:
        """The number for a user, with a warning if it is NaN."""
        if not (area.pos or area.neg):
            raise NoRowsError
        if math.isnan(area.value):
            self.warn_undefined()
        return area.value

    def warn_undefined(self, where: str = "", advice: str = "") -> None:
        cause = "Only one class is present" if self.needs_negatives else "No positive class found"
        warn(f"{cause} in y_true{where}. {self.name} is undefined, so it is NaN.{advice}")

    def _finished(self, mean_height: Array) -> Array:
        return self.finish(mean_height, *self.parameters) if self.finish else mean_height
