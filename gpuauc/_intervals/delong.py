"""The variance of ROC AUC, and of a paired difference, from placements.

A row's placement is the share of the other class that it is ordered correctly against, with a tie
as one half. ROC AUC is the mean placement of either class (DeLong, DeLong and Clarke-Pearson,
1988). Each class needs two rows, or two clusters.
"""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from gpuauc._backends.keys import Array
from gpuauc._backends.layout import spans
from gpuauc._backends.types import (
    Standing,
    Tally,
)
from gpuauc._intervals.sample import Sample
from gpuauc._metrics.metric import Metric
from gpuauc._metrics.roc_auc import (
    share_of_negatives_below,
)
from gpuauc._ranking.tally import totals


def variance_of_counts(tally: Tally, auc: float) -> float:
    """For independent, unweighted rows, the tally is enough."""
    variance = 0.0
    for side, mean in (tally, auc), (replace(tally, tp=tally.fp, fp=tally.tp), 1 - auc):
        spread, rows, _ = Metric("Spread", _squared_deviation, (mean,)).of_tally(side)
        variance += spread / (rows - 1)
    return variance


def variance_of_sample(sample: Sample, estimate: float) -> float:
    """The variance of ``estimate``: one model's AUC, or the first's minus the second's.

    A row's influence is its placement's deviation times its share of its class's weight. Clusters
    add their rows' influences up before squaring (Obuchowski, 1997).
    """
    backend, xp = sample.backend, sample.backend.xp
    tables = [_placements(tally) for tally in sample.tallies]
    class_weights = backend.asarray(np.array(totals(sample.tallies[0])[::-1], np.float64))
    corrections = [units / (units - 1) for units in sample.units]
    blocks = spans(len(sample.is_positive), backend.block_size)

    def influences(span: slice) -> tuple[Array, Array]:
        classes = sample.is_positive[span].astype(np.int64)
        placements = [
            table.take(2 * entries[span] + classes)
            for table, entries in zip(tables, sample.entries, strict=True)
        ]
        deviations = placements[0] - placements[1] if len(placements) > 1 else placements[0]
        deviations -= estimate
        weights = 1 if sample.weights is None else sample.weights[span]
        deviations *= weights / class_weights.take(classes)
        return deviations, classes

    if sample.clusters is None:
        correction_of_class = backend.asarray(np.array(corrections))

        def sum_of_squares(span: slice) -> float:
            values, classes = influences(span)
            values *= values
            values *= correction_of_class.take(classes)
            return float(values.sum())

        return math.fsum(backend.map(sum_of_squares, blocks))

    values = xp.concatenate(backend.map(lambda span: influences(span)[0], blocks))
    sums = _sum_by_bin(sample, values, 2 * sample.clusters + sample.is_positive)
    neg, pos = sums[0::2], sums[1::2]
    factors = (*corrections, 2 * sample.n_clusters / (sample.n_clusters - 1))
    terms = factors[0] * neg**2 + factors[1] * pos**2 + factors[2] * neg * pos
    return max(float(terms.sum()), 0.0)


def _squared_deviation(at: Standing, mean: float) -> Array:
    deviation = share_of_negatives_below(at) - mean
    return deviation * deviation


def _placements(tally: Tally) -> Array:
    """At ``2 * entry`` a negative's placement, and after it a positive's."""
    backend = tally.backend
    pos, neg = totals(tally)
    table = backend.xp.empty((len(tally.tp), 2))

    def fill(span: slice) -> None:
        def share_above(sums: Array, total: float) -> Array:
            twice = sums[span].copy()
            twice[int(not span.start) :] += sums[max(span.start - 1, 0) : span.stop - 1]
            return twice / (2 * total)

        table[span, 0] = share_above(tally.tp, pos)
        table[span, 1] = 1 - share_above(tally.fp, neg)

    backend.map(fill, spans(len(table), backend.block_size))
    return table.reshape(-1)


def _sum_by_bin(sample: Sample, values: Array, bins: Array) -> Array:
    """GPU atomics add in any order. Integer sums do not depend on order, so use fixed point."""
    xp = sample.backend.xp
    unit = max(float(abs(values).sum()), 2.0**-900) / 2**62
    sums = xp.zeros(2 * sample.n_clusters, np.int64)
    xp.add.at(sums, bins, xp.rint(values / unit).astype(np.int64))
    return sums * unit
