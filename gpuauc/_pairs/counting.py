"""Two passes over tiles of scores: one ranks the positives, and one counts the negatives.

A tile on the staircase is multiplied in both passes, and the two products may round differently.
But each pair is read from only one of them.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import numpy as np

from gpuauc._backends.keys import Array
from gpuauc._backends.layout import spans
from gpuauc._backends.protocol import Backend
from gpuauc._backends.types import Tally
from gpuauc._pairs.similarity import Dot
from gpuauc._pairs.tiles import Layout, Staircase, Tile
from gpuauc._ranking.negative_counter import NegativeCounter
from gpuauc._ranking.rare_positives import blank_key, run_ends

Item = TypeVar("Item")


class Team:
    """The processes that share the tiles. This one works alone."""

    rank, size = 0, 1

    def sum(self, backend: Backend, array: Array) -> Array:
        return array

    def maximum(self, backend: Backend, array: Array) -> Array:
        return array

    def share(self, items: Iterable[Item]) -> Iterator[Item]:
        return itertools.islice(items, self.rank, None, self.size)


class TileCounter:
    """Use it inside ``with backend:``."""

    def __init__(self, similarity: Dot, layout: Layout, team: Team) -> None:
        self._similarity, self._layout, self._team = similarity, layout, team
        self._backend, self._format = similarity.backend, similarity.format
        self._tile_cells = min(self._backend.buffer_cells // 4, layout.n_rows * layout.n_columns)
        # Products become keys in place, unless they are wider.
        is_wider = similarity.probes.dtype != self._format.storage
        self._products = self._backend.xp.empty(self._tile_cells, np.float64) if is_wider else None

    def rank_positives(self) -> Tally:
        backend, layout, xp = self._backend, self._layout, self._backend.xp
        keys = xp.zeros(layout.n_pos, self._format.key_dtype)
        tile_keys = xp.empty(self._tile_cells, keys.dtype)
        tiles = list(layout.positive_tiles(self._tile_cells))
        stairs = [layout.positives.within(tile) for tile in tiles]
        ends = itertools.accumulate(stair.size for stair in stairs)
        for tile, stair, end in self._team.share(zip(tiles, stairs, ends, strict=True)):
            if stair.size:
                columns, is_inside = self._cells_of(stair)
                matrix = self._write_keys(tile, tile_keys)
                keys[end - stair.size : end] = matrix[:, columns][is_inside]
        # Each rank has filled its own places, and left zeros in the others.
        keys = self._team.sum(backend, keys.view(self._format.signed_dtype)).view(keys.dtype)
        backend.sort(keys)
        last = run_ends(backend, keys)
        tp = last.astype(np.int64, copy=False) + 1
        return Tally.unsegmented(backend, self._format, tp, xp.zeros(len(tp), np.int64), keys[last])

    def count_negatives(
        self, positives: Tally, cuts: Array, report: Callable[[int], object]
    ) -> NegativeCounter:
        """``report`` hears of the pairs that are done, as if every rank were as far as this one."""
        backend, layout, team = self._backend, self._layout, self._team
        counter = NegativeCounter(positives, layout.n_rows * layout.n_columns, cuts)
        n_reported = 0
        for tile in team.share(layout.negative_tiles(self._tile_cells)):
            size, stair = math.prod(tile.shape), layout.not_negatives.within(tile)
            matrix = self._write_keys(tile, counter.reserve(size))
            if stair.size:
                columns, is_inside = self._cells_of(stair)
                backend.xp.copyto(matrix[:, columns], blank_key(self._format), where=is_inside)
                counter.discount(stair.size)
            report(n_done := min(team.size * (size - stair.size), layout.n_neg - n_reported))
            n_reported += n_done
        counter.finish()
        counter.counts = team.sum(backend, counter.counts)
        counter.last_keys = team.maximum(backend, counter.last_keys)
        report(layout.n_neg - n_reported)
        return counter

    def _write_keys(self, tile: Tile, room: Array) -> Array:
        """The keys of a tile's scores, as a matrix at the start of ``room``."""
        backend, similarity, (height, width) = self._backend, self._similarity, tile.shape
        flat = room.view(self._format.storage) if self._products is None else self._products
        products, keys = (each[: height * width].reshape(height, width) for each in (flat, room))
        backend.products(similarity.probes[tile.rows], similarity.gallery[tile.columns], products)

        def write(rows: slice) -> None:
            probes = slice(tile.rows.start + rows.start, tile.rows.start + rows.stop)
            scores = similarity.scores(products[rows], probes, tile.columns)
            keys[rows] = backend.keys(scores, self._format)

        backend.map(write, spans(height, max(1, backend.block_size // 4 // width)))
        return keys

    def _cells_of(self, stair: Staircase) -> tuple[slice, Array]:
        """The columns that a staircase crosses, and which of their cells are on it."""
        first, stop = int(stair.starts[0]), int(stair.stops[-1])
        starts, stops = (self._backend.asarray(ends)[:, np.newaxis] for ends in stair)
        columns = self._backend.xp.arange(first, stop)
        return slice(first, stop), (columns >= starts) & (columns < stops)
