"""Metrics that are read where the ROC curve crosses a line: one rate at a given other, and the EER.

The threshold of that point is itself uncertain, and with few rows beyond it far from normally so.
The bounds therefore come from moving the whole curve: each threshold's rates go to their binomial
bounds, and the metric is read again. The two classes share the allowed deviation, as the sides of a
right triangle share its hypotenuse, and the worst split counts.
"""

from __future__ import annotations

import math
from abc import abstractmethod
from typing import NamedTuple

import numpy as np

from gpuauc._backends.keys import Array
from gpuauc._backends.types import Tally
from gpuauc._intervals.influence import Allowance, Influence
from gpuauc._intervals.spread import Pair
from gpuauc._metrics.metric import Metric
from gpuauc._ranking.tally import totals

_ANGLES = np.linspace(0, np.pi / 2, 5)
_SPLITS = np.array([np.cos(_ANGLES), np.sin(_ANGLES)])  # [class, split]
_BETTER = np.array([[-1], [1]])  # the direction in which each class's rate improves the curve
_SLOPE_WINDOW = 2.0  # in standard errors
_ROUNDING = 1e-12


class Point(NamedTuple):
    """Where each of several moved curves crosses: inside an entry, or at one of its ends."""

    entry: Array
    fraction: Array
    rates: Array  # [class, curve]


class Crossing(Influence):
    # The class whose rate is given. Its threshold can be anywhere between two of its rows, so its
    # bounds move half a row further, which makes them those of order statistics.
    is_given: tuple[bool, bool]
    needs_every_entry = True

    @abstractmethod
    def is_before(self, fpr: Array, tpr: Array) -> Array:
        """Whether the curve has yet to cross."""

    @abstractmethod
    def fraction(self, before: Array, after: Array) -> Array:
        """How far from the last point before the line to the next one the metric is read."""

    def __init__(self, metric: Metric, tally: Tally, value: float, sizes: Pair) -> None:
        super().__init__(metric, tally, value, sizes)
        # The curve as it is, then better and worse in the negatives alone, and in the positives.
        moves = _BETTER * np.array([[0, 1, -1, 0, 0], [0, 0, 0, 1, -1]])
        points = self._cross(sizes, _SLOPE_WINDOW * moves, half_rows=moves)
        self.entry, self.part = int(points.entry[0]), float(points.fraction[0])
        self.point = points.rates[:, 0]

        # The metric's slope in each class's rate is a secant across that window.
        values = self._read(points.rates)
        rises = abs(values[[1, 3]] - values[[2, 4]])
        ends = np.array([-1, 1])
        runs = _binomial_bound(self.point[:, None], np.array(sizes)[:, None], 2 * ends, ends)
        self.slopes = self._slopes(rises / (runs[:, 1] - runs[:, 0]))

    def of_entries(self, span: slice) -> tuple[Array, Array]:
        entries = self.tally.backend.xp.arange(span.start, span.stop)
        selected = (self.entry + self.part - entries).clip(0, 1)
        signs = _BETTER[:, 0] * (-1 if self.lower_is_better else 1)
        neg, pos = zip((signs * self.slopes).tolist(), self.point.tolist(), strict=True)
        return neg[0] * (selected - neg[1]), pos[0] * (selected - pos[1])

    def mean_squares(self) -> Pair:
        ends = self._rates_at(np.array([self.entry, self.entry + 1]))
        shared = self.part * (1 - self.part) * (ends[:, 1] - ends[:, 0])
        neg, pos = self.slopes**2 * (self.point * (1 - self.point) - shared).clip(0)
        return float(neg), float(pos)

    def allowance(self, sizes: Pair, variance: float, t: float) -> Allowance:
        """What the moved curves add to a margin of ``t`` standard errors."""
        t = max(t, 0.0)
        linear = t * math.sqrt(np.divide(self.mean_squares(), sizes).sum())
        towards = np.array([1, -1] if self.lower_is_better else [-1, 1])
        signs = _BETTER * towards.repeat(len(_ANGLES))
        half_rows = signs * np.array(self.is_given)[:, None]
        points = self._cross(sizes, t * signs * np.tile(_SPLITS, 2), half_rows)
        lows, highs = self._read(points.rates).reshape(2, -1)
        margins = np.array([self.value - lows.min(), highs.max() - self.value]).clip(0)
        excess = (margins - linear).clip(0)
        # Some of the excess is not diluted by other errors: a quarter, for bias; the jump at a tie
        # that may or may not be selected; and all, if a bound says that the rows cannot tell.
        is_open = np.array([lows.min(), 1 - highs.max()]) < _ROUNDING
        slack = np.minimum(excess, excess / 4 + 2 * self._jump(points))
        slack = np.where(is_open, margins, slack)
        skew = (excess - slack).clip(0)
        unseen = 0.25 / max(sizes)  # so that two models with equal influences may still differ
        return Allowance((unseen, unseen), tuple(skew.tolist()), tuple(slack.tolist()))

    def _jump(self, points: Point) -> float:
        """The most that the metric changes at once, over an entry where a curve crosses."""
        entries = np.append(points.entry, self.entry)
        return float(self._read(self._rates_at(entries + 1) - self._rates_at(entries)).max())

    def _slopes(self, secants: Array) -> Array:
        return np.where(self.is_given, secants, 1.0)

    def _read(self, rates: Array) -> Array:
        return rates[0 if self.lower_is_better else 1]

    def _cross(self, sizes: Pair, deviations: Array, half_rows: Array) -> Point:
        """For each curve whose rates are moved by ``deviations[class, curve]`` standard errors.

        It searches in two steps, coarse and fine: each step of a bisection would wait for a GPU.
        """
        n_entries = len(self.tally.tp)
        moves = np.array(sizes)[:, None, None], deviations[..., None], half_rows[..., None]

        def count_before(depths: Array) -> Array:
            is_before = self.is_before(*_binomial_bound(self._rates_at(depths), *moves))
            return (is_before & (depths <= n_entries)).sum(axis=1, keepdims=True)

        stride = math.isqrt(n_entries)
        start = stride * count_before(np.arange(stride - 1, n_entries + 1, stride)[np.newaxis])
        depths = start + count_before(start + np.arange(stride)) + np.array([-1, 0])
        before, after = np.moveaxis(_binomial_bound(self._rates_at(depths), *moves), 2, 0)
        fraction = self.fraction(before, after)
        return Point(depths[:, 0], fraction, before + fraction * (after - before))

    def _rates_at(self, depths: Array) -> Array:
        """On the host, each class's rate when a threshold selects so many entries."""
        tally, backend = self.tally, self.tally.backend
        entries = backend.asarray((depths - 1).clip(0, len(tally.tp) - 1))
        sums = backend.to_host(backend.xp.stack([tally.fp[entries], tally.tp[entries]]))
        pos, neg = totals(tally)
        return np.stack([sums[0] / neg, sums[1] / pos]) * (depths > 0)


class TprAtFpr(Crossing):
    is_given = True, False

    def is_before(self, fpr: Array, tpr: Array) -> Array:
        return fpr <= self.metric.parameters[0]

    def fraction(self, before: Array, after: Array) -> Array:
        return np.zeros(before.shape[1])


class FprAtTpr(Crossing):
    is_given = False, True
    lower_is_better = True

    def is_before(self, fpr: Array, tpr: Array) -> Array:
        return tpr < self.metric.parameters[0]

    def fraction(self, before: Array, after: Array) -> Array:
        return np.ones(before.shape[1])


class EqualErrorRate(Crossing):
    is_given = False, False
    lower_is_better = True

    def is_before(self, fpr: Array, tpr: Array) -> Array:
        return fpr + tpr < 1

    def fraction(self, before: Array, after: Array) -> Array:
        step = (after - before).sum(axis=0).clip(_ROUNDING)
        return ((1 - before.sum(axis=0)) / step).clip(0, 1)

    def _jump(self, points: Point) -> float:
        return 0.0  # it is interpolated through ties

    def _slopes(self, secants: Array) -> Array:
        """If both error rates rise alike, the EER rises as much: the slopes sum to 1."""
        return (secants + _ROUNDING) / (secants + _ROUNDING).sum()


def _binomial_bound(rate: Array, size: Array, deviations: Array, half_rows: Array) -> Array:
    """Wilson's bound, so many standard errors above a rate that is first raised by half rows."""
    rate = (rate + half_rows / (2 * size)).clip(0, 1)
    pull = deviations**2 / size
    root = np.sqrt((rate * (1 - rate) + pull / 4) / size)
    return ((rate + pull / 2 + deviations * root) / (1 + pull)).clip(0, 1)
