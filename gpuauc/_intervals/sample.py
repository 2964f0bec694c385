"""Rows that keep their identity after ranking, as weights, clusters and pairing need."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from gpuauc._backends.keys import FORMAT_OF_DTYPE, Array
from gpuauc._backends.protocol import Backend
from gpuauc._backends.types import POSITIVE, Rows, Tally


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


def sample_of(rows: Rows, tallies: list[Tally], clusters: Array | None) -> Sample:
    """From located tallies of ``rows``, which are not empty, and small cluster numbers."""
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
