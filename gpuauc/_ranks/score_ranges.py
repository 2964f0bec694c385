"""Areas over many ranks: split the score range, exchange once, and add up the ranges."""

from __future__ import annotations

import functools
import itertools

import numpy as np

from gpuauc._backends.keys import FORMAT_OF_DTYPE, Array
from gpuauc._backends.protocol import Backend
from gpuauc._backends.types import (
    Height,
    PairCount,
    Standing,
    Tally,
)
from gpuauc._metrics.averaging import weighted_mean
from gpuauc._metrics.metric import Area, Metric
from gpuauc._ranking.pair_counts import twice_u
from gpuauc._ranks.collectives import Ranks
from gpuauc._streams.binary_state import BinaryState
from gpuauc._streams.score_counts import (
    ScoreCounts,
    tally_of_histogram,
    tally_of_weights,
)

MIN_PROBES = 256


def area_over_ranks(ranks: Ranks, state: BinaryState, metric: Metric, *, weighted: bool) -> Area:
    """The metric of all ranks' rows. ``weighted`` says whether any rank has weights."""
    backend, counts = state.backend, state.counted()
    dtype = np.float64 if weighted else np.int64
    weights = (side.astype(dtype, copy=False) for side in counts.weights())
    tally = _own_range(ranks, backend, counts, *weights)
    ours = np.array([sums[-1].item() if len(sums) else 0 for sums in (tally.tp, tally.fp)])
    pos, neg = ranks.gather(ours.astype(tally.tp.dtype)).T.tolist()
    # Rank 0 has the highest scores.
    pos_above, neg_above = ([*itertools.accumulate(side, initial=0)] for side in (pos, neg))
    total_pos, total_neg = pos_above[-1], neg_above[-1]
    if metric.counts_pairs and not weighted:
        own = twice_u(tally) + 2 * pos[ranks.rank] * (total_neg - neg_above[ranks.rank + 1])
        halves = ranks.gather(np.array(divmod(own, 1 << 64), np.uint64)).tolist()
        count = PairCount(sum(high << 64 | low for high, low in halves), total_pos, total_neg)
        return Area(count.share, total_pos, total_neg)

    mean = 0.0  # over this range's positives
    if pos[ranks.rank] and (total_neg or not metric.needs_negatives):
        place = pos_above[ranks.rank], neg_above[ranks.rank], total_pos, total_neg
        sums = backend.sum_heights(tally, _in_whole(metric.height), *place, *metric.parameters)
        mean = sums.total.item() / sums.divisor.item()
    means = ranks.gather(np.array(mean))
    return metric.of_mean(total_pos and weighted_mean(means, np.array(pos)), total_pos, total_neg)


def area_of_summed_histograms(
    ranks: Ranks, state: BinaryState, metric: Metric, *, weighted: bool
) -> Area:
    """The same for exact 16-bit scores, which all fit in one all-reduce."""
    backend = state.backend
    table = state.counted().histogram(backend, np.float64 if weighted else np.int64)
    tally = tally_of_histogram(backend, state.format, ranks.sum(backend, table))
    area = metric.of_tally(tally)
    if metric.counts_pairs and not weighted:
        return area
    return Area(*ranks.gather(np.array(area, np.float64))[0].tolist())  # devices round differently


def _own_range(
    ranks: Ranks, backend: Backend, counts: ScoreCounts, neg: Array, pos: Array
) -> Tally:
    """Entries travel, not rows, so a score that most rows share is one entry from each rank."""
    xp, keys, size = backend.xp, counts.keys, len(counts.keys)
    n_probes = max(MIN_PROBES, ranks.size)
    report = np.zeros(3 + n_probes, np.uint64)
    if size:
        # Staggered, or ranks with alike scores would all probe the same quantiles.
        places = (np.arange(n_probes) * ranks.size + ranks.rank) * size // (n_probes * ranks.size)
        most = 0 if neg.dtype.kind == "f" else xp.maximum(neg, pos).max().item()
        report[:3] = size, most, counts.shift
        report[3:] = backend.to_host(keys[backend.asarray(places)])
    reports = ranks.gather(report)

    borders = _borders(reports[:, 3:], reports[:, 0], ranks.size).astype(keys.dtype)
    if shift := keys.dtype.type(reports[:, 2].max()):  # every rank must use the coarsest buckets
        keys, borders = keys >> shift, borders >> shift
    cuts = xp.searchsorted(keys, backend.asarray(borders)).tolist() if size else [0] * len(borders)
    wire = np.float64 if neg.dtype.kind == "f" else np.min_scalar_type(reports[:, 1].max())
    arrays = [keys, neg.astype(wire, copy=False), pos.astype(wire, copy=False)]
    keys, neg, pos = ranks.exchange(backend, arrays, [0, *cuts, size])
    return tally_of_weights(backend, FORMAT_OF_DTYPE[keys.dtype], keys, neg, pos)


def _borders(probes: Array, sizes: Array, n_ranges: int) -> Array:
    """Keys that cut all ranks' entries into equal parts, each off by a probe's share at most."""
    order = probes.argsort(axis=None, kind="stable")
    entries_up_to = sizes.astype(np.float64).repeat(probes.shape[1])[order].cumsum()
    targets = entries_up_to[-1] * np.arange(1, n_ranges) / n_ranges
    places = np.minimum(entries_up_to.searchsorted(targets, "right"), len(order) - 1)
    return probes.reshape(-1)[order[places]]


@functools.cache  # a GPU compiles a kernel for each function that it is given
def _in_whole(height: Height) -> Height:
    """``height`` for one range's positives, given the weight above the range and in all."""

    def shifted(
        at: Standing, tp: float, fp: float, pos: float, neg: float, *others: float
    ) -> Array:
        standing = Standing(at.tp_above + tp, at.tp + tp, at.fp_above + fp, at.fp + fp, pos, neg)
        return height(standing, *others)

    return shifted
