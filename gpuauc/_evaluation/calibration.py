"""How good scores in [0, 1] are as probabilities, from an unsegmented tally with keys."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from gpuauc._backends.keys import Array
from gpuauc._backends.types import Tally
from gpuauc._evaluation.entries import Entries
from gpuauc._ranking.entry_weights import weights_at
from gpuauc._ranking.tally import totals
from gpuauc._ranking.thresholds import scaled


class Bins(NamedTuple):
    """The score bins that hold rows, from the lowest up, as NumPy arrays."""

    observed: Array  # the share of positives
    predicted: Array  # the mean score
    share: Array  # of all weight


def brier_score(entries: Entries) -> float:
    total, unit = _total_and_unit(entries.tally)

    def squared_errors(tally: Tally, span: slice) -> float:
        scores, pos, neg = _entries(tally, span, unit)
        return float((pos * (1 - scores) ** 2 + neg * scores**2).sum())

    return math.fsum(entries.map(squared_errors)) / total


def bins(entries: Entries, n_bins: int) -> Bins:
    """Bins of equal width. As in scikit-learn, a score on an edge goes to the bin below."""
    backend, xp = entries.tally.backend, entries.tally.backend.xp
    edges = np.linspace(0, 1, n_bins + 1)
    edges[0] = -1
    negated_edges = backend.asarray(-edges[::-1])
    _, unit = _total_and_unit(entries.tally)

    def sums_by_bin(tally: Tally, span: slice) -> Array:
        scores, pos, neg = _entries(tally, span, unit)
        starts = xp.searchsorted(-scores, negated_edges).astype(np.int64, copy=False)
        weights = pos + neg
        sums = [backend.segment_sums(part, starts) for part in (pos, weights, weights * scores)]
        return backend.to_host(xp.stack(sums))

    sums = np.sum(entries.map(sums_by_bin), axis=0)
    pos, weight, score_sum = sums[:, sums[1] > 0][:, ::-1]
    return Bins(pos / weight, score_sum / weight, weight / weight.sum())


def _total_and_unit(tally: Tally) -> tuple[float, float]:
    """All weight, in a unit that keeps tiny weights' products from underflowing: a power of two."""
    total, exponent = math.frexp(sum(totals(tally)))
    return total, math.ldexp(1, exponent)


def _entries(tally: Tally, span: slice, unit: float) -> tuple[Array, Array, Array]:
    """The float64 scores in ``span``, and the positive and negative weight at each in ``unit``."""
    assert tally.keys is not None
    scores = tally.backend.widen(tally.format.decode(tally.keys[span]), tally.format)
    neg, pos = weights_at(tally, span)
    return scaled(tally, scores), pos / unit, neg / unit
