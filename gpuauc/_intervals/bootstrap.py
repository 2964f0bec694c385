"""Resample ranked rows by redrawing their counts. Each resample is a segment of one tally."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gpuauc._backends.keys import Array
from gpuauc._backends.protocol import Backend
from gpuauc._backends.types import (
    Tally,
)
from gpuauc._intervals.sample import Sample
from gpuauc._metrics.metric import Metric

_BATCHES_PER_REPORT = 32  # enough to keep every thread busy between two reports of progress


class Resampler(NamedTuple):
    backend: Backend
    cells: int  # the scratch that one resample needs, in tally entries
    draw: Callable[[int, np.random.Generator], Array]  # so many resamples' statistics, in NumPy


def replicate(
    resampler: Resampler, n_resamples: int, seed: int, report: Callable[[int], object]
) -> Array:
    """The statistic of each resample, in NumPy; NaN where a resample lacks a class.

    Each batch has its own random stream, so the number of threads changes nothing.
    """
    backend = resampler.backend
    size = max(1, backend.strip_cells // 4 // resampler.cells)
    replicates = np.empty(n_resamples)

    def run(start: int) -> int:
        count = min(size, n_resamples - start)
        rng = np.random.Generator(np.random.SFC64([seed, start]))
        replicates[start : start + count] = resampler.draw(count, rng)
        return count

    starts = range(0, n_resamples, size)
    for first in range(0, len(starts), _BATCHES_PER_REPORT):
        report(sum(backend.map(run, starts[first : first + _BATCHES_PER_REPORT])))
    return replicates


def resampler_of_counts(tally: Tally, metric: Metric) -> Resampler:
    """For independent, unweighted rows: redraw each class's running counts."""
    backend = tally.backend
    tp, fp = _condensed(backend, tally.tp, tally.fp, metric)
    resample_tp, resample_fp = backend.resampler(tp), backend.resampler(fp)

    def draw(count: int, rng: np.random.Generator) -> Array:
        return _score(metric, tally, resample_tp(count, rng), resample_fp(count, rng))

    return Resampler(backend, len(tp), draw)


def resampler_of_sample(sample: Sample, metric: Metric) -> Resampler:
    """Resample the clusters, or else each class's rows. Two models see the same draw."""
    backend, xp = sample.backend, sample.backend.xp
    members = [xp.flatnonzero(sample.is_positive), xp.flatnonzero(~sample.is_positive)]
    strata = [len(rows) for rows in members] if sample.clusters is None else [sample.n_clusters]
    resamplers = [backend.resampler(xp.arange(units + 1)) for units in strata]
    models = [_rank_classes(sample, entries, members, metric) for entries in sample.entries]

    def draw(count: int, rng: np.random.Generator) -> Array:
        copies = [xp.diff(resample(count, rng), axis=1) for resample in resamplers]
        values = [
            _score(metric, sample.tallies[0], pos.sums(copies[0]), neg.sums(copies[-1]))
            for pos, neg in models
        ]
        return values[0] - values[1] if len(values) > 1 else values[0]

    return Resampler(backend, 2 * len(sample.is_positive), draw)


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
    sample: Sample, entry_of_row: Array, members: list[Array], metric: Metric
) -> list[_RankedClass]:
    backend, xp = sample.backend, sample.backend.xp
    entries = [entry_of_row[rows] for rows in members]
    length = int(entry_of_row.max()) + 1
    counts = [xp.bincount(entry, minlength=length).cumsum() for entry in entries]
    classes = []
    for rows, entry, bounds in zip(
        members, entries, _condensed(backend, counts[0], counts[1], metric), strict=True
    ):
        order = entry.argsort(kind="stable")
        order = xp.concatenate([order[:1], order])
        units = order if sample.clusters is None else sample.clusters[rows[order]]
        weights, weight_unit = None, 1.0
        if sample.weights is not None:
            weights, weight_unit = _fixed_point(sample, sample.weights[rows[order]], units)
        classes.append(_RankedClass(units, weights, weight_unit, bounds))
    return classes


def _fixed_point(sample: Sample, weights: Array, units: Array) -> tuple[Array, float]:
    """Integer weights, and their unit, that fit in int64 even if every draw hits the largest."""
    assert sample.weights is not None
    xp, heaviest = sample.backend.xp, float(weights.max())
    most_rows = len(units)
    if sample.clusters is not None:
        most_rows = sample.n_clusters * int(xp.bincount(units).max())
    scale = 2**62 // most_rows
    integers = xp.maximum(xp.rint(weights / heaviest * scale), 1).astype(np.int64)
    return integers, max(heaviest / float(sample.weights.max()), 1e-250) / scale


def _condensed(backend: Backend, tp: Array, fp: Array, metric: Metric) -> tuple[Array, Array]:
    """Merge the neighbouring entries that no resample's metric could tell apart."""
    xp = backend.xp
    has_pos, has_neg = (xp.concatenate([sums[:1] > 0, sums[1:] > sums[:-1]]) for sums in (tp, fp))
    is_kept = metric.distinct_entries(has_pos, has_neg)
    is_kept[-1:] = True
    kept = xp.flatnonzero(is_kept)
    return tp[kept], fp[kept]


def _score(metric: Metric, like: Tally, tp: Array, fp: Array) -> Array:
    """The metric of each row of running sums."""
    backend, (count, width) = like.backend, tp.shape
    starts, segments = backend.xp.arange(0, (count + 1) * width, width), backend.xp.arange(count)
    resamples = Tally(backend, like.format, tp.reshape(-1), fp.reshape(-1), starts, segments)
    return metric.of_segments(resamples, on_host=True).values
