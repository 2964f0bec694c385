"""A quick way into a matrix store on the CPU, for the small plain batches of an evaluation loop.

Reading and checking a batch in general costs ten times what storing a few dozen rows does. This
takes only what is certainly sound, and leaves everything else, and every error, to the general way.
"""

from __future__ import annotations

import math
import sys
from typing import Any

import numpy as np

from gpuauc._backends.keys import FLOAT16, FLOAT32, FLOAT64, Array
from gpuauc._inputs.classes import SUM_TOLERANCE
from gpuauc._inputs.libraries import unwrap
from gpuauc._ranking.columns import Matrix
from gpuauc._streams.matrix_state import MatrixState
from gpuauc._streams.matrix_store import MatrixStore
from gpuauc._streams.options import Options


class MatrixShortcut:
    """Called as a `Shortcut`, with NumPy arrays or PyTorch tensors."""

    def __init__(self, store: MatrixStore, options: Options) -> None:
        self._store, self._options = store, options
        self._types = np.ndarray, getattr(sys.modules.get("torch"), "Tensor", None)
        self._row_shape = (options.n_columns,)

    @staticmethod
    def suits(store: MatrixStore, options: Options, negative: Any) -> bool:
        """Whether the labels are simply the numbers from 0 up, and the scores NumPy's floats."""
        return (
            not store.backend.is_asynchronous
            and store.format in (FLOAT16, FLOAT32, FLOAT64)
            and options.labels is None
            and options.class_axis in (None, 1, -1)
            and options.ignore_index not in range(options.num_classes or 2)
            and (options.task == "multiclass" or negative == 0)
        )

    def __call__(self, y_true: Any, y_score: Any) -> bool:
        if type(y_true) not in self._types or type(y_score) not in self._types:
            return False
        try:
            (labels, is_bfloat16), (scores, _) = unwrap(y_true), unwrap(y_score)
        except (RuntimeError, TypeError):  # a sparse tensor
            return False
        store, options = self._store, self._options
        if not (
            type(labels) is type(scores) is np.ndarray
            and scores.dtype == store.format.storage
            and scores.shape[1:] == self._row_shape
            and labels.shape == (scores.shape[:1] if options.num_classes else scores.shape)
            and labels.dtype.kind in "biu"
            and not is_bfloat16
        ):
            return False
        n_given = len(scores)
        if options.num_classes and isinstance(options.ignore_index, int):
            is_kept = labels != options.ignore_index
            labels, scores = labels.compress(is_kept), scores.compress(is_kept, axis=0)
        else:
            scores = scores.copy()
        if not (len(scores) and self._is_sound(labels, scores)):
            return False
        rows = Matrix(store.backend, store.format, scores)
        if options.num_classes:
            rows.classes = labels.astype(np.int32)
        else:
            rows.roles = labels.astype(np.uint8)
        store.absorb(MatrixState(store.backend, store.format, bool(options.softmax), n_given, rows))
        return True

    def _is_sound(self, labels: Array, scores: Array) -> bool:
        store, options = self._store, self._options
        if not _lie_between(labels, -1, options.num_classes or 2):
            return False
        if not _lie_between(scores, -math.inf, math.inf):
            return False
        wants_probabilities = options.num_classes and options.softmax is None
        return not (
            wants_probabilities and store.backend.row_sums(scores, store.format, SUM_TOLERANCE)[1]
        )


def _lie_between(values: Array, low: float, high: float) -> bool:
    """False for NaN, which ``argmax`` finds. On few values it is much faster than ``max``."""
    return bool(low < values.item(values.argmin()) and values.item(values.argmax()) < high)
