"""Where positives are rare, the negatives stay as sorted keys: 4 bytes for a float32, not 20."""

from __future__ import annotations

import functools
from collections.abc import Iterator

import numpy as np

from gpuauc._backends import tuning
from gpuauc._backends.keys import Array, ScoreFormat
from gpuauc._backends.layout import spans
from gpuauc._backends.types import POSITIVE, Rows, Tally
from gpuauc._evaluation import threshold_rules
from gpuauc._evaluation.entries import Entries, Trace
from gpuauc._evaluation.windows import Windows
from gpuauc._inputs.options import read_flag
from gpuauc._metrics import curve_points
from gpuauc._ranking.rare_positives import (
    check_no_nan,
    positive_rows,
    run_ends,
    slices,
    sums_at_depths,
    union,
    with_negatives,
    write_negative_keys,
)
from gpuauc._ranking.tally import rank, totals
from gpuauc._ranking.thresholds import last_keys

_RARE = 32  # rows for each positive, at least
_PARTS = 64  # in which calibration reads the negatives, so that its scratch stays small
_HEAVY_TIES = 16  # negatives for each entry, from which the whole tally is the smaller form


def are_rare(format: ScoreFormat, n_pos: int, n_rows: int) -> bool:
    """16-bit scores have so few entries that their tally is always small."""
    return format.bits > 16 and n_rows >= tuning.RARE_POSITIVE_ROWS and 0 < n_pos * _RARE <= n_rows


def entries_of_rare_positives(rows: Rows) -> Entries | None:
    """For unsegmented rows; None unless the method suits them."""
    backend, n_rows = rows.backend, len(rows.roles)
    if rows.weights is not None or not are_rare(rows.format, 1, n_rows):
        return None
    n_pos = 0
    for span in slices(n_rows, backend):
        n_pos += int(backend.xp.count_nonzero(rows.roles[span] == POSITIVE))
        if n_pos * _RARE > n_rows:
            return None
    if not n_pos:
        return None
    scores, roles = rows.scores[positive_rows(rows)], backend.xp.full(n_pos, POSITIVE, np.uint8)
    positives = rank(Rows(backend, rows.format, scores, roles, scale=rows.scale), keys=True)
    return entries_with_negatives(positives, rows.scores, rows.roles)


def entries_with_negatives(ranked: Tally, scores: Array, roles: Array | None) -> Entries:
    """The rows of a tally of counts, and the negatives among other rows, or all of those."""
    backend, format = ranked.backend, ranked.format
    keys = backend.xp.empty(len(scores), format.key_dtype)
    n_neg = len(keys) - write_negative_keys(backend, format, scores, roles, keys)
    if not n_neg:
        return Entries(ranked)
    backend.sort(keys)
    keys = keys[:n_neg].copy() if 2 * n_neg < len(keys) else keys[:n_neg]
    check_no_nan(format, keys[0].item(), keys[-1].item())
    entries = SortedNegatives(ranked, keys)
    return Entries(entries.whole()) if entries.count() * _HEAVY_TIES <= n_neg else entries


class SortedNegatives(Entries):
    """The rows of ``ranked``, which has every positive, and negatives with these sorted keys."""

    def __init__(self, ranked: Tally, negatives: Array) -> None:
        assert ranked.keys is not None
        self._ranked, self._ranked_keys, self._negatives = ranked, ranked.keys, negatives
        self._backend, self._xp = ranked.backend, ranked.backend.xp
        above = self._negatives_before(ranked.keys, "left")
        super().__init__(self._tally_at(ranked.keys, above, negatives[:1], negatives[-1:]))

    def count(self) -> int:
        return self._windows.n_entries

    def whole(self) -> Tally:
        return self._windows.tally()

    def curve(self, trace: Trace, drop_intermediate: bool) -> curve_points.Curve:
        if not read_flag("drop_intermediate", drop_intermediate):
            return trace(self.whole(), False)
        if trace is curve_points.roc:  # it also keeps the points where the size of ties changes
            return trace(self._windows.tally(curve_points.is_corner), False)
        return trace(self.tally, True)

    def around_threshold(self, threshold: float) -> Tally:
        known, keys = self.keys, last_keys(self.tally, threshold)
        wanted = self._backend.asarray(np.array([max(key, 0) for key in keys], known.dtype))
        in_outline = known[self._xp.maximum(self._xp.searchsorted(known, wanted, "right") - 1, 0)]
        negatives = self._negatives_before(wanted, "right")
        return self._tally_at(known[:1], known[-1:], in_outline, negatives)

    def around_equal_error(self) -> Tally:
        rate, depth = threshold_rules.equal_error(self.tally)
        nearest = self.keys[max(depth - 2, 0) : depth + 1]
        close = self._negatives_around(np.array([rate * totals(self.tally)[1]]))
        return self._tally_at(nearest, close, self.keys[-1:])

    def refined(self, fps: Array, numbers: Array) -> tuple[Tally, Array]:
        if not len(numbers):
            return self.tally, numbers
        numbered = self._windows.keys_at(numbers)
        tally = self._tally_at(self.keys, self._negatives_around(fps), numbered)
        return tally, self._backend.to_host(self._xp.searchsorted(tally.keys, numbered))

    def stored(self) -> tuple[Tally, dict[str, Array]]:
        return self._ranked, {"negatives": self._negatives}

    @functools.cached_property
    def _windows(self) -> Windows:
        return Windows(self._ranked, self._negatives)

    def _parts(self) -> Iterator[Tally]:
        yield self._ranked
        size = max(len(self._negatives) // _PARTS, self._backend.tall_rows)
        for span in spans(len(self._negatives), size):
            keys = self._negatives[span]
            last = run_ends(self._backend, keys).astype(np.int64, copy=False)
            yield self._ranked.with_entries(self._xp.zeros_like(last), last + 1, keys[last])

    def _negatives_around(self, fps: Array) -> Array:
        """With the outline's keys, these make the entries on both sides of each count."""
        xp, counts = self._xp, self._backend.asarray(fps.astype(np.int64))
        # A count may have been rounded, so its neighbours are taken too.
        counts = (counts[:, np.newaxis] + xp.arange(-1, 3)).reshape(-1)
        reaching = self.keys[xp.searchsorted(self.tally.fp[:-1], counts)]
        in_ranked = sums_at_depths(self._ranked.fp, xp.searchsorted(self._ranked_keys, reaching))
        close = self._negatives[(counts - in_ranked - 1).clip(0, len(self._negatives) - 1)]
        return xp.concatenate([close, self._negatives_before(close, "left")])

    def _negatives_before(self, keys: Array, side: str) -> Array:
        """For each key, the last negative above it ("left") or not below it, or else the first."""
        places = self._xp.searchsorted(self._negatives, keys, side)
        return self._negatives[self._xp.maximum(places - 1, 0)]

    def _tally_at(self, *parts: Array) -> Tally:
        keys = union(self._backend, *parts)
        fp = self._xp.searchsorted(self._negatives, keys, "right").astype(np.int64, copy=False)
        return with_negatives(self._ranked, keys, fp)
