"""The NumPy backend."""

from __future__ import annotations

from contextlib import nullcontext
from typing import Any

import numpy as np

from gpuauc._backends import tuning
from gpuauc._backends.cpu import (
    columns,
    curves,
    histogram,
    pairs,
    placements,
    resample,
    row_heights,
    rowwise,
    sorting,
    sums,
    tally,
    threads,
)
from gpuauc._backends.cpu.row_store import CpuRowStore
from gpuauc._backends.keys import Array, ScoreFormat
from gpuauc._backends.protocol import Backend
from gpuauc._backends.row_store import RowStore
from gpuauc._backends.types import Tally


class CpuBackend:
    """See ``Backend`` for what each primitive does."""

    name = "cpu"
    xp: Any = np
    is_asynchronous = False
    compaction_bytes = 0

    @property
    def block_size(self) -> int:
        return tuning.CPU_BLOCK

    @property
    def strip_cells(self) -> int:
        return tuning.CPU_STRIP_CELLS

    @property
    def buffer_cells(self) -> int:
        return tuning.CPU_BUFFER_CELLS

    @property
    def tall_rows(self) -> int:
        return tuning.CPU_TALL_ROWS

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: Any) -> None:
        pass

    def asarray(self, data: Array) -> Array:
        if isinstance(data, np.ndarray):
            return data
        if hasattr(data, "__torch_function__"):
            return data.numpy(force=True)
        return data.get() if hasattr(data, "get") else np.asarray(data)  # CuPy's, or JAX's

    def to_host(self, array: Array) -> Array:
        return array

    def products(self, left: Array, right: Array, out: Array) -> None:
        np.matmul(left, right.T, out=out)

    def sort(self, keys: Array) -> None:
        sorting.sort_parts([keys, keys[:0]])

    def histogram_tally(self, counts: Array, format: ScoreFormat) -> Tally:
        return histogram.histogram_tally(self, counts, format)

    def tally_columns(
        self, matrix: Array, format: ScoreFormat, own_column: Array
    ) -> tuple[Tally, Array]:
        return columns.tally_columns(self, matrix, format, own_column), False

    def row_store(self, format: ScoreFormat, limit: int, histogram: Array | None) -> RowStore:
        return CpuRowStore(self, format, limit, histogram)

    stream_order = staticmethod(nullcontext)
    map = staticmethod(threads.thread_map)
    assign_roles = staticmethod(rowwise.assign_roles)
    find_classes = staticmethod(rowwise.find_classes)
    look_up = staticmethod(columns.look_up)
    tally = staticmethod(tally.tally)
    keys = staticmethod(rowwise.keys)
    widen = staticmethod(rowwise.widen)
    row_sums = staticmethod(rowwise.row_sums)
    sum_heights = staticmethod(sums.sum_heights)
    tabulate = staticmethod(curves.tabulate)
    running_sums = staticmethod(sums.running_sums_of_both)
    segment_sums = staticmethod(sums.segment_sums)
    resampler = staticmethod(resample.resampler)
    sum_row_heights = staticmethod(row_heights.sum_row_heights)
    count_pairs = staticmethod(pairs.count_pairs)
    twice_others_above = staticmethod(placements.twice_others_above)
    add_to_histogram = staticmethod(histogram.add_to_histogram)


CPU: Backend = CpuBackend()
