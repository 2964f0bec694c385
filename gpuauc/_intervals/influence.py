"""How much each row moves a metric.

A row's influence is the metric's derivative with respect to that row's share of its class's weight.
To first order a metric's error is the sum of its rows' influences, so they give its variance. Pairs
of values are in the order of the roles: negatives, then positives.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import NamedTuple, Protocol

from gpuauc._backends.keys import Array
from gpuauc._backends.layout import spans
from gpuauc._backends.types import POSITIVE, Tally
from gpuauc._intervals.spread import Pair
from gpuauc._metrics.metric import Metric
from gpuauc._ranking.tally import totals


class Allowance(NamedTuple):
    """What the variance misses when few rows decide a metric. Pairs are for down, then up."""

    unseen: Pair = (0.0, 0.0)  # see `Spread`
    # These three add to one model's margins. They differ between two models: there, skew counts as
    # one more independent error, slack adds up, and biases cancel.
    skew: Pair = (0.0, 0.0)
    slack: Pair = (0.0, 0.0)
    bias: float = 0.0  # upward


NO_ALLOWANCE = Allowance()


class Rates(NamedTuple):
    """For some entries, the share of one class that is above each, and at or above it."""

    above: Array
    through: Array

    @property
    def own(self) -> Array:
        return self.through - self.above


class RowInfluence(Protocol):
    def of_rows(self, roles: Array, scales: Pair, lift: float) -> Array:
        """Each row's influence times its class's scale. That of a positive first gains ``lift``."""

    def allowance(self, sizes: Pair, variance: float, t: float) -> Allowance: ...


class Influence(ABC):
    """A metric near one unsegmented tally. ``sizes`` are as in `Sample`."""

    lower_is_better = False
    needs_every_entry = False  # or else runs of negatives may come merged

    def __init__(self, metric: Metric, tally: Tally, value: float, sizes: Pair) -> None:
        self.metric, self.tally, self.value, self.sizes = metric, tally, value, sizes

    @staticmethod
    def least(metric: Metric) -> float:
        """The lowest value that is possible."""
        return 0.0

    @abstractmethod
    def of_entries(self, span: slice) -> tuple[Array, Array]:
        """The influence of a negative and of a positive at each of these entries."""

    @abstractmethod
    def allowance(self, sizes: Pair, variance: float, t: float) -> Allowance:
        """For margins of ``t`` standard errors. Clusters make these ``sizes`` smaller."""

    def of_rows(self, roles: Array, scales: Pair, lift: float) -> Array:
        """See `RowInfluence`. The tally must be located."""
        backend, xp = self.tally.backend, self.tally.backend.xp
        entries: Array = self.tally.entry_of_row
        table, values = xp.empty((len(self.tally.tp) + 1, 2)), xp.empty(len(roles))
        table[-1] = 0  # for dropped rows, whose entry is -1

        def tabulate(span: slice) -> None:
            neg, pos = self.of_entries(span)
            xp.multiply(neg, scales[0], out=table[span, 0])
            xp.multiply(pos + lift if lift else pos, scales[1], out=table[span, 1])

        def look_up(span: slice) -> None:
            cells = 2 * entries[span]
            cells += roles[span] == POSITIVE
            values[span] = table.take(cells)

        backend.map(tabulate, self.blocks())
        backend.map(look_up, spans(len(roles), backend.block_size))
        return values

    def mean_squares(self) -> Pair:
        """The mean squared influence in each class."""

        def of_block(span: slice) -> list[float]:
            classes = zip(self.rates(span), self.of_entries(span), strict=True)
            return [float((rates.own * values * values).sum()) for rates, values in classes]

        neg, pos = zip(*self.tally.backend.map(of_block, self.blocks()), strict=True)
        return sum(neg), sum(pos)

    def blocks(self) -> list[slice]:
        return spans(len(self.tally.tp), self.tally.backend.block_size)

    def rates(self, span: slice) -> tuple[Rates, Rates]:
        pos, neg = totals(self.tally)
        return self._rates(self.tally.fp, neg, span), self._rates(self.tally.tp, pos, span)

    def _rates(self, sums: Array, total: float, span: slice) -> Rates:
        rates = self.tally.backend.xp.zeros(span.stop - span.start + 1)
        earlier = sums[max(span.start - 1, 0) : span.stop]
        self.tally.backend.xp.divide(earlier, total or 1, out=rates[-len(earlier) :])
        return Rates(rates[:-1], rates[1:])


def unseen_row(value: float, size: float, reach: float) -> Pair:
    """How far one more row could pull down a mean of ``size`` values in [0, 1], and push it up.

    Near the middle of the range, a sample's variance already speaks for such rows; the cube fades
    the allowance out there. ``reach`` is set by simulation.
    """
    return reach * value**3 / size, reach * (1 - value) ** 3 / size
