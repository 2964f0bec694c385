"""Collect a stream's rows with one launch a batch, and without waiting for the GPU."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any

import cupy
import numpy as np

from gpuauc._backends import tuning
from gpuauc._backends.atomic import uninterrupted
from gpuauc._backends.cuda.launch import THREADS, c_type, contiguous, kernel
from gpuauc._backends.keys import Array, ScoreFormat
from gpuauc._backends.row_store import LabelCodes, Shortcut
from gpuauc._backends.types import DROPPED, NEGATIVE, POSITIVE
from gpuauc._torch import raw_stream_getter

_ROLES = LabelCodes(POSITIVE, NEGATIVE, DROPPED, None)
_MAX_CHUNKS = 512  # each adds a tenth or more, so no card can hold this many
_LABEL_TYPES = {
    np.dtype(bool): "u8",
    np.dtype(np.int8): "signed char",
    np.dtype(np.float32): "float",
    **{np.dtype(name): c_type(np.dtype(name)) for name in ("u1", "i2", "i4", "i8", "f8")},
}


class CudaRowStore:
    """See ``RowStore``. Scores go into chunks that grow, and that are never copied or moved."""

    def __init__(
        self, backend: Any, format: ScoreFormat, limit: int, histogram: Array | None
    ) -> None:
        self.rows = self.nbytes = 0
        self._backend, self._format, self._limit = backend, format, limit
        self._histogram = histogram
        self._chunks: list[Array] = []
        self._room = 0  # left in the last chunk, as if no row were dropped: asking would wait
        if histogram is None:
            # For each chunk, the negatives at its front and the positives at its back.
            self._filled = cupy.zeros((_MAX_CHUNKS, 2), np.int64)
            self._kernel, self._rows_per_block = "append_rows", 4 * THREADS
            self._store: tuple[int, ...] = ()  # the last arguments of the kernel
        else:
            self._kernel, self._rows_per_block = "count_rows", THREADS
            self._store, self._room = (histogram.data.ptr,), limit

    def add(self, scores: Array, roles: Array) -> None:
        self._limit = max(self._limit, self.rows + len(scores))
        self.take(roles, scores, _ROLES)

    def take(
        self, labels: Array, scores: Array, codes: LabelCodes, keep: Array | None = None
    ) -> bool:
        if (launch := self._launcher(labels.dtype, codes)) is None:
            return False
        labels, scores, keep = map(contiguous, (labels, scores, keep))
        mask = 0 if keep is None else keep.data.ptr
        return bool(launch(labels.data.ptr, scores.data.ptr, scores.size, None, mask))

    def shortcut(
        self, y_true: Any, y_score: Any, label_dtype: np.dtype[Any], codes: LabelCodes
    ) -> Shortcut | None:
        # A shortcut launches in its library's stream, which must be the one that the backend uses.
        if self._backend.library == "cupy":
            make, suits = _for_cupy, type(y_score) is cupy.ndarray
        else:
            tensor = getattr(sys.modules.get("torch"), "Tensor", None)
            make, suits = _for_tensors, type(y_score) is tensor and y_score.is_cuda
        if not suits or (launch := self._launcher(label_dtype, codes)) is None:
            return None
        return make(type(y_score), y_true.dtype, y_score.dtype, self._backend.number, launch)

    def _launcher(self, dtype: np.dtype[Any], codes: LabelCodes) -> Any:
        """A function that does ``take`` from raw addresses, or None if no kernel reads ``dtype``.

        It may be called outside the backend's context, which costs more to enter than the launch.
        So it declines unless the device and the stream are still those that are current now.
        ``handle`` is the caller's stream, if that is not CuPy's current one.
        """
        if dtype not in _LABEL_TYPES:
            return None
        function = kernel("collect", self._kernel, self._format, LABEL=_LABEL_TYPES[dtype]).function
        positive, _, ignored, fault_counts = codes
        rule = positive, positive if ignored is None else ignored, fault_counts
        label_size, score_size = dtype.itemsize, self._format.storage.itemsize
        number, per_block = self._backend.number, self._rows_per_block
        current_device, current_stream = cupy.cuda.runtime.getDevice, cupy.cuda.get_current_stream
        stream = current_stream()
        enqueue = functools.partial(function, stream=stream)

        def launch(
            labels: int, scores: int, size: int, handle: int | None = None, keep: int = 0
        ) -> bool:
            if size > self._limit - self.rows or current_device() != number:
                return False
            if (current_stream().ptr if handle is None else handle) != stream.ptr:
                return False
            changes: dict[str, Any] = {"rows": self.rows + size}
            launches, store, room = [], self._store, self._room
            while size:  # twice if the batch fills the last chunk and begins a new one
                if not room:
                    changes |= self._with_new_chunk(size)
                    store, room = changes["_store"], changes["_room"]
                count = min(size, room)
                arguments = (labels, scores, count, *rule, keep, *store)
                launches.append((enqueue, (-(-count // per_block),), (THREADS,), arguments))
                room -= count
                size -= count
                labels += count * label_size
                scores += count * score_size
                keep += count if keep else 0
            changes["_room"] = room
            uninterrupted(*launches, (vars(self).update, changes))
            return True

        return launch

    def sides(self) -> tuple[list[Array], list[Array]]:
        if not self._chunks:
            return [], []
        filled = list(zip(self._chunks, self._filled.get().tolist(), strict=False))
        return (
            [chunk[:negatives] for chunk, (negatives, _) in filled],
            [chunk[len(chunk) - positives :] for chunk, (_, positives) in filled],
        )

    def _with_new_chunk(self, batch: int) -> dict[str, Any]:
        """The attributes that one more chunk would change.

        The store grows by a fifth, in whole batches, so that equal batches take one launch each.
        """
        rows = self.rows + self._room
        wanted = min(max(rows // 5, tuning.GPU_STREAM_CHUNK), self._limit - rows)
        with self._backend:
            chunk = cupy.empty(max(1, wanted // batch) * batch, self._format.storage)
        filled = self._filled.data.ptr + len(self._chunks) * self._filled.strides[0]
        return {
            "_chunks": [*self._chunks, chunk],
            "_store": (chunk.data.ptr, len(chunk), filled),
            "_room": len(chunk),
            "nbytes": self.nbytes + chunk.nbytes,
        }


def _for_tensors(
    kind: Any, label_dtype: Any, score_dtype: Any, number: Any, launch: Callable[..., bool]
) -> Shortcut:
    current_stream = raw_stream_getter()

    def shortcut(labels: Any, scores: Any) -> bool:
        return (
            type(labels) is type(scores) is kind
            and scores.dtype is score_dtype
            and labels.dtype is label_dtype
            and labels.shape == scores.shape != ()
            and labels.get_device() == scores.get_device() == number
            and labels.is_contiguous()
            and scores.is_contiguous()
            and not (scores.is_neg() or labels.is_neg())
            and launch(labels.data_ptr(), scores.data_ptr(), scores.numel(), current_stream(number))
        )

    return shortcut


def _for_cupy(
    kind: Any, label_dtype: Any, score_dtype: Any, number: Any, launch: Callable[..., bool]
) -> Shortcut:
    def is_plain(array: Any, dtype: Any) -> bool:
        return (
            type(array) is kind
            and array.dtype == dtype
            and array.flags.c_contiguous
            and array.data.device_id == number
            and not array.data.ptr % dtype.itemsize
        )

    def shortcut(labels: Any, scores: Any) -> bool:
        return (
            is_plain(labels, label_dtype)
            and is_plain(scores, score_dtype)
            and labels.shape == scores.shape != ()
            and launch(labels.data.ptr, scores.data.ptr, scores.size)
        )

    return shortcut
