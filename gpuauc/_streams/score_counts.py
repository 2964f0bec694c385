"""Scores that are counted, not stored row by row: added together, and merged to fit."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import DTypeLike

from gpuauc._backends.keys import Array, ScoreFormat
from gpuauc._backends.layout import KEYS_OF_16_BITS
from gpuauc._backends.protocol import Backend
from gpuauc._backends.types import Rows, Tally
from gpuauc._metrics.metric import Area
from gpuauc._ranking.entry_weights import share_of_tied_pairs, steps, tally_of_entries, weights_at
from gpuauc._ranking.tally import check_total_weight, rank
from gpuauc._streams import buckets

_ROUNDING = 1e-12  # the most that a float64 area is off


@dataclass(frozen=True, slots=True)
class ScoreCounts:
    """Ascending keys, and the weight of each class at each. The arrays never change.

    Once scores have merged, an entry stands for one of `buckets`. Its key is that of its lowest
    score, so a threshold there still selects all of its rows, and no later one's.
    """

    keys: Array
    neg: Array  # int64 counts, or float64 weights
    pos: Array
    n_neg: int  # rows, whatever their weights
    n_pos: int
    masks: Array | None = None  # 0 for a single score; None until any have merged

    @classmethod
    def of(cls, tally: Tally, n_neg: int, n_pos: int) -> ScoreCounts:
        """From a tally with keys, and with its entries' weights if it has any."""
        neg, pos = map(tally.backend.xp.ascontiguousarray, weights_at(tally))
        return cls(tally.keys, neg, pos, n_neg, n_pos)

    @classmethod
    def of_histogram(cls, backend: Backend, table: Array, n_neg: int, n_pos: int) -> ScoreCounts:
        neg, pos = table
        present = backend.xp.flatnonzero((neg != 0) | (pos != 0))
        return _checked(cls(present.astype(np.uint16), neg[present], pos[present], n_neg, n_pos))

    @property
    def nbytes(self) -> int:
        arrays = self.keys, self.neg, self.pos, self.masks
        return sum(array.nbytes for array in arrays if array is not None)

    @property
    def is_weighted(self) -> bool:
        return bool(self.pos.dtype.kind == "f")

    def mapped(self, function: Callable[[Array], Array]) -> ScoreCounts:
        keys, neg, pos = map(function, (self.keys, self.neg, self.pos))
        masks = None if self.masks is None else function(self.masks)
        return replace(self, keys=keys, neg=neg, pos=pos, masks=masks)

    def tally(self, backend: Backend, format: ScoreFormat) -> Tally:
        return tally_of_entries(backend, format, self.keys, self.neg, self.pos)

    def weights(self) -> tuple[Array, Array]:
        """The negative and the positive weight of each entry."""
        return self.neg, self.pos

    def is_merged(self) -> Array | None:
        """Which entries hold several scores, if any do."""
        return None if self.masks is None else self.masks > 0

    def histogram(self, backend: Backend, dtype: DTypeLike) -> Array:
        """The weight of each class at each 16-bit key."""
        table, present = backend.xp.zeros((2, KEYS_OF_16_BITS), dtype), self.keys.astype(np.int64)
        for bins, weights in zip(table, self.weights(), strict=True):
            bins[present] = weights.astype(dtype, copy=False)
        return table


def tally_of_histogram(backend: Backend, format: ScoreFormat, table: Array) -> Tally:
    keys = backend.xp.arange(KEYS_OF_16_BITS, dtype=np.uint16)
    return tally_of_weights(backend, format, keys, table[0], table[1])


def tally_of_weights(
    backend: Backend, format: ScoreFormat, keys: Array, neg: Array, pos: Array
) -> Tally:
    """Rank keys, in any order, that each come with a weight or an int count for either class."""
    xp = backend.xp
    weights = xp.concatenate([neg, pos])
    present = xp.flatnonzero(weights != 0)
    scores = format.decode(keys[present % max(1, len(keys))])
    roles = (present >= len(keys)).view(np.uint8)
    rows = Rows(backend, format, scores, roles, weights[present].astype(np.float64, copy=False))
    tally = rank(rows, keys=True)
    if weights.dtype.kind != "f":  # float64 adds whole numbers exactly up to 2**53
        tally.tp, tally.fp = tally.tp.astype(np.int64), tally.fp.astype(np.int64)
    return tally


def added(backend: Backend, first: ScoreCounts, second: ScoreCounts) -> ScoreCounts:
    """Two that are not empty, as one. What lies inside a bucket of the other joins that bucket."""
    xp, parts = backend.xp, (first, second)
    keys = starts = ends = xp.concatenate([first.keys, second.keys])
    if is_merged := first.masks is not None or second.masks is not None:
        masks = xp.concatenate([_masks_of(backend, part) for part in parts])
        starts, ends = keys & ~masks, keys | masks
    order = xp.argsort(starts, kind="stable")  # which on a CPU only merges the two sorted runs
    starts = starts[order]
    keys, ends = (xp.sort(keys), xp.sort(ends)) if is_merged else (starts, starts)
    # There is a gap wherever as many buckets have ended as have started.
    bounds = _run_bounds(backend, ends[:-1] < starts[1:])
    last = bounds[1:] - 1
    neg, pos = (
        _run_sums(backend, xp.concatenate(sides)[order], bounds)
        for sides in zip(first.weights(), second.weights(), strict=True)
    )
    masks = starts[bounds[:-1]] ^ ends[last] if is_merged else None
    rows = first.n_neg + second.n_neg, first.n_pos + second.n_pos
    return _checked(ScoreCounts(keys[last], neg, pos, *rows, masks))


def fitted(
    backend: Backend, format: ScoreFormat, counts: ScoreCounts, max_bytes: int
) -> ScoreCounts:
    """Merged to well within ``max_bytes`` if they exceed it, so that the next rows seldom do."""
    if counts.nbytes <= max_bytes:
        return counts
    size = max_bytes * 3 // 4 // (2 * counts.keys.itemsize + 2 * counts.pos.itemsize)
    bounds = _run_bounds(backend, buckets.gaps_to_keep(counts.tally(backend, format), size))
    last = bounds[1:] - 1
    keys = counts.keys[last]
    masks = buckets.mask_around(counts.keys[bounds[:-1]], keys) | _masks_of(backend, counts)[last]
    neg, pos = (_run_sums(backend, side, bounds) for side in counts.weights())
    return replace(counts, keys=keys, neg=neg, pos=pos, masks=masks)


def roc_auc_error_bound(counts: ScoreCounts) -> Area:
    """How far ROC AUC may be off: a pair within a merged entry counts 1/2, not 0 or 1."""
    neg, pos = (side.sum().item() for side in counts.weights())
    if not (pos and neg):
        return Area(math.nan, pos, neg)
    is_merged = counts.is_merged()
    share = 0 if is_merged is None else share_of_tied_pairs(*counts.weights(), is_merged)
    return Area(share / 2 + _ROUNDING, pos, neg)


def _masks_of(backend: Backend, counts: ScoreCounts) -> Array:
    return backend.xp.zeros_like(counts.keys) if counts.masks is None else counts.masks


def _checked(counts: ScoreCounts) -> ScoreCounts:
    if counts.is_weighted:
        with np.errstate(over="ignore"):
            check_total_weight((counts.neg.sum() + counts.pos.sum()).item())
    return counts


def _run_bounds(backend: Backend, is_gap: Array) -> Array:
    """Where each run of items starts, and the last ends, given which neighbours are apart."""
    edge = backend.xp.ones(1, bool)
    return backend.xp.flatnonzero(backend.xp.concatenate([edge, is_gap, edge]))


def _run_sums(backend: Backend, values: Array, bounds: Array) -> Array:
    if values.dtype.kind != "f":  # faster, and for counts exact
        return steps(values.cumsum()[bounds[1:] - 1])
    with np.errstate(over="ignore"):
        return backend.segment_sums(values, bounds)
