"""Areas over many ranks: split the score range, exchange once, and add up the ranges."""

from __future__ import annotations

import functools
import itertools
from typing import NamedTuple

import numpy as np

from gpuauc._backends.keys import FORMAT_OF_DTYPE, Array
from gpuauc._backends.protocol import Backend
from gpuauc._backends.types import POSITIVE, Height, PairCount, Rows, Standing, Tally
from gpuauc._metrics.averaging import weighted_mean
from gpuauc._metrics.metric import Area, Metric
from gpuauc._ranking.pair_counts import twice_u
from gpuauc._ranking.tally import rank, totals
from gpuauc._ranks.collectives import Ranks
from gpuauc._streams.binary_state import BinaryState
from gpuauc._streams.score_counts import tally_of_histogram, tally_of_weights

MIN_PROBES = 256


def area_over_ranks(ranks: Ranks, state: BinaryState, metric: Metric, *, weighted: bool) -> Area:
    """The metric of all ranks' rows. ``weighted`` says whether any rank has weights."""
    rows = None if weighted else _rows_of_own_range(ranks, state)
    if metric.counts_pairs and rows is not None:
        return _share_of_pairs(ranks, state.backend.count_pairs(rows))
    tally = _entries_of_own_range(ranks, state, weighted=weighted) if rows is None else rank(rows)
    own_totals = totals(tally) if len(tally.tp) else (0, 0)
    if metric.counts_pairs and not weighted:
        return _share_of_pairs(ranks, PairCount(twice_u(tally), *map(int, own_totals)))

    pos, neg = ranks.gather(np.array(own_totals, np.float64)).T.tolist()
    # Rank 0 has the highest scores.
    pos_above, neg_above = ([*itertools.accumulate(side, initial=0)] for side in (pos, neg))
    total_pos, total_neg = pos_above[-1], neg_above[-1]
    mean = 0.0  # over this range's positives
    if pos[ranks.rank] and (total_neg or not metric.needs_negatives):
        place = pos_above[ranks.rank], neg_above[ranks.rank], total_pos, total_neg
        sums = tally.backend.sum_heights(
            tally, _in_whole(metric.height), *place, *metric.parameters
        )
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


def _share_of_pairs(ranks: Ranks, ours: PairCount) -> Area:
    """Each range's own pairs, and its negatives against the positives of the ranges above it."""
    words = np.array([*divmod(ours.twice_u, 1 << 64), ours.pos, ours.neg], np.uint64)
    twice_u = pos = neg = 0
    for high, low, its_pos, its_neg in ranks.gather(words).tolist():
        twice_u += (high << 64 | low) + 2 * pos * its_neg
        pos, neg = pos + its_pos, neg + its_neg
    return Area(PairCount(twice_u, pos, neg).share, pos, neg)


def _rows_of_own_range(ranks: Ranks, state: BinaryState) -> Rows | None:
    """Send bare keys, which is fastest. None if any rank has a score that many rows share."""
    backend, xp, format = state.backend, state.backend.xp, state.format
    is_plain = state.counts is None and format.bits > 16
    keys = xp.empty(0, format.key_dtype)
    if is_plain and state.plain is not None:
        keys = backend.keys(state.plain, format)
    sides = [keys[: state.n_plain_neg], keys[state.n_plain_neg :]]
    for side in sides:
        side.sort()
    probes = [_Probes.of(ranks, backend, side) for side in sides]
    is_plain = is_plain and not any(side.have_ties for side in probes)
    borders, are_plain = _borders(ranks, probes, is_plain)
    if not are_plain.all():
        return None
    cuts = [_cuts(backend, side, borders) for side in sides]
    negatives, positives = ranks.exchange(backend, sides, cuts)
    scores = xp.concatenate([negatives, positives])
    roles = xp.zeros(len(scores), np.uint8)
    roles[len(negatives) :] = POSITIVE
    # As an unsigned score, the complement of a key has that key.
    return Rows(backend, FORMAT_OF_DTYPE[scores.dtype], xp.invert(scores, out=scores), roles)


def _entries_of_own_range(ranks: Ranks, state: BinaryState, *, weighted: bool) -> Tally:
    """Send entries, so that a score that most rows share is one entry from each rank."""
    backend, counts = state.backend, state.counted()
    keys, (neg, pos) = counts.keys, counts.weights()
    most = backend.xp.maximum(neg, pos).max().item() if len(keys) and not weighted else 0
    borders, mosts = _borders(ranks, [_Probes.of(ranks, backend, keys)], most)
    wire = np.float64 if weighted else np.min_scalar_type(mosts.max())
    arrays = [keys, neg.astype(wire, copy=False), pos.astype(wire, copy=False)]
    keys, neg, pos = ranks.exchange(backend, arrays, [_cuts(backend, keys, borders)] * 3)
    return tally_of_weights(backend, FORMAT_OF_DTYPE[keys.dtype], keys, neg, pos)


class _Probes(NamedTuple):
    """Evenly spaced samples of some sorted keys."""

    n_keys: int
    keys: Array
    have_ties: bool

    @classmethod
    def of(cls, ranks: Ranks, backend: Backend, keys: Array) -> _Probes:
        count = max(MIN_PROBES, ranks.size)
        if not len(keys):
            return cls(0, np.zeros(count, np.uint64), have_ties=False)
        # Staggered, or ranks with alike scores would all probe the same quantiles.
        places = (np.arange(count) * ranks.size + ranks.rank) * len(keys) // (count * ranks.size)
        probed = backend.to_host(keys[backend.asarray(places)]).astype(np.uint64)
        is_tie = (probed[1:] == probed[:-1]) & (places[1:] != places[:-1])
        return cls(len(keys), probed, is_tie.any())


def _borders(ranks: Ranks, ours: list[_Probes], note: int) -> tuple[Array, Array]:
    """Keys that cut all ranks' keys into equal parts, each off by a probe's share at most.

    Every rank's ``note`` comes along, to save a collective.
    """
    report = np.empty((len(ours), 2 + len(ours[0].keys)), np.uint64)
    for line, side in zip(report, ours, strict=True):
        line[0], line[1], line[2:] = note, side.n_keys, side.keys
    reports = ranks.gather(report).reshape(-1, report.shape[1])
    notes, sizes, probes = reports[:, 0], reports[:, 1], reports[:, 2:]
    order = probes.argsort(axis=None, kind="stable")
    keys_up_to = sizes.astype(np.float64).repeat(probes.shape[1])[order].cumsum()
    targets = keys_up_to[-1] * np.arange(1, ranks.size) / ranks.size
    places = np.minimum(keys_up_to.searchsorted(targets, "right"), len(order) - 1)
    return probes.reshape(-1)[order[places]], notes


def _cuts(backend: Backend, keys: Array, borders: Array) -> list[int]:
    if not len(keys):
        return [0] * (len(borders) + 2)
    inner = backend.xp.searchsorted(keys, backend.asarray(borders.astype(keys.dtype)))
    return [0, *inner.tolist(), len(keys)]


@functools.cache  # a GPU compiles a kernel for each function that it is given
def _in_whole(height: Height) -> Height:
    """``height`` for one range's positives, given the weight above the range and in all."""

    def shifted(
        at: Standing, tp: float, fp: float, pos: float, neg: float, *others: float
    ) -> Array:
        standing = Standing(at.tp_above + tp, at.tp + tp, at.fp_above + fp, at.fp + fp, pos, neg)
        return height(standing, *others)

    return shifted
