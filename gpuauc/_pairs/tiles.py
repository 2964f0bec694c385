"""Which pairs there are, and the tiles that cover them. All of it is on the host.

Probes are the rows of an imagined matrix, and the gallery its columns. Both are in the order of
their identities, so each row's positives are one range of columns, and the ranges form a staircase.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gpuauc._backends.keys import Array
from gpuauc._backends.layout import spans


class Tile(NamedTuple):
    rows: slice
    columns: slice

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows.stop - self.rows.start, self.columns.stop - self.columns.start


class Staircase(NamedTuple):
    """A range of columns for each row. Neither end moves left from one row to the next."""

    starts: Array
    stops: Array

    def within(self, tile: Tile) -> Staircase:
        """The tile's own rows and columns, numbered from its corner."""
        first, width = tile.columns.start, tile.shape[1]
        return Staircase(*((ends[tile.rows] - first).clip(0, width) for ends in self))

    @property
    def size(self) -> int:
        return int((self.stops - self.starts).sum())


class Layout:
    """Without a gallery, the pairs are the cells right of the diagonal."""

    def __init__(self, probe_identities: Array, gallery_identities: Array | None) -> None:
        probes = np.sort(probe_identities)
        gallery = probes if gallery_identities is None else np.sort(gallery_identities)
        self.n_rows, self.n_columns = len(probes), len(gallery)
        self._is_triangle = gallery_identities is None
        starts, stops = gallery.searchsorted(probes), gallery.searchsorted(probes, "right")
        if self._is_triangle:
            self.positives = Staircase(np.arange(1, self.n_rows + 1), stops)
            self.not_negatives = Staircase(np.zeros_like(stops), stops)
        else:
            self.positives = self.not_negatives = Staircase(starts, stops)
        self.n_pos = self.positives.size
        self.n_neg = self.n_rows * self.n_columns - self.not_negatives.size

    def positive_tiles(self, cells: int) -> Iterator[Tile]:
        starts, stops = self.positives
        for rows in spans(self.n_rows, max(1, _height(cells) // 2)):
            yield from _strip(rows, int(starts[rows.start]), int(stops[rows.stop - 1]), cells)

    def negative_tiles(self, cells: int) -> Iterator[Tile]:
        for rows in spans(self.n_rows, _height(cells)):
            first = int(self.positives.stops[rows.start]) if self._is_triangle else 0
            yield from _strip(rows, first, self.n_columns, cells)


def _height(cells: int) -> int:
    """Low, because a strip wastes a triangle of its own height, yet enough for a fast product."""
    return 1 << max(0, math.isqrt(cells).bit_length() - 3)


def _strip(rows: slice, start: int, stop: int, cells: int) -> Iterator[Tile]:
    width = cells // (rows.stop - rows.start)
    for first in range(start, stop, width):
        yield Tile(rows, slice(first, min(first + width, stop)))
