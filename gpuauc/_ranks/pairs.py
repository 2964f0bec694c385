"""All pairs of one set of embeddings, with the tiles shared among the ranks."""

from __future__ import annotations

import functools
import zlib
from collections.abc import Callable
from typing import Any

import numpy as np

from gpuauc._backends.keys import Array
from gpuauc._backends.layout import spans
from gpuauc._backends.protocol import Backend
from gpuauc._evaluation.evaluation import Evaluation
from gpuauc._pairs.counting import Team
from gpuauc._pairs.embeddings import Labelled
from gpuauc._pairs.evaluation import Job
from gpuauc._ranks.agreement import together
from gpuauc._ranks.collectives import Ranks


class _RankTeam(Team):
    def __init__(self, ranks: Ranks) -> None:
        self._ranks, self.rank, self.size = ranks, ranks.rank, ranks.size

    def sum(self, backend: Backend, array: Array) -> Array:
        return self._ranks.sum(backend, array)

    def maximum(self, backend: Backend, array: Array) -> Array:
        return functools.reduce(backend.xp.maximum, self._ranks.broadcast_objects(backend, array))


def evaluation_over_ranks(ranks: Ranks, read_job: Callable[[], Job]) -> Evaluation:
    """The job is read late, so that one rank's bad argument raises on all of them."""
    with together(ranks):
        job = read_job()
        _check_alike(ranks, job)
        return job.run(_RankTeam(ranks))


def _check_alike(ranks: Ranks, job: Job) -> None:
    rows = [_checksum(job.backend, side) for side in (job.probes, job.gallery) if side]
    keywords = job.similarity, job.thresholds.tolist(), job.backend.buffer_cells
    (first_rows, first_keywords), *others = ranks.gather_objects((rows, keywords))
    for number, (their_rows, their_keywords) in enumerate(others, 1):
        if their_rows != first_rows:
            raise ValueError(
                f"Ranks 0 and {number} were given different embeddings or ids, but pairs reach "
                "across ranks. Gather all ranks' rows first, as with all_gather_object, and pass "
                "all of them, in one order, on every rank."
            )
        if their_keywords != first_keywords:
            raise ValueError(
                f"Ranks 0 and {number} differ in similarity, thresholds, or in whether they "
                "compute on a GPU. Make the same call on every rank."
            )


def _checksum(backend: Backend, side: Labelled) -> tuple[Any, ...]:
    with backend:
        stored, format = side.vectors.as_scores(backend)
        checksum = zlib.crc32(side.identities.data)
        for rows in spans(len(stored), max(1, backend.strip_cells // stored.shape[1])):
            block = np.ascontiguousarray(backend.to_host(stored[rows]))
            checksum = zlib.crc32(block.data, checksum)
    return format.name, stored.shape, checksum
