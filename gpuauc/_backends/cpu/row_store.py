"""Collect a stream's rows. Batches are often small, so the number of NumPy calls matters."""

from __future__ import annotations

import functools
import operator
import sys
from typing import Any

import numpy as np

from gpuauc._backends.atomic import uninterrupted
from gpuauc._backends.cpu.rowwise import keys
from gpuauc._backends.keys import Array, ScoreFormat
from gpuauc._backends.layout import KEYS_OF_16_BITS
from gpuauc._backends.protocol import Backend
from gpuauc._backends.row_store import LabelCodes, RowStore, Shortcut
from gpuauc._backends.types import NEGATIVE, POSITIVE, Rows

_LOOSE_PIECES = 256  # so many arrays are joined into one, as each has 100 bytes of overhead
_FEW_ROWS = KEYS_OF_16_BITS // 2  # up to here, a histogram of their own costs more than they do


class CpuRowStore:
    """See ``RowStore``."""

    def __init__(
        self, backend: Backend, format: ScoreFormat, limit: int, histogram: Array | None
    ) -> None:
        self.rows = self.nbytes = 0
        self._backend, self._format, self._limit = backend, format, limit
        self._histogram = histogram
        self._key_of_bits = _key_table(format) if format.bits == 16 else None
        self._bins = () if histogram is None else tuple(histogram)  # of each class
        self._pieces: list[tuple[Array, Array]] = []  # negatives and positives
        self._joined = 0

    def add(self, scores: Array, roles: Array) -> None:
        size = len(scores)
        if self._histogram is None:
            self._keep(scores.compress(roles == NEGATIVE), scores.compress(roles == POSITIVE), size)
        elif size <= _FEW_ROWS:
            found = keys(scores, self._format).astype(np.intp)
            self._count(found.compress(roles == NEGATIVE), found.compress(roles == POSITIVE), size)
        else:
            counts = np.zeros_like(self._histogram)
            self._backend.add_to_histogram(Rows(self._backend, self._format, scores, roles), counts)
            uninterrupted(
                (operator.iadd, self._histogram, counts), (setattr, self, "rows", self.rows + size)
            )

    def take(
        self, labels: Array, scores: Array, codes: LabelCodes, keep: Array | None = None
    ) -> bool:
        positive, negative, ignored, _ = codes
        size, kind = scores.size, labels.dtype.kind
        fits = 0 < size <= self._limit - self.rows
        if negative is None or keep is not None or kind not in "biuf" or not fits:
            return False
        if scores.ndim > 1:
            labels, scores = labels.reshape(-1), scores.reshape(-1)
        values = scores
        if self._key_of_bits is not None:
            if self._histogram is None or size > _FEW_ROWS:  # ``add`` is faster
                return False
            values = self._key_of_bits.take(scores.view(np.uint16))

        if kind == "b" and (positive, negative, ignored) == (1, 0, None):
            negatives, positives = values.compress(~labels), values.compress(labels)
        else:
            negatives = values.compress(labels == negative)
            positives = values.compress(labels == positive)
            others = size - len(negatives) - len(positives)
            if others and (ignored is None or np.count_nonzero(labels == ignored) != others):
                return False

        if self._histogram is None:
            if (top := scores[scores.argmax()]) != top:  # ``argmax`` finds NaN, faster than ``max``
                return False
            self._keep(negatives, positives, size)
        else:
            if self._format.infinity and not values[values.argmin()]:
                return False
            self._count(negatives, positives, size)
        return True

    def shortcut(
        self, y_true: Any, y_score: Any, label_dtype: np.dtype[Any], codes: LabelCodes
    ) -> Shortcut | None:
        if type(y_score) is np.ndarray:
            is_plain = y_score.dtype.isnative and y_score.dtype.kind not in "OSUT"
            return _for_numpy(y_true.dtype, y_score.dtype, self, codes) if is_plain else None
        if type(y_score) is getattr(sys.modules.get("torch"), "Tensor", None):
            return _for_tensors(y_true.dtype, y_score.dtype, self, codes)
        return None

    def sides(self) -> tuple[list[Array], list[Array]]:
        return [neg for neg, _ in self._pieces], [pos for _, pos in self._pieces]

    def _keep(self, negatives: Array, positives: Array, size: int) -> None:
        pieces, joined = self._pieces, self._joined
        if len(pieces) - joined == _LOOSE_PIECES:
            neg, pos = map(np.concatenate, zip(*pieces[joined:], strict=True))
            pieces[joined:], self._joined = [(neg, pos)], joined + 1
        end, nbytes = len(pieces), self.nbytes + negatives.nbytes + positives.nbytes
        pieces[end:], self.rows, self.nbytes = [(negatives, positives)], self.rows + size, nbytes

    def _count(self, negative_keys: Array, positive_keys: Array, size: int) -> None:
        uninterrupted(
            (np.add.at, self._bins[NEGATIVE], negative_keys, 1),
            (np.add.at, self._bins[POSITIVE], positive_keys, 1),
            (setattr, self, "rows", self.rows + size),
        )


def _for_numpy(label_dtype: Any, score_dtype: Any, store: RowStore, codes: LabelCodes) -> Shortcut:
    take, ndarray, as_bits = store.take, np.ndarray, score_dtype.name == "bfloat16"

    def shortcut(labels: Any, scores: Any) -> bool:
        return (
            type(labels) is type(scores) is ndarray
            and scores.dtype == score_dtype
            and labels.dtype == label_dtype
            and labels.shape == scores.shape != ()
            and take(labels, scores.view(np.uint16) if as_bits else scores, codes)
        )

    return shortcut


def _for_tensors(
    label_dtype: Any, score_dtype: Any, store: RowStore, codes: LabelCodes
) -> Shortcut:
    torch = sys.modules["torch"]
    take, tensor, as_bits = store.take, torch.Tensor, score_dtype is torch.bfloat16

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


@functools.cache
def _key_table(format: ScoreFormat) -> Array:
    """The key of each bit pattern, and 0 for every NaN."""
    bits = np.arange(KEYS_OF_16_BITS, dtype=np.uint16)
    table = keys(bits.view(format.storage), format).astype(np.intp)
    if format.infinity:
        table[bits & format.zero_key > format.infinity] = 0
    return table
