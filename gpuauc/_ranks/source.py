"""All ranks' matrices together, as a `Source` of areas.

Each rank receives some whole columns, in one exchange, and ranks them as a function would. Where
the columns are too few and too tall to share out, each is cut into score ranges instead.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpuauc._backends.keys import Array
from gpuauc._metrics.averaging import weighted_mean
from gpuauc._metrics.metric import Area, Areas, Metric
from gpuauc._metrics.scoring import InMemory
from gpuauc._ranking.columns import Matrix
from gpuauc._ranking.one_vs_one import both_ways, one_way_aucs
from gpuauc._ranking.tally import NoRowsError
from gpuauc._ranks.collectives import Ranks
from gpuauc._streams.binary_state import BinaryState, joined
from gpuauc._streams.matrix_state import MatrixState
from gpuauc._streams.matrix_store import joined_matrices

SMALL_COLUMN_BYTES = 1 << 24  # any rank can hold all of such a column
MAX_PAIR_EXCHANGES = 10_000


class AllRanks(NamedTuple):
    ranks: Ranks
    ours: MatrixState
    n_columns: int
    nbytes: int  # of all ranks' states
    is_split: bool  # whether any rank's rows have outgrown ``max_bytes``
    area: Callable[[BinaryState, Metric], Area]  # of a binary problem, given this rank's part

    def pooled_area(self, metric: Metric) -> Area:
        return self.area(self.ours.pooled(), metric)

    def column_areas(self, metric: Metric) -> Areas:
        if not self._shares_out_columns:
            columns = self.ours.column_states(range(self.n_columns))
            return Areas.of([self.area(column, metric) for column in columns])
        table = np.empty((3, 0))
        if self.is_split:
            if areas := [column.area(metric) for column in self._own_column_states()]:
                table = np.array(Areas.of(areas))
        elif strip := self._own_strip():
            table = np.array(InMemory(strip).column_areas(metric))
        if not (table := np.concatenate(self.ranks.gather_objects(table), axis=1)).size:
            raise NoRowsError
        return Areas(*table)

    def row_areas(self, metric: Metric) -> tuple[Array, Array]:
        """Each row is ranked alone, so a rank sends two: its defined rows' mean, and a NaN."""
        values, weights = self.ours.row_areas(metric) if self.ours.rows else np.empty((2, 0))
        is_defined = (weights > 0) & ~np.isnan(values)
        mean = weighted_mean(values[is_defined], weights[is_defined]) if is_defined.any() else 0
        ours = [[mean, weights[is_defined].sum()], [np.nan, weights[~is_defined].sum()]]
        values, weights = self.ranks.gather(np.array(ours)).reshape(-1, 2).T
        return values, weights

    def pair_areas(self, metric: Metric) -> tuple[Array, Array]:
        n_classes = self.n_columns
        if self._shares_out_columns or n_classes**2 > MAX_PAIR_EXCHANGES:
            strip = self._own_strip()
            everyones = self.ranks.gather_results(strip and one_way_aucs(strip, n_classes))
            if not (parts := [part for part in everyones if part]):
                raise NoRowsError
            return both_ways(np.concatenate([aucs for aucs, _ in parts])), parts[0][1]
        pairs = list(itertools.permutations(range(n_classes), 2))
        one_way, weights = np.full((n_classes, n_classes), np.nan), np.zeros(n_classes)
        for pair, state in zip(pairs, self.ours.pair_states(pairs), strict=True):
            one_way[pair], weights[pair[0]], _ = self.area(state, metric)
        return both_ways(one_way), weights

    @property
    def _shares_out_columns(self) -> bool:
        """Whether no rank would then hold more than twice its share, or much at all."""
        is_wide = 2 * self.n_columns >= self.ranks.size
        return is_wide or self.nbytes <= SMALL_COLUMN_BYTES * self.n_columns

    def _columns_of_ranks(self) -> list[range]:
        cuts = (self.n_columns * rank // self.ranks.size for rank in range(self.ranks.size + 1))
        return list(itertools.starmap(range, itertools.pairwise(cuts)))

    def _own_strip(self) -> Matrix | None:
        """This rank's columns of all ranks' rows."""
        matrix, shares = self.ours.rows and self.ours.ranked_rows(), self._columns_of_ranks()
        strips = [
            matrix.strip(slice(columns.start, columns.stop)) if matrix and columns else None
            for columns in shares
        ]
        strips = self.ranks.exchange_objects(self.ours.backend, strips)
        if not (pieces := [strip for strip in strips if strip]):
            return None
        return replace(joined_matrices(pieces), first_column=shares[self.ranks.rank].start)

    def _own_column_states(self) -> list[BinaryState]:
        columns = list(self.ours.column_states(range(self.n_columns)))
        shares = [columns[share.start : share.stop] for share in self._columns_of_ranks()]
        shares = self.ranks.exchange_objects(self.ours.backend, shares)
        return [joined(parts) for parts in zip(*shares, strict=True)]
