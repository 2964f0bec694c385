"""Scores that are counted, not stored row by row: added together, and coarsened to fit."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import DTypeLike

from gpuauc._backends.keys import Array, ScoreFormat
from gpuauc._backends.layout import KEYS_OF_16_BITS
from gpuauc._backends.protocol import Backend
from gpuauc._backends.types import (
    Rows,
    Tally,
)
from gpuauc._inputs.errors import TOO_HEAVY
from gpuauc._metrics.metric import Area
from gpuauc._ranking.tally import rank

_ROUNDING = 1e-12  # the most that a float64 area is off


@dataclass(frozen=True, slots=True)
class ScoreCounts:
    """A tally whose arrays never change.

    With a ``shift``, keys that are equal in ``key >> shift`` share one entry. It has the lowest of
    their scores, so its ``tp`` and ``fp`` are still exact for that threshold. Buckets of any two
    shifts nest, so the order of merging adds no error.
    """

    keys: Array
    tp: Array
    fp: Array
    mixed: Array  # the keys of the entries that hold several scores
    shift: int
    n_neg: int  # rows, whatever their weights
    n_pos: int

    @classmethod
    def of(cls, tally: Tally, n_neg: int, n_pos: int) -> ScoreCounts:
        assert tally.keys is not None
        none = tally.backend.xp.empty(0, tally.keys.dtype)
        return cls(tally.keys, tally.tp, tally.fp, none, 0, n_neg, n_pos)

    @property
    def nbytes(self) -> int:
        return int(self.keys.nbytes + self.tp.nbytes + self.fp.nbytes + self.mixed.nbytes)

    @property
    def is_weighted(self) -> bool:
        return bool(self.tp.dtype.kind == "f")

    def mapped(self, function: Callable[[Array], Array]) -> ScoreCounts:
        arrays = map(function, (self.keys, self.tp, self.fp, self.mixed))
        return ScoreCounts(*arrays, self.shift, self.n_neg, self.n_pos)  # type: ignore[call-arg]

    def tally(self, backend: Backend, format: ScoreFormat) -> Tally:
        return Tally.unsegmented(backend, format, self.tp, self.fp, self.keys)

    def weights(self) -> tuple[Array, Array]:
        """The negative and the positive weight of each entry."""
        neg, pos = self.fp.copy(), self.tp.copy()
        neg[1:] -= self.fp[:-1]
        pos[1:] -= self.tp[:-1]
        return neg, pos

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
    """Running sums add up key by key, so no weight is ever recovered as a difference."""
    xp = backend.xp
    keys = xp.concatenate([first.keys, second.keys])
    keys.sort()
    keys = keys[_last_of_each_run(backend, keys)]
    dtype = np.result_type(first.tp.dtype, second.tp.dtype)
    tp, fp = xp.zeros(len(keys), dtype), xp.zeros(len(keys), dtype)
    for counts in first, second:
        reached = xp.searchsorted(counts.keys, keys, "right")
        for total, sums in (tp, counts.tp), (fp, counts.fp):
            with np.errstate(over="ignore"):
                total += xp.concatenate([xp.zeros(1, sums.dtype), sums]).take(reached)
    if dtype.kind == "f" and len(keys) and 2 * (tp[-1].item() + fp[-1].item()) == np.inf:
        raise ValueError(TOO_HEAVY)
    mixed = xp.concatenate([first.mixed, second.mixed])
    rows = first.n_neg + second.n_neg, first.n_pos + second.n_pos
    return coarsened(
        backend, ScoreCounts(keys, tp, fp, mixed, 0, *rows), max(first.shift, second.shift)
    )


def coarsened(backend: Backend, counts: ScoreCounts, shift: int) -> ScoreCounts:
    if shift <= counts.shift:
        return counts
    last = _last_of_each_run(backend, counts.keys >> counts.keys.dtype.type(shift))
    keys = counts.keys[last]
    is_mixed = last > 0
    is_mixed[1:] = last[1:] - last[:-1] > 1
    is_mixed[backend.xp.searchsorted(keys, counts.mixed)] = True
    tp, fp = counts.tp[last], counts.fp[last]
    return replace(counts, keys=keys, tp=tp, fp=fp, mixed=keys[is_mixed], shift=shift)


def fitted(backend: Backend, counts: ScoreCounts, max_bytes: int) -> ScoreCounts:
    """Coarsened by the smallest shift that fits."""
    entries = max_bytes // (2 * counts.keys.itemsize + 2 * counts.tp.itemsize)
    if len(counts.keys) <= entries:
        return counts
    steps = counts.keys[1:] ^ counts.keys[:-1]  # neighbours stay apart while ``step >> shift``
    steps.sort()
    return coarsened(backend, counts, steps[-entries].item().bit_length())


def roc_auc_error_bound(backend: Backend, counts: ScoreCounts) -> Area:
    """How far ROC AUC may be off: a pair within a mixed entry counts 1/2, not 0 or 1."""
    pos, neg = (sums[-1].item() if len(sums) else 0 for sums in (counts.tp, counts.fp))
    if not (pos and neg):
        return Area(math.nan, pos, neg)
    at = backend.xp.searchsorted(counts.keys, counts.mixed)
    neg_weights, pos_weights = counts.weights()
    share_of_pairs = ((neg_weights[at] / neg) * (pos_weights[at] / pos)).sum().item()
    return Area(share_of_pairs / 2 + _ROUNDING, pos, neg)


def _last_of_each_run(backend: Backend, values: Array) -> Array:
    is_last = backend.xp.ones(len(values), bool)
    is_last[:-1] = values[1:] != values[:-1]
    return backend.xp.flatnonzero(is_last)
