"""Stream any number of negatives past ranked positives, and keep only where they fall."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from gpuauc._backends.keys import Array
from gpuauc._backends.layout import spans
from gpuauc._backends.types import Tally
from gpuauc._ranking.rare_positives import (
    blank_key,
    check_no_nan,
    run_ends,
    slices,
    union,
    with_negatives,
    write_negative_keys,
)

_SAMPLE = 1009  # keys, to see whether most lie in the last gap
_KEYS_PER_CUT = 8  # sorted together, so that searching for the cuts costs less than the sort


class _Found(NamedTuple):
    """Where some negatives fell. The arrays have an item for each of the cuts in ``numbers``."""

    numbers: Array
    in_gap: Array
    on_cut: Array
    last_keys: Array


class NegativeCounter:
    """Counts the negatives on each cut, and in the gap above it. Use it inside ``with backend:``.

    The cuts are the keys of ``ranked``, any ``other_cuts``, and the last key. Negatives gather in a
    buffer, which is sorted and then searched for the cuts. ``n_keys`` is the most that will come.
    """

    def __init__(self, ranked: Tally, n_keys: int, other_cuts: Iterable[int] = ()) -> None:
        self._ranked, self._backend, self._format = ranked, ranked.backend, ranked.format
        backend, xp, key_dtype = ranked.backend, ranked.backend.xp, ranked.format.key_dtype
        # A cut at the key before infinity's gives NaN an entry of its own, at which it is noticed.
        first_key = ranked.format.zero_key - (ranked.format.infinity or 0) - 1
        others = np.array([first_key, blank_key(ranked.format), *other_cuts], key_dtype)
        self._cuts = union(backend, ranked.keys, backend.asarray(others))
        self.counts = xp.zeros((len(self._cuts), 2), np.int64)  # in the gap, and on the cut
        self.last_keys = xp.zeros(len(self._cuts), key_dtype)  # each gap's lowest score
        capacity = max(backend.buffer_cells, _KEYS_PER_CUT * len(self._cuts))
        self._buffer = xp.empty(min(capacity, n_keys), key_dtype)
        self._filled = 0

    def add(self, scores: Array, roles: Array | None = None) -> None:
        """The negatives among 1-D rows. Without ``roles``, all of them."""
        for span in spans(len(scores), self._backend.buffer_cells):
            room = self.reserve(span.stop - span.start)
            part = scores[span], None if roles is None else roles[span]
            self.discount(write_negative_keys(self._backend, self._format, *part, room))

    def reserve(self, size: int) -> Array:
        """Room for at most ``backend.buffer_cells`` keys. Fill it before the next call."""
        if self._filled + size > len(self._buffer):
            self._count_buffer()
        self._filled += size
        return self._buffer[self._filled - size : self._filled]

    def discount(self, n_blanks: int) -> None:
        """So many of the keys are blanks, and stand for no negative."""
        self.counts[-1, 1] -= n_blanks

    def finish(self) -> None:
        """Bring ``counts`` and ``last_keys`` up to date. No more negatives may come."""
        self._count_buffer()
        self._buffer = self._buffer[:0].copy()

    def outline(self) -> Tally:
        """The outline of all the rows, after `finish`. Each of the other cuts ends an entry too."""
        xp = self._backend.xp
        is_entry = self.counts > 0
        is_entry[:, 1][xp.searchsorted(self._cuts, self._ranked.keys)] = True
        entries = xp.flatnonzero(is_entry)
        keys = xp.stack([self.last_keys, self._cuts], axis=1).reshape(-1)[entries]
        check_no_nan(self._format, keys[0].item(), keys[-1].item())
        return with_negatives(self._ranked, keys, self.counts.reshape(-1)[entries].cumsum())

    def first_keys(self, outline: Tally) -> Array:
        """For each entry of the outline, a key that none of its rows lies above."""
        xp, keys = self._backend.xp, outline.keys
        numbers = xp.searchsorted(self._cuts, keys)
        is_spread = (self._cuts[numbers] != keys) & (self.counts[:, 0][numbers] > 1)
        return xp.where(is_spread, (self._cuts[numbers - 1] + 1) * (numbers > 0), keys)

    def _count_buffer(self) -> None:
        backend, keys = self._backend, self._buffer[: self._filled]
        sample = keys[:: len(keys) // _SAMPLE + 1]
        if 2 * int(backend.xp.count_nonzero(sample > self._cuts[-2])) > len(sample):
            keys = self._without_last_gap(keys)
        backend.sort(keys)
        pieces = [keys[span] for span in spans(len(keys), backend.strip_cells)]
        for numbers, in_gap, on_cut, last_keys in backend.map(self._locate, pieces):
            self.counts[:, 0][numbers] += in_gap
            self.counts[:, 1][numbers] += on_cut
            self.last_keys[numbers] = backend.xp.maximum(self.last_keys[numbers], last_keys)
        self._filled = 0

    def _without_last_gap(self, keys: Array) -> Array:
        """A very good model puts most negatives below every positive, where they need no sort."""
        backend, xp, blank = self._backend, self._backend.xp, blank_key(self._format)

        def split(span: slice) -> tuple[Array, int, int]:
            block = keys[span]
            n_blanks = int(xp.count_nonzero(block == blank))
            last_key = int((block + 1).max()) - 1  # a blank wraps around to zero
            return block.compress(block <= self._cuts[-2]), n_blanks, last_key

        parts, blanks, last_keys = zip(*backend.map(split, slices(len(keys), backend)), strict=True)
        others = xp.concatenate(parts)
        self.counts[-1, 0] += len(keys) - len(others) - sum(blanks)
        self.counts[-1, 1] += sum(blanks)
        self.last_keys[-1] = max(*last_keys, self.last_keys[-1].item())
        return others

    def _locate(self, keys: Array) -> _Found:
        """For sorted keys, of which there is at least one."""
        xp, numbers = self._backend.xp, self._cuts_to_search(keys)
        cuts = self._cuts[numbers]
        above = xp.searchsorted(keys, cuts)
        through = above.copy()
        tied = xp.flatnonzero(keys[xp.minimum(above, len(keys) - 1)] == cuts)
        through[tied] = xp.searchsorted(keys, cuts[tied], "right")
        in_gap = above.copy()
        in_gap[1:] -= through[:-1]
        return _Found(numbers, in_gap, through - above, keys[above - 1] * (in_gap > 0))

    def _cuts_to_search(self, keys: Array) -> Array:
        """Ascending numbers of cuts: at least those with any of ``keys`` on or just above them.

        A good model's top negatives lie thinly among many cuts. Those keys look their cuts up, and
        from the depth at which that saves the most, every cut is taken.
        """
        backend, xp = self._backend, self._backend.xp
        depths = (len(keys) - 1) >> np.arange(len(keys).bit_length() + 1)
        reached = backend.to_host(xp.searchsorted(self._cuts, keys[backend.asarray(depths)]))
        best = int((2 * depths - reached).argmin())
        top = xp.searchsorted(self._cuts, keys[: int(depths[best])])
        numbers = xp.concatenate([top, xp.arange(int(reached[best]), int(reached[0]) + 1)])
        return numbers[run_ends(backend, numbers)]
