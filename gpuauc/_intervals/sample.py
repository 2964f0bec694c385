"""Rows that keep their identity after ranking, as weights, clusters and pairing need."""

from __future__ import annotations

import functools
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gpuauc._backends.keys import FORMAT_OF_DTYPE, Array
from gpuauc._backends.protocol import Backend
from gpuauc._backends.types import (
    POSITIVE,
    Rows,
    SuspectRowsError,
    Tally,
)
from gpuauc._inputs.batch import Batch
from gpuauc._inputs.checks import compute_checked
from gpuauc._inputs.errors import find_fault
from gpuauc._inputs.groups import read_groups
from gpuauc._inputs.shapes import align
from gpuauc._ranking.tally import rank, rank_some


@dataclass(slots=True)
class Sample:
    """The kept rows, ranked by one model or by two."""

    backend: Backend
    tallies: list[Tally]
    entries: list[Array]  # for each tally, each row's entry
    is_positive: Array
    weights: Array | None  # float64
    clusters: Array | None  # int64 in [0, n_clusters), each of which has rows
    n_clusters: int
    units: tuple[int, int]  # the clusters, or else rows, that hold negatives and positives

    def ranks_alike(self) -> bool:
        return bool((self.entries[0] == self.entries[1]).all())


def read_sample(batch: Batch, other: Batch | None, clusters: Any) -> Sample:
    """Align, check and rank the rows, by the ``other`` model's scores too if there is one."""
    align(batch, "binary")
    if other is not None:
        align(other, "binary")
    if clusters is not None:
        clusters = read_groups(batch, clusters, "clusters", dense=True).numbers
    return compute_checked(batch, functools.partial(_sample_of, batch, other, clusters))


def _sample_of(batch: Batch, other: Batch | None, clusters: Array | None, rows: Rows) -> Sample:
    tallies = [rank_some(rows, locate=True)]
    if other is not None:
        try:
            tallies.append(
                rank(replace(rows, scores=other.scores, format=other.format), locate=True)
            )
        except SuspectRowsError:
            raise find_fault(replace(other, keep=batch.keep)) from None
    backend, xp = rows.backend, rows.backend.xp
    kept = xp.flatnonzero(rows.roles <= POSITIVE) if rows.roles.max() > POSITIVE else slice(None)
    is_positive = rows.roles[kept] == POSITIVE
    weights = rows.weights
    if weights is not None:
        weights = backend.widen(weights[kept], FORMAT_OF_DTYPE[weights.dtype])
    if clusters is None:
        pos = int(xp.count_nonzero(is_positive))
        n_clusters, units = 0, (len(is_positive) - pos, pos)
    else:
        clusters = clusters[kept].astype(np.int64, copy=False)
        holds = xp.zeros((int(clusters.max()) + 1, 2), bool)
        holds.reshape(-1)[2 * clusters + is_positive] = True
        renumbered = (holds[:, 0] | holds[:, 1]).cumsum() - 1
        clusters, n_clusters = renumbered[clusters], int(renumbered[-1]) + 1
        units = int(xp.count_nonzero(holds[:, 0])), int(xp.count_nonzero(holds[:, 1]))
    entries = [tally.entry_of_row[kept] for tally in tallies if tally.entry_of_row is not None]
    return Sample(backend, tallies, entries, is_positive, weights, clusters, n_clusters, units)
