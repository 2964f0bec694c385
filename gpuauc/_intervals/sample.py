"""How binary rows were sampled: their weights, and the units that are independent.

A unit is a cluster, or else a row. Pairs of values are for negatives, then positives.
"""

from __future__ import annotations

import math

import numpy as np

from gpuauc._backends.keys import FORMAT_OF_DTYPE, Array
from gpuauc._backends.layout import spans
from gpuauc._backends.protocol import Backend
from gpuauc._backends.types import NEGATIVE, POSITIVE, Rows
from gpuauc._inputs.numbering import Numbering
from gpuauc._intervals.influence import RowInfluence
from gpuauc._intervals.spread import Pair
from gpuauc._metrics.metric import Area


def sample_of(
    rows: Rows, area: Area, clusters: Numbering | None, strata: Array | None = None
) -> Sample:
    """``area`` is any model's, for the weight of each class.

    ``strata`` number the kinds of negative rows, if each kind's total weight is fixed by design.
    """
    if clusters is None:
        return Sample(rows, area, strata)
    return ClusteredSample(rows, area, strata, clusters)


class Sample:
    """Independent rows."""

    unit = "rows"
    counts: Pair  # the units that hold each class
    sizes: Pair  # the rows of equal weight that each class is worth (Kish)
    df: float

    def __init__(self, rows: Rows, area: Area, strata: Array | None) -> None:
        self.backend, self.rows, self.strata = rows.backend, rows, strata
        self.blocks = spans(len(rows.roles), self.backend.block_size)
        self.totals = area.neg or 1, area.pos or 1  # to divide by
        if rows.weights is None:
            self.sizes, self.counts = self.totals, (int(area.neg), int(area.pos))
            self.df = equal_rows_df(self.sizes)
        else:
            neg, pos, *powers = np.sum(self.backend.map(self._survey, self.blocks), axis=0).tolist()
            self.counts = int(neg), int(pos)
            self.sizes, self.df = _sizes_and_df(*powers)

    def shares(self, span: slice = slice(None)) -> Array:
        """Each weighted row's share of its class's weight."""
        assert self.rows.weights is not None
        backend, roles, weights = self.backend, self.rows.roles[span], self.rows.weights[span]
        shares = backend.asarray(np.array([*self.totals, math.inf])).take(roles)
        with np.errstate(invalid="ignore"):
            weights = backend.widen(weights, FORMAT_OF_DTYPE[weights.dtype])
            backend.xp.divide(weights, shares, out=shares)
        return backend.xp.fmax(shares, 0, out=shares)  # a dropped row's weight may be NaN

    def influences(self, influence: RowInfluence, lift: float) -> tuple[Array, Pair]:
        """Numbers whose squares sum to the variance, and the classes' effective sizes.

        They add up over columns, and subtract between models. Each positive's gains ``lift``.
        """
        neg, pos = (math.sqrt(bessel(count)) for count in self.counts)
        return self._of_rows(influence, (neg, pos), lift), self.sizes

    def _of_rows(self, influence: RowInfluence, scales: Pair, lift: float) -> Array:
        if self.rows.weights is None:
            scales = scales[0] / self.totals[0], scales[1] / self.totals[1]
            return influence.of_rows(self.rows.roles, scales, lift)
        values = influence.of_rows(self.rows.roles, scales, lift)

        def weigh(span: slice) -> None:
            values[span] *= self.shares(span)

        self.backend.map(weigh, self.blocks)
        return values if self.strata is None else self._centred(values, self.strata)

    def _centred(self, values: Array, strata: Array) -> Array:
        """With each stratum's mean taken from its negatives."""
        backend, count = self.backend, int(strata.max()) + 1
        shares = self.shares() * (self.rows.roles == NEGATIVE)
        sums, weights = (sum_by_bin(backend, each, strata, count) for each in (values, shares))
        return values - shares * (sums / weights.clip(2.0**-62, None))[strata]

    def _survey(self, span: slice) -> list[float]:
        """Each class's rows, and then what `_sizes_and_df` takes."""
        is_negative, is_positive = (self.rows.roles[span] == role for role in (NEGATIVE, POSITIVE))
        counts = [int(self.backend.xp.count_nonzero(each)) for each in (is_negative, is_positive)]
        powers = self.shares(span)
        powers *= powers
        both, pos = float(powers.sum()), float((powers * is_positive).sum())
        powers *= powers
        return [*counts, both - pos, pos, float(powers.sum())]


class ClusteredSample(Sample):
    """Rows whose influences add up within a cluster before they are squared (Obuchowski, 1997)."""

    unit = "clusters"

    def __init__(self, rows: Rows, area: Area, strata: Array | None, clusters: Numbering) -> None:
        super().__init__(rows, area, strata)
        xp, self.clusters = self.backend.xp, clusters
        self.bins = 4 * clusters.numbers.astype(np.int64) + rows.roles
        members = xp.bincount(self.bins, minlength=4 * clusters.count).reshape(-1, 4)[:, :2].T
        self.is_used = (members[0] + members[1]) > 0
        self.n_clusters = int(xp.count_nonzero(self.is_used))
        self.counts = int(xp.count_nonzero(members[0])), int(xp.count_nonzero(members[1]))
        if rows.weights is None:
            neg, pos = ((members[role] / self.totals[role]) ** 2 for role in range(2))
        else:
            neg, pos = self._sum_by_cluster(self.shares()) ** 2
        powers = (float(terms.sum()) for terms in (neg, pos, (neg + pos) ** 2))
        self.cluster_sizes, self.df = _sizes_and_df(*powers)

    def influences(self, influence: RowInfluence, lift: float) -> tuple[Array, Pair]:
        values = self._of_rows(influence, (1.0, 1.0), lift)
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
    neg, pos = (1 / size for size in sizes)
    return _sizes_and_df(neg, pos, neg**3 + pos**3)[1]


def _sizes_and_df(neg: float, pos: float, fourth_powers: float) -> tuple[Pair, float]:
    """From the sums of the units' squared shares in each class, and of the squares of those.

    The degrees of freedom are Satterthwaite's: for equal clusters, one fewer than there are.
    """
    return (1 / (neg or 1), 1 / (pos or 1)), max((neg + pos) ** 2 / fourth_powers - 1, 1.0)
