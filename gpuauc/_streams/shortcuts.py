"""Hand a batch that is like the one before straight to the collector.

An evaluation loop passes the same kind of arrays thousands of times, and reading them in general
costs ten times what collecting them does. A shortcut returns False, having done nothing, for any
other input.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from gpuauc._backends.row_store import Collector, LabelCodes
from gpuauc._inputs.batch import Batch

Shortcut = Callable[[Any, Any], bool]


def no_shortcut(y_true: Any, y_score: Any) -> bool:
    return False


def shortcut_like(
    y_true: Any, y_score: Any, batch: Batch, collector: Any, codes: LabelCodes
) -> Shortcut:
    """For arrays of the types and dtypes of these two, which were read as ``batch``."""
    kind = type(y_score)
    if type(y_true) is not kind or batch.names is not None:
        return no_shortcut
    torch, backend = sys.modules.get("torch"), batch.backend
    is_tensor = torch is not None and kind is torch.Tensor
    if not (is_tensor or kind is backend.xp.ndarray):
        return no_shortcut
    sizes = batch.labels.itemsize, batch.scores.itemsize
    if (y_true.dtype.itemsize, y_score.dtype.itemsize) != sizes:  # reading has converted them
        return no_shortcut
    if backend.xp is np:
        make = _for_host_tensors if is_tensor else _for_numpy
        return make(y_true.dtype, y_score.dtype, collector, codes)

    number = batch.origin.gpu
    launch = collector.launcher(batch.labels.dtype, codes)
    # A shortcut uses its library's stream, which must be the one that the backend uses.
    shares_stream = is_tensor != (getattr(backend, "library", None) == "cupy")
    if launch is None or backend.name != f"cuda:{number}" or not shares_stream:
        return no_shortcut
    make_on_gpu = _for_cuda_tensors if is_tensor else _for_cupy
    return make_on_gpu(kind, y_true.dtype, y_score.dtype, number, launch)


def _for_numpy(
    label_dtype: Any, score_dtype: Any, collector: Collector, codes: LabelCodes
) -> Shortcut:
    if not score_dtype.isnative or score_dtype.kind in "OSUT":
        return no_shortcut
    take, ndarray, as_bits = collector.take, np.ndarray, score_dtype.name == "bfloat16"

    def shortcut(labels: Any, scores: Any) -> bool:
        return (
            type(labels) is type(scores) is ndarray
            and scores.dtype == score_dtype
            and labels.dtype == label_dtype
            and labels.shape == scores.shape != ()
            and take(labels, scores.view(np.uint16) if as_bits else scores, codes)
        )

    return shortcut


def _for_host_tensors(
    label_dtype: Any, score_dtype: Any, collector: Collector, codes: LabelCodes
) -> Shortcut:
    torch = sys.modules["torch"]
    take, tensor, as_bits = collector.take, torch.Tensor, score_dtype is torch.bfloat16

    def shortcut(labels: Any, scores: Any) -> bool:
        if not (
            type(labels) is type(scores) is tensor
            and scores.dtype is score_dtype
            and labels.dtype is label_dtype
        ):
            return False
        try:
            scores = scores.detach() if scores.requires_grad else scores
            labels, scores = (
                labels.numpy(),
                (scores.view(torch.int16) if as_bits else scores).numpy(),
            )
        except (RuntimeError, TypeError):  # on a GPU, sparse, or lazily negated
            return False
        return labels.shape == scores.shape != () and take(labels, scores, codes)

    return shortcut


def _for_cuda_tensors(
    tensor: Any, label_dtype: Any, score_dtype: Any, number: Any, launch: Callable[..., bool]
) -> Shortcut:
    current_stream = sys.modules["torch"]._C._cuda_getCurrentRawStream  # as Triton launches

    def shortcut(labels: Any, scores: Any) -> bool:
        return (
            type(labels) is type(scores) is tensor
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
    ndarray: Any, label_dtype: Any, score_dtype: Any, number: Any, launch: Callable[..., bool]
) -> Shortcut:
    def is_plain(array: Any, dtype: Any) -> bool:
        return (
            type(array) is ndarray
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
