"""Where positives are rare, the negatives stay as sorted keys: 4 bytes for a float32, not 20."""

from __future__ import annotations

import functools
from collections.abc import Iterator

import numpy as np

from gpuauc._backends import tuning
from gpuauc._backends.keys import Array, ScoreFormat
from gpuauc._backends.types import POSITIVE, Neighbours, Rows, Tally
from gpuauc._evaluation import threshold_rules
from gpuauc._evaluation.entries import Choice, Entries, Trace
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
from gpuauc._ranking.tally import entries_at, rank, totals
from gpuauc._ranking.thresholds import last_keys

_RARE = 32  # rows for each positive, at least
_WINDOWS = 64  # a question that reads every entry makes this many tallies, one after the other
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
        self._window = max(len(negatives) // _WINDOWS, tuning.RARE_POSITIVE_ROWS // 4)
        above = self._negatives_before(ranked.keys, "left")
        super().__init__(self._tally_at(ranked.keys, above, negatives[:1], negatives[-1:]))

    def count(self) -> int:
        return self._count

    def chosen(self, choose: Choice) -> Tally:
        xp, kept, offset = self._xp, [], 0
        # The last two entries of a run, and whether they are chosen so far, begin the next one.
        ending, is_chosen = entries_at(self.tally, slice(0)), xp.zeros(0, bool)
        for window in self._windows():
            run = self._joined([ending, window])
            is_chosen = xp.concatenate([is_chosen[-2:], xp.zeros(len(window.tp), bool)])
            is_chosen[choose(run, offset)] = True
            kept.append(entries_at(run, xp.flatnonzero(is_chosen[:-2])))
            ending = entries_at(run, slice(-2, None))
            offset += len(run.tp) - len(ending.tp)
        return self._joined([*kept, entries_at(ending, xp.flatnonzero(is_chosen[-2:]))])

    def whole(self) -> Tally:
        return self._joined([*self._windows()])

    def curve(self, trace: Trace, drop_intermediate: bool) -> curve_points.Curve:
        if not read_flag("drop_intermediate", drop_intermediate):
            return trace(self.whole(), False)
        if trace is curve_points.roc:  # it also keeps the points where the size of ties changes
            return trace(self.chosen(self._roc_points), False)
        return trace(self.tally, True)

    def around_threshold(self, threshold: float) -> Tally:
        known, keys = self.keys, last_keys(self.tally, threshold)
        wanted = self._backend.asarray(np.array([max(key, 0) for key in keys], known.dtype))
        in_outline = known[self._xp.maximum(self._xp.searchsorted(known, wanted, "right") - 1, 0)]
        negatives = self._negatives_before(wanted, "right")
        return self._tally_at(known[:1], known[-1:], in_outline, negatives)

    def around_equal_error(self) -> Tally:
        """The crossing may lie in a run of negatives that is one entry of the outline."""
        xp, negatives = self._xp, self._negatives
        rate, depth = threshold_rules.equal_error(self.tally)
        # The entry nearest to the crossing, and one on each side, in the outline.
        nearest = self.keys[max(depth - 2, 0) : depth + 1]
        ranked_fp = sums_at_depths(self._ranked.fp, xp.searchsorted(self._ranked_keys, nearest))
        # The same among the negatives: a few places, in case of rounding, and the ties before them.
        places = int(rate * totals(self.tally)[1]) - ranked_fp[:, np.newaxis] + xp.arange(-2, 3)
        close = negatives[places.reshape(-1).clip(0, len(negatives) - 1)]
        above = self._negatives_before(close, "left")
        return self._tally_at(nearest, close, above, self.keys[-1:])

    def stored(self) -> tuple[Tally, dict[str, Array]]:
        return self._ranked, {"negatives": self._negatives}

    @functools.cached_property
    def _count(self) -> int:
        xp, keys = self._xp, self._negatives

        def n_changes(span: slice) -> int:
            return int(xp.count_nonzero(keys[1:][span] != keys[:-1][span]))

        n_distinct = 1 + sum(self._backend.map(n_changes, slices(len(keys) - 1, self._backend)))
        is_new = self._negatives_before(self._ranked_keys, "right") != self._ranked_keys
        return n_distinct + int(xp.count_nonzero(is_new))

    def _parts(self) -> Iterator[Tally]:
        yield self._ranked
        for start in range(0, len(self._negatives), self._window):
            keys = self._negatives[start : start + self._window]
            last = run_ends(self._backend, keys).astype(np.int64, copy=False)
            yield self._ranked.with_entries(self._xp.zeros_like(last), last + 1, keys[last])

    def _negatives_before(self, keys: Array, side: str) -> Array:
        """For each key, the last negative above it ("left") or not below it, or else the first."""
        places = self._xp.searchsorted(self._negatives, keys, side)
        return self._negatives[self._xp.maximum(places - 1, 0)]

    def _tally_at(self, *parts: Array) -> Tally:
        keys = union(self._backend, *parts)
        fp = self._xp.searchsorted(self._negatives, keys, "right").astype(np.int64, copy=False)
        return with_negatives(self._ranked, keys, fp)

    def _windows(self) -> Iterator[Tally]:
        """The whole tally, in consecutive pieces that each end with a whole tie."""
        backend, xp, negatives, format = self._backend, self._xp, self._negatives, self.tally.format
        ends = union(backend, negatives[self._window :: self._window], self.keys[-1:])
        ties = xp.searchsorted(negatives, ends).tolist()
        stops = xp.searchsorted(negatives, ends, "right").tolist()
        depths = xp.searchsorted(self._ranked_keys, ends, "right").tolist()
        start = depth = 0
        for tie, stop, next_depth in zip(ties, stops, depths, strict=True):
            # One row stands for the last tie, which may be of any length. And one positive row
            # stands for each entry of ``ranked``, so that ``tp`` counts those entries.
            plain = negatives[start : min(tie + 1, stop)]
            ranked = self._ranked_keys[depth:next_depth]
            roles = xp.zeros(len(plain) + len(ranked), np.uint8)
            roles[len(plain) :] = POSITIVE
            scores = format.decode(xp.concatenate([plain, ranked]))
            window = backend.tally(Rows(backend, format, scores, roles), keys=True)
            fp = window.fp + start
            fp[-1:] = stop
            yield with_negatives(self._ranked, window.keys, fp, window.tp + depth)
            start, depth = stop, next_depth

    def _joined(self, tallies: list[Tally]) -> Tally:
        columns = zip(*((each.tp, each.fp, each.keys) for each in tallies), strict=True)
        return self._ranked.with_entries(*map(self._xp.concatenate, columns))

    def _roc_points(self, run: Tally, offset: int) -> Array:
        is_kept, length = self._xp.zeros(len(run.tp), bool), len(run.tp)
        shifts = slice(None, -2), slice(1, -1), slice(2, None)
        neighbours = Neighbours(*(sums[shift] for sums in (run.tp, run.fp) for shift in shifts))
        is_kept[1:-1] = curve_points.is_corner(neighbours)
        if not offset:
            is_kept[:1] = True
        if offset + length == self._count:
            is_kept[-1:] = True
        return self._xp.flatnonzero(is_kept)
