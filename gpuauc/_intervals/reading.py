"""Read the rows behind an interval or a comparison."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from gpuauc._backends.types import Rows, SuspectRowsError
from gpuauc._inputs.arrays import read_argument
from gpuauc._inputs.batch import Batch
from gpuauc._inputs.errors import find_fault, no_rows_error
from gpuauc._inputs.groups import read_groups
from gpuauc._inputs.labels import with_rows
from gpuauc._intervals.sample import Sample, sample_of
from gpuauc._ranking.tally import rank


def read_rival(batch: Batch, name: str, scores: Any) -> Batch:
    """The same rows with another model's scores. Call it before ``batch`` is flattened."""
    backend = batch.backend
    argument = read_argument(name, scores, to_host=backend.xp is np)
    stored, format = argument.as_scores(backend)
    if argument.visible is not None:
        batch.visible.append((name, backend.asarray(argument.visible)))
    return replace(batch, scores=stored, format=format, score_name=name)


def read_sample(batch: Batch, rival: Batch | None, clusters: Any, pos_label: Any) -> Sample:
    """Flatten, check and rank the rows, by the rival's scores too if there is one."""
    batch.flatten(pool=True)
    if rival is not None:
        rival.flatten(pool=True)
    if not len(batch.labels):
        raise no_rows_error(batch)
    if clusters is not None:
        clusters = read_groups(batch, clusters, "clusters", dense=True).numbers

    def locate(rows: Rows) -> Sample:
        tallies = [rank(rows, locate=True)]
        if not len(tallies[0].tp):
            raise no_rows_error(batch)
        if rival is not None:
            rival_rows = replace(rows, scores=rival.scores, format=rival.format)
            try:
                tallies.append(rank(rival_rows, locate=True))
            except SuspectRowsError:
                raise find_fault(replace(rival, keep=batch.keep)) from None
        return sample_of(rows, tallies, clusters)

    return with_rows(batch, locate, pos_label)
