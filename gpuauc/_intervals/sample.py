"""How binary rows were sampled: their weights, and the units that are independent.

A unit is a cluster, or else a row. Pairs of values are for negatives, then positives.
"""

from __future__ import annotations

import math

import numpy as np

from gpuauc._backends.keys import FORMAT_OF_DTYPE, Array
from gpuauc._backends.layout import spans
from gpuauc._backends.protocol import Backend
from gpuauc._backends.types import NEGATIVE, POSITIVE, Rows, Tally
from gpuauc._inputs.numbering import Numbering
from gpuauc._intervals.influence import Influence
from gpuauc._intervals.spread import Pair
from gpuauc._ranking.tally import totals


def sample_of(
    rows: Rows, tally: Tally, clusters: Numbering | None, strata: Array | None = None
) -> Sample:
    """``tally`` is any model's ranking of the rows.

    ``strata`` number the kinds of negative rows, if each kind's total weight is fixed by design.
    """
    if clusters is None:
        return Sample(rows, tally, strata)
    return ClusteredSample(rows, tally, strata, clusters)


class Sample:
    """Independent rows."""

    unit = "rows"
    counts: Pair  # the units that hold each class
    sizes: Pair  # the rows of equal weight that each class is worth (Kish)
    df: float

    def __init__(self, rows: Rows, tally: Tally, strata: Array | None) -> None:
        self.backend, self.rows, self.strata = rows.backend, rows, strata
        self.blocks = spans(len(rows.roles), self.backend.block_size)
        self.totals = totals(tally)[::-1]
        self.shares: Array = None  # of its class's weight, for each row, if rows have weights
        if rows.weights is None:
            self.sizes = self.counts = self.totals
            self.df = equal_rows_df(self.sizes)
            return
        self.shares = self.backend.xp.empty(len(rows.roles))
        neg, pos, *powers = np.sum(self.backend.map(self._fill_shares, self.blocks), axis=0)
        self.counts = int(neg), int(pos)
        self.sizes, self.df = _sizes_and_df(*powers)

    def influences(self, influence: Influence, lift: float = 0.0) -> tuple[Array, Pair]:
        """Numbers whose squares sum to the variance, and the classes' effective sizes.

        They add up over columns, and subtract between models. Each positive's gains ``lift``.
        """
        scales = [math.sqrt(bessel(count)) for count in self.counts]
        return self._of_rows(influence, lift, scales), self.sizes

    def _of_rows(self, influence: Influence, lift: float, scales: list[float]) -> Array:
        backend, tally = self.backend, influence.tally
        entries: Array = tally.entry_of_row
        if self.shares is None:
            scales = [
                scale / (total or 1) for scale, total in zip(scales, self.totals, strict=True)
            ]
        table = backend.xp.empty((len(tally.tp) + 1, 2))
        table[-1] = 0  # for dropped rows, whose entry is -1
        values = backend.xp.empty(len(self.rows.roles))

        def tabulate(span: slice) -> None:
            neg, pos = influence.of_entries(span)
            backend.xp.multiply(neg, scales[0], out=table[span, 0])
            backend.xp.multiply(pos + lift if lift else pos, scales[1], out=table[span, 1])

        def look_up(span: slice) -> None:
            cells = 2 * entries[span]
            cells += self.rows.roles[span] == POSITIVE
            found = table.reshape(-1).take(cells)
            values[span] = found if self.shares is None else found * self.shares[span]

        backend.map(tabulate, influence.blocks())
        backend.map(look_up, self.blocks)
        return values if self.strata is None else self._centred(values, self.strata)

    def _centred(self, values: Array, strata: Array) -> Array:
        """With each stratum's mean taken from its negatives."""
        backend, count = self.backend, int(strata.max()) + 1
        shares = self.shares * (self.rows.roles == NEGATIVE)
        sums, weights = (sum_by_bin(backend, each, strata, count) for each in (values, shares))
        return values - shares * (sums / weights.clip(2.0**-62, None))[strata]

    def _fill_shares(self, span: slice) -> list[float]:
        """Also count each class's rows, and sum the shares' powers for `_sizes_and_df`."""
        assert self.rows.weights is not None
        backend, xp, weights = self.backend, self.backend.xp, self.rows.weights[span]
        is_negative, is_positive = (self.rows.roles[span] == role for role in (NEGATIVE, POSITIVE))
        weights = backend.widen(weights, FORMAT_OF_DTYPE[weights.dtype])
        weights = xp.where(is_negative | is_positive, weights, 0.0)  # a dropped row's may be NaN
        shares = weights / xp.where(is_positive, *(total or 1.0 for total in self.totals[::-1]))
        self.shares[span] = shares
        squares = shares * shares
        sums = (squares * is_negative, squares * is_positive, squares * squares)
        counts = [int(xp.count_nonzero(is_class)) for is_class in (is_negative, is_positive)]
        return [*counts, *(float(terms.sum()) for terms in sums)]


class ClusteredSample(Sample):
    """Rows whose influences add up within a cluster before they are squared (Obuchowski, 1997)."""

    unit = "clusters"

    def __init__(self, rows: Rows, tally: Tally, strata: Array | None, clusters: Numbering) -> None:
        super().__init__(rows, tally, strata)
        xp, self.clusters = self.backend.xp, clusters
        self.bins = 4 * clusters.numbers.astype(np.int64) + rows.roles
        members = xp.bincount(self.bins, minlength=4 * clusters.count).reshape(-1, 4)[:, :2].T
        self.is_used = (members[0] + members[1]) > 0
        self.n_clusters = int(xp.count_nonzero(self.is_used))
        self.counts = int(xp.count_nonzero(members[0])), int(xp.count_nonzero(members[1]))
        if self.shares is None:
            neg, pos = ((members[role] / (self.totals[role] or 1)) ** 2 for role in range(2))
        else:
            neg, pos = self._sum_by_cluster(self.shares) ** 2
        powers = (float(terms.sum()) for terms in (neg, pos, (neg + pos) ** 2))
        self.cluster_sizes, self.df = _sizes_and_df(*powers)

    def influences(self, influence: Influence, lift: float = 0.0) -> tuple[Array, Pair]:
        values = self._of_rows(influence, lift, [1.0, 1.0])
        neg, pos = sums = self._sum_by_cluster(values)
        values *= values
        among_rows = [float((values * (self.rows.roles == role)).sum()) for role in range(2)]
        among_clusters = self.backend.to_host((sums * sums).sum(axis=1))

        # Her variance is a neg**2 + 2 b neg pos + c pos**2. Complete the square.
        a, c = map(bessel, self.counts)
        b = min(bessel(self.n_clusters), math.sqrt(a * c))
        parts = [math.sqrt(a) * (neg + b / a * pos), math.sqrt(max(c - b * b / a, 0)) * pos]
        return self.backend.xp.concatenate(parts), self._effective(among_rows, among_clusters)

    def renumbered(self) -> Array:
        """Each kept row's cluster, in ``range(n_clusters)``."""
        return (self.is_used.cumsum() - 1)[self.clusters.numbers]

    def _effective(self, among_rows: list[float], among_clusters: Array) -> Pair:
        """The independent rows that would vary as much as each class's clusters do.

        Rows that hardly vary cannot show how alike a cluster's rows are. So each variance gains
        half an error by a whole cluster: with no other evidence, a cluster counts as one row.
        """
        rows, clusters = np.array(self.sizes), np.array(self.cluster_sizes)
        effect = (among_clusters + 0.5 / (rows * clusters)) / (among_rows + 0.5 / rows**2)
        neg, pos = np.maximum(rows / np.maximum(effect, 1), np.minimum(clusters, rows)).tolist()
        return neg, pos

    def _sum_by_cluster(self, values: Array) -> Array:
        """As [class, cluster]."""
        sums = sum_by_bin(self.backend, values, self.bins, 4 * self.clusters.count)
        return sums.reshape(-1, 4)[:, :2].T


def sum_by_bin(backend: Backend, values: Array, bins: Array, n_bins: int) -> Array:
    """GPU atomics add in any order. Integer sums do not depend on order, so use fixed point."""
    xp = backend.xp
    unit = max(float(abs(values).sum()), 2.0**-900) / 2**62
    sums = xp.zeros(n_bins, np.int64)
    xp.add.at(sums, bins, xp.rint(values / unit).astype(np.int64))
    return sums * unit


def bessel(count: float) -> float:
    """Deviations from a sample's own mean are too small, in the square, by this factor."""
    return count / (count - 1) if count > 1 else 1.0


def equal_rows_df(sizes: Pair) -> float:
    neg, pos = (1 / size if size else 0.0 for size in sizes)
    return _sizes_and_df(neg, pos, neg**3 + pos**3)[1]


def _sizes_and_df(neg: float, pos: float, fourth_powers: float) -> tuple[Pair, float]:
    """From the sums of the units' squared shares in each class, and of the squares of those.

    The degrees of freedom are Satterthwaite's: for equal clusters, one fewer than there are.
    """
    return (1 / (neg or 1), 1 / (pos or 1)), max((neg + pos) ** 2 / fourth_powers - 1, 1.0)
