"""Areas over many ranks: split the score range, exchange once, and add up the ranges."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Protocol

import numpy as np

from gpuauc._backends.keys import FORMAT_OF_DTYPE, Array
from gpuauc._backends.protocol import Backend
from gpuauc._backends.types import Standing, Tally
from gpuauc._ranking import tally as areas
from gpuauc._ranking.tally import Area, Metric
from gpuauc._streams.binary_state import BinaryState
from gpuauc._streams.score_counts import Digest, tally_of_histogram, tally_of_weights

MIN_PROBES = 256


class Ranks(Protocol):
    """The collectives of a job. Every rank makes the same calls, and gets the same sums."""

    rank: int
    size: int

    def gather(self, array: Array) -> Array:
        """Every rank's NumPy array, stacked."""

    def sum(self, backend: Backend, array: Array) -> Array:
        """The sum of every rank's array."""

    def exchange(self, backend: Backend, arrays: list[Array], cuts: list[int]) -> list[Array]:
        """Send ``array[cuts[r]:cuts[r + 1]]`` to rank r; join what comes, in the ranks' order."""


def area_over_ranks(ranks: Ranks, state: BinaryState, metric: Metric, *, weighted: bool) -> Area:
    """The metric of all ranks' rows. ``weighted`` says whether any rank has weights."""
    backend, digest = state.backend, state.digested()
    dtype = np.float64 if weighted else np.int64
    weights = (side.astype(dtype, copy=False) for side in digest.weights())
    tally = _own_range(ranks, backend, digest, *weights)
    own = np.array([sums[-1].item() if len(sums) else 0 for sums in (tally.tp, tally.fp)])
    pos, neg = ranks.gather(own.astype(tally.tp.dtype)).T.tolist()
    total_pos, total_neg = sum(pos), sum(neg)
    if not total_pos or not (total_neg or metric is areas.average_precision):
        return Area(math.nan, total_pos, total_neg)

    above, below = slice(ranks.rank), slice(ranks.rank + 1, None)
    if metric is areas.roc_auc and not weighted:
        twice_u = areas.twice_u(tally) + 2 * pos[ranks.rank] * sum(neg[below])
        halves = ranks.gather(np.array(divmod(twice_u, 1 << 64), np.uint64)).tolist()
        twice_u = sum(high << 64 | low for high, low in halves)
        return Area(twice_u / (2 * total_pos * total_neg), total_pos, total_neg)

    mean = 0.0  # over this range's positives
    if pos[ranks.rank] and metric is areas.average_precision:
        sums = backend.sum_heights(tally, _precision_after, sum(pos[above]), sum(neg[above]))
        mean = sums.total.item() / sums.divisor.item()
    elif pos[ranks.rank]:
        mean = metric(_between_negatives(tally, sum(neg[above]), sum(neg[below]))).values.item()
    means, shares = ranks.gather(np.array(mean)), np.array(pos) / total_pos
    return Area(float((means * shares).sum() / shares.sum()), total_pos, total_neg)


def area_of_summed_histograms(
    ranks: Ranks, state: BinaryState, metric: Metric, *, weighted: bool
) -> Area:
    """The same for exact 16-bit scores, which all fit in one all-reduce."""
    backend = state.backend
    table = state.digested().histogram(backend, np.float64 if weighted else np.int64)
    tally = tally_of_histogram(backend, state.format, ranks.sum(backend, table))
    area = areas.area_of_tally(tally, metric)
    if metric is areas.roc_auc and not weighted:
        return area
    return Area(*ranks.gather(np.array(area, np.float64))[0].tolist())  # devices round differently


def _own_range(ranks: Ranks, backend: Backend, digest: Digest, neg: Array, pos: Array) -> Tally:
    """Entries travel, not rows, so a score that most rows share is one entry from each rank."""
    xp, keys, size = backend.xp, digest.keys, len(digest.keys)
    n_probes = max(MIN_PROBES, ranks.size)
    report = np.zeros(3 + n_probes, np.uint64)
    if size:
        # Staggered, or ranks with alike scores would all probe the same quantiles.
        places = (np.arange(n_probes) * ranks.size + ranks.rank) * size // (n_probes * ranks.size)
        most = 0 if neg.dtype.kind == "f" else xp.maximum(neg, pos).max().item()
        report[:3] = size, most, digest.shift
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


def _precision_after(at: Standing, tp: float, fp: float) -> Array:
    return areas.precision(at._replace(tp=at.tp + tp, fp=at.fp + fp))


def _between_negatives(tally: Tally, above: float, below: float) -> Tally:
    """The other ranges' negatives as a first and a last entry. Their positives move no FPR."""
    xp = tally.backend.xp
    none = xp.zeros(1, tally.tp.dtype)
    tp, fp = (xp.concatenate([none, sums, sums[-1:]]) for sums in (tally.tp, tally.fp))
    fp += above
    fp[-1:] += below
    return replace(tally, tp=tp, fp=fp, starts=xp.arange(2, dtype=np.int64) * len(tp), keys=None)
