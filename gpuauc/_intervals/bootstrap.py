"""Resample ranked rows by redrawing their counts. Each resample is a segment of one tally."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from gpuauc._backends.keys import Array
from gpuauc._backends.protocol import Backend
from gpuauc._backends.types import NEGATIVE, POSITIVE, Tally
from gpuauc._intervals.sample import ClusteredSample, Sample
from gpuauc._metrics.metric import Metric
from gpuauc._progress import progress_bar
from gpuauc._ranking.tally import totals

_BATCHES_PER_REPORT = 32  # enough to keep every thread busy between two reports of progress


class Resampler(NamedTuple):
    backend: Backend
    cells: int  # the scratch that one resample needs, in tally entries
    n_models: int
    draw: Callable[[int, np.random.Generator], Array]  # the metric as NumPy's [resample, model]


def replicate(resampler: Resampler, n_resamples: int, rng: Any, *, progress: bool) -> Array:
    """The metric of each resample and model, in NumPy, without the resamples that lack a class.

    Each batch has its own random stream, so the number of threads changes nothing.
    """
    backend, seed = resampler.backend, int(np.random.default_rng(rng).integers(2**63))
    size = max(1, backend.strip_cells // 4 // resampler.cells)
    replicates = np.empty((n_resamples, resampler.n_models))

    def run(start: int) -> int:
        count = min(size, n_resamples - start)
        stream = np.random.Generator(np.random.SFC64([seed, start]))
        replicates[start : start + count] = resampler.draw(count, stream)
        return count

    starts = range(0, n_resamples, size)
    with progress_bar("Bootstrap", n_resamples, "resamples", is_shown=progress) as report:
        for first in range(0, len(starts), _BATCHES_PER_REPORT):
            report(sum(backend.map(run, starts[first : first + _BATCHES_PER_REPORT])))
    return replicates[~np.isnan(replicates[:, 0])]


def resampler_of_counts(tally: Tally, metric: Metric) -> Resampler:
    """For independent, unweighted rows: redraw each class's running counts."""
    backend = tally.backend
    tp, fp = condensed(backend, tally.tp, tally.fp, metric)
    resample_tp, resample_fp = backend.resampler(tp), backend.resampler(fp)

    def draw(count: int, rng: np.random.Generator) -> Array:
        return _score(metric, tally, resample_tp(count, rng), resample_fp(count, rng))

    return Resampler(backend, len(tp), 1, draw)


def resampler_of_sample(sample: Sample, tallies: Sequence[Tally], metric: Metric) -> Resampler:
    """Resample the clusters, or else each class's rows. Every model sees the same draw."""
    backend, xp = sample.backend, sample.backend.xp
    members = [xp.flatnonzero(sample.rows.roles == role) for role in (POSITIVE, NEGATIVE)]
    strata, clusters = [len(rows) for rows in members], None
    if isinstance(sample, ClusteredSample):
        strata, clusters = [sample.n_clusters], sample.renumbered()
    resamplers = [backend.resampler(xp.arange(units + 1)) for units in strata]
    models = [_rank_classes(sample, clusters, tally, members, metric) for tally in tallies]

    def draw(count: int, rng: np.random.Generator) -> Array:
        copies = [xp.diff(resample(count, rng), axis=1) for resample in resamplers]
        sums = ((pos.sums(copies[0]), neg.sums(copies[-1])) for pos, neg in models)
        return np.hstack([_score(metric, tallies[0], tp, fp) for tp, fp in sums])

    return Resampler(backend, 2 * sum(map(len, members)), len(models), draw)


class _RankedClass(NamedTuple):
    """One class's rows in one model's order, after a spare row that counts for nothing."""

    units: Array  # what each row is drawn with: itself or its cluster
    weights: Array | None  # in fixed point: integer sums are the same in every run on a GPU
    weight_unit: float
    bounds: Array  # the rows at or above each entry

    def sums(self, copies: Array) -> Array:
        """The running weight at each entry, from the copies of each unit in each resample."""
        weights = copies.take(self.units, axis=1)
        if self.weights is not None:
            weights *= self.weights
        running = weights.reshape(-1).cumsum().reshape(weights.shape)  # may wrap around
        sums = running.take(self.bounds, axis=1)
        sums -= running[:, :1]
        return sums if self.weights is None else sums * self.weight_unit


def _rank_classes(
    sample: Sample, clusters: Array | None, tally: Tally, members: list[Array], metric: Metric
) -> list[_RankedClass]:
    backend, xp = sample.backend, sample.backend.xp
    assert tally.entry_of_row is not None
    entries = [tally.entry_of_row[rows] for rows in members]
    tp, fp = (xp.bincount(entry, minlength=len(tally.tp)).cumsum() for entry in entries)
    all_bounds, classes = condensed(backend, tp, fp, metric), []
    for rows, entry, bounds, total in zip(members, entries, all_bounds, totals(tally), strict=True):
        order = entry.argsort(kind="stable")
        order = xp.concatenate([order[:1], order])
        units = order if clusters is None else clusters[rows[order]]
        weights, weight_unit = None, 1.0
        if sample.rows.weights is not None:
            # The integers must fit in int64 even if every draw hits the largest unit.
            shares, most_rows = sample.shares()[rows[order]], len(units)
            if clusters is not None:
                most_rows = (int(clusters.max()) + 1) * int(xp.bincount(units).max())
            scale = 2**62 // most_rows / float(shares.max())
            weights = xp.maximum(xp.rint(shares * scale), 1).astype(np.int64)
            weight_unit = max(total / max(totals(tally)), 1e-250) / scale
        classes.append(_RankedClass(units, weights, weight_unit, bounds))
    return classes


def condensed(backend: Backend, tp: Array, fp: Array, metric: Metric) -> tuple[Array, Array]:
    """Merge the neighbouring entries that no resample's metric could tell apart."""
    xp = backend.xp
    has_pos, has_neg = (xp.concatenate([sums[:1] > 0, sums[1:] > sums[:-1]]) for sums in (tp, fp))
    is_kept = metric.distinct_entries(has_pos, has_neg)
    is_kept[-1:] = True
    kept = xp.flatnonzero(is_kept)
    return tp[kept], fp[kept]


def _score(metric: Metric, like: Tally, tp: Array, fp: Array) -> Array:
    """The metric of each row of running sums, as a column."""
    backend, (count, width) = like.backend, tp.shape
    starts, segments = backend.xp.arange(0, (count + 1) * width, width), backend.xp.arange(count)
    resamples = Tally(backend, like.format, tp.reshape(-1), fp.reshape(-1), starts, segments)
    return metric.of_segments(resamples, on_host=True).values[:, np.newaxis]
