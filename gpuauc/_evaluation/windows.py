"""The whole tally of ranked rows and further sorted negatives, a window of entries at a time."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gpuauc._backends.keys import Array
from gpuauc._backends.types import Neighbours, Tally
from gpuauc._ranking.rare_positives import run_ends, union, with_negatives

Rule = Callable[[Neighbours], Array]  # which entries to keep beside the two ends


class _Window(NamedTuple):
    """A range of keys. All but the last end with a whole tie of negatives."""

    negatives: slice
    new_keys: slice  # the keys of the ranked rows that no negative has


class Windows:
    def __init__(self, ranked: Tally, negatives: Array) -> None:
        backend, xp = ranked.backend, ranked.backend.xp
        assert ranked.keys is not None
        self._ranked, self._ranked_keys, self._negatives = ranked, ranked.keys, negatives
        self._backend, self._xp = backend, xp
        places = xp.minimum(xp.searchsorted(negatives, ranked.keys), len(negatives) - 1)
        self._new_keys = ranked.keys[negatives[places] != ranked.keys]

        size = min(backend.block_size // 4, max(len(negatives) // 64, backend.tall_rows))
        ends = union(backend, negatives[size::size], negatives[-1:])[:-1]
        rows, new = (
            [0, *xp.searchsorted(keys, ends, "right").tolist(), len(keys)]
            for keys in (negatives, self._new_keys)
        )
        self._windows = [
            _Window(slice(*rows[number : number + 2]), slice(*new[number : number + 2]))
            for number in range(len(ends) + 1)
        ]
        self._offsets = np.cumsum([0, *backend.map(self._count, self._windows)])
        self.n_entries = int(self._offsets[-1])

    def tally(self, rule: Rule | None = None) -> Tally:
        """All the entries, or those that ``rule`` keeps."""
        parts = self._backend.map(functools.partial(self._entries, rule), self._windows)
        return self._ranked.with_entries(*map(self._xp.concatenate, zip(*parts, strict=True)))

    def keys_at(self, numbers: Array) -> Array:
        """The keys of the entries with these numbers, which are on the host and not empty."""
        owners = self._offsets.searchsorted(numbers, "right") - 1

        def look_up(owner: int) -> Array:
            keys, _ = self._merged(self._windows[owner])
            return keys[self._backend.asarray(numbers[owners == owner] - self._offsets[owner])]

        return self._xp.concatenate(self._backend.map(look_up, np.unique(owners).tolist()))

    def _count(self, window: _Window) -> int:
        keys, new = self._negatives[window.negatives], self._new_keys[window.new_keys]
        return 1 + int(self._xp.count_nonzero(keys[1:] != keys[:-1])) + len(new)

    def _merged(self, window: _Window) -> tuple[Array, Array]:
        """A window's keys, and the negatives at or above each."""
        xp, rows, new = self._xp, window.negatives, self._new_keys[window.new_keys]
        last = run_ends(self._backend, self._negatives[rows]).astype(np.int64, copy=False)
        old_keys = self._negatives[rows][last]
        last += rows.start + 1
        places = xp.searchsorted(old_keys, new) + xp.arange(len(new))
        is_old = xp.ones(len(last) + len(new), bool)
        is_old[places] = False
        keys, fp = xp.empty(len(is_old), new.dtype), xp.empty(len(is_old), np.int64)
        keys[is_old], keys[places] = old_keys, new
        fp[is_old], fp[places] = last, xp.searchsorted(self._negatives, new)
        return keys, fp

    def _entries(self, rule: Rule | None, window: _Window) -> tuple[Array, Array, Array]:
        """tp, fp and keys."""
        xp, (wider, n_before) = self._xp, self._with_neighbours(window)
        keys, fp = self._merged(wider)
        first = int(xp.searchsorted(self._ranked_keys, keys[:1]).item())
        stop = int(xp.searchsorted(self._ranked_keys, keys[-1:], "right").item())
        depths = xp.zeros(len(keys), np.int64)
        depths[xp.searchsorted(keys, self._ranked_keys[first:stop])] = 1
        depths[:1] += first
        tally = with_negatives(self._ranked, keys, fp, depths.cumsum())

        own: Array | slice = slice(n_before, n_before + self._count(window))
        if rule is not None:
            shifts = slice(None, -2), slice(1, -1), slice(2, None)
            is_kept = xp.ones(len(keys), bool)
            shifted = (sums[by] for sums in (tally.tp, tally.fp) for by in shifts)
            is_kept[1:-1] = rule(Neighbours(*shifted))
            own = xp.flatnonzero(is_kept[own]) + n_before
        return tally.tp[own], tally.fp[own], keys[own]

    def _with_neighbours(self, window: _Window) -> tuple[_Window, int]:
        """It reaches on to the next tie of negatives, and back by so many entries: one, or none."""
        xp, (rows, new) = self._xp, window
        if rows.stop < len(self._negatives):
            following = self._negatives[rows.stop : rows.stop + 1]
            stop = int(xp.searchsorted(self._negatives, following, "right").item())
            rows = slice(rows.start, stop)
            new = slice(new.start, int(xp.searchsorted(self._new_keys, following).item()))
        n_before = min(rows.start, 1)
        return _Window(slice(rows.start - n_before, rows.stop), new), n_before
