"""The CUDA backend. Only this package imports CuPy."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import cupy
import numpy as np

from gpuauc._backends import tuning
from gpuauc._backends.cuda import columns, curves, pairs, resample, rowwise, sums, tally, transfer
from gpuauc._backends.cuda.context import DeviceContext
from gpuauc._backends.cuda.row_store import CudaRowStore
from gpuauc._backends.cuda.stream_order import StreamOrder
from gpuauc._backends.keys import FLOAT32, Array, ScoreFormat
from gpuauc._backends.protocol import Backend, Item, Result
from gpuauc._backends.row_store import RowStore
from gpuauc._backends.types import Resample, Rows, Tally


class CudaBackend(DeviceContext):
    """See ``Backend`` for what each primitive does."""

    xp: Any = cupy
    is_asynchronous = True

    @property
    def block_size(self) -> int:
        return tuning.GPU_BLOCK

    @property
    def strip_cells(self) -> int:
        return tuning.GPU_STRIP_CELLS

    @property
    def tall_rows(self) -> int:
        return tuning.GPU_TALL_ROWS

    @property
    def compaction_bytes(self) -> int:
        return tuning.GPU_STREAM_REVIEW_BYTES

    def asarray(self, data: Array) -> Array:
        return transfer.to_device(data, self.number, self.library)

    def to_host(self, array: Array) -> Array:
        return array.get()

    def map(self, function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        return [function(item) for item in items]

    def tally(self, rows: Rows, *, keys: bool = False, locate: bool = False) -> Tally:
        return tally.tally(rows, keys=keys, locate=locate)

    def add_to_histogram(self, rows: Rows, counts: Array) -> None:
        tally.add_to_histogram(rows, counts)

    def histogram_tally(self, counts: Array, format: ScoreFormat) -> Tally:
        return tally.histogram_tally(self, counts, format)

    def tally_columns(
        self, matrix: Array, format: ScoreFormat, own_column: Array
    ) -> tuple[Tally, Array]:
        return columns.tally_columns(self, matrix, format, own_column)

    def row_store(self, format: ScoreFormat, limit: int, histogram: Array | None) -> RowStore:
        return CudaRowStore(self, format, limit, histogram)

    def resampler(self, bounds: Array) -> Resample:
        return resample.resampler(self, bounds)

    stream_order = staticmethod(StreamOrder)
    assign_roles = staticmethod(rowwise.assign_roles)
    find_classes = staticmethod(rowwise.find_classes)
    look_up = staticmethod(columns.look_up)
    keys = staticmethod(rowwise.keys)
    widen = staticmethod(rowwise.widen)
    row_sums = staticmethod(rowwise.row_sums)
    sum_heights = staticmethod(sums.sum_heights)
    sum_row_heights = staticmethod(sums.sum_row_heights)
    tabulate = staticmethod(curves.tabulate)
    segment_sums = staticmethod(sums.segment_sums)
    count_pairs = staticmethod(pairs.count_pairs)


@functools.cache
def backend(number: int, library: str) -> Backend:
    """The backend for one GPU and input from one library, once it has computed a known AUC.

    CuPy imports, and may even find a GPU, where no kernel compiles.
    """
    if tuple(map(int, cupy.__version__.split(".")[:2])) < (14, 1):
        raise ImportError(f"CuPy {cupy.__version__} can sort wrongly when memory is short")
    if number >= (count := cupy.cuda.runtime.getDeviceCount()):
        raise ValueError(f"there is no cuda:{number} among {count} GPUs")
    gpu = CudaBackend(number, library)
    with gpu:
        scores, roles = np.array([1, 2, 3, 4], np.float32), np.array([0, 1, 0, 1], np.uint8)
        if gpu.count_pairs(Rows(gpu, FLOAT32, gpu.asarray(scores), gpu.asarray(roles))) != (
            6,
            2,
            2,
        ):
            raise RuntimeError("a test computation gave a wrong answer")
    return gpu


def current_device() -> int:
    return int(cupy.cuda.runtime.getDevice())


def free_bytes() -> int:
    return int(cupy.cuda.Device().mem_info[0])


def describe(number: int) -> str:
    name = cupy.cuda.runtime.getDeviceProperties(number)["name"].decode()
    return f"cuda:{number} is {name}, through CuPy {cupy.__version__}."
