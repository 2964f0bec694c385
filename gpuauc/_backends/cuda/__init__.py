"""The CUDA backend. Only this package imports CuPy."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import cupy
import numpy as np

from gpuauc._backends import tuning
from gpuauc._backends.cuda import columns, curves, pairs, resample, rowwise, sums, tally, transfer
from gpuauc._backends.cuda.context import DeviceContext, has_context, on_device
from gpuauc._backends.cuda.row_store import CudaRowStore
from gpuauc._backends.cuda.sorting import sort
from gpuauc._backends.cuda.stream_order import StreamOrder
from gpuauc._backends.keys import FLOAT32, Array, ScoreFormat
from gpuauc._backends.protocol import Backend, Item, Result
from gpuauc._backends.row_store import RowStore
from gpuauc._backends.types import Resample, Rows, Tally, UnsuitableGpuError

__all__ = ["backend", "current_device", "describe", "free_bytes", "has_context", "on_device"]

_OLDEST_CARD = 70  # compute capability; the kernels use __match_any_sync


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
    def buffer_cells(self) -> int:
        return tuning.GPU_BUFFER_CELLS

    @property
    def tall_rows(self) -> int:
        return tuning.GPU_TALL_ROWS

    @property
    def compaction_bytes(self) -> int:
        return tuning.GPU_STREAM_REVIEW_BYTES

    def asarray(self, data: Array) -> Array:
        return transfer.to_device(data, self.number)

    def to_host(self, array: Array) -> Array:
        return array.get()

    def map(self, function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        return [function(item) for item in items]

    def products(self, left: Array, right: Array, out: Array) -> None:
        from cupy.cublas import gemm  # loads cuBLAS, which nothing else needs

        # ``cupy.matmul`` would round the factors to TF32 wherever CUPY_TF32 is set.
        gemm("N", "T", left, right, out)

    def tally(
        self, rows: Rows, *, keys: bool = False, locate: bool = False, weigh: bool = False
    ) -> Tally:
        return tally.tally(rows, keys=keys, locate=locate, weigh=weigh)

    def running_sums(self, first: Array, second: Array) -> tuple[Array, Array]:
        return tally.running_sums(self, first, second)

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
    sort = staticmethod(sort)
    keys = staticmethod(rowwise.keys)
    widen = staticmethod(rowwise.widen)
    row_sums = staticmethod(rowwise.row_sums)
    sum_heights = staticmethod(sums.sum_heights)
    sum_row_heights = staticmethod(sums.sum_row_heights)
    tabulate = staticmethod(curves.tabulate)
    segment_sums = staticmethod(sums.segment_sums)
    count_pairs = staticmethod(pairs.count_pairs)
    twice_others_above = staticmethod(pairs.twice_others_above)


@functools.cache
def backend(number: int, library: str) -> Backend:
    """The backend for one GPU and input from one library, once it has passed a small test.

    CuPy imports, and may even find a GPU, where no kernel compiles or its own sort cannot run.
    """
    if tuple(map(int, cupy.__version__.split(".")[:2])) < (14, 1):
        raise ImportError(f"CuPy {cupy.__version__} can sort wrongly when memory is short")
    if number >= (count := cupy.cuda.runtime.getDeviceCount()):
        raise UnsuitableGpuError(f"There is no cuda:{number} among {count} GPUs. Choose another.")
    gpu = CudaBackend(number, library)
    with gpu:
        _check_age(cupy.cuda.Device())
        scores = gpu.asarray(np.array([4, 3, 2, 1], np.float32))
        roles = gpu.asarray(np.array([0, 1, 0, 1], np.uint8))
        sort(scores)
        if gpu.count_pairs(Rows(gpu, FLOAT32, scores, roles)) != (6, 2, 2):
            raise RuntimeError("a test computation gave a wrong answer")
    return gpu


def _check_age(device: Any) -> None:
    capability = int(device.compute_capability)  # 75 for 7.5
    card = f"cuda:{device.id} has compute capability {capability / 10}"
    if capability < _OLDEST_CARD:
        raise UnsuitableGpuError(f"{card}. Use a card of 7.0 or later, such as a V100 or T4.")
    if capability < min(cupy.cuda.nvrtc.getSupportedArchs()):
        raise UnsuitableGpuError(
            f"{card}, for which CUDA 13 cannot compile. Uninstall cupy-cuda13x, and install "
            'gpuauc with the extra "cuda12".'
        )


def current_device() -> int:
    return int(cupy.cuda.runtime.getDevice())


def free_bytes() -> int:
    return int(cupy.cuda.Device().mem_info[0])


def describe(number: int) -> str:
    name = cupy.cuda.runtime.getDeviceProperties(number)["name"].decode()
    return f"cuda:{number} is {name}, through CuPy {cupy.__version__}."
