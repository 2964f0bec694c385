"""Refuse to pool one-hot labels with a score for each class.

Half of those cells belong to the common class and get high scores, so pooling rewards a model for
knowing the prevalence: at 5%, a random one has a ROC AUC of 0.94.
"""

from __future__ import annotations

import numpy as np

from gpuauc._backends.cpu import CPU
from gpuauc._backends.keys import Array
from gpuauc._inputs.batch import Batch

_SAMPLE_ROWS = 256
_SAMPLE_CELLS = 1 << 16
_MOST_CLASSES = 1 << 18  # a longer axis is no class axis
_SUM_TOLERANCE = 0.03  # probabilities are often saved with two decimals
_CONVINCING_ROWS = 16  # so many are not all one-hot by chance
_MOST_ROWS = 4096  # after so many, a stream stops looking: on a GPU each look is a wait


def refuse_one_hot(batch: Batch, group_keys: Array | None = None) -> None:
    """For a flattened batch. It looks at a sample of the rows along each axis but the first."""
    OneHotSearch().look(batch, group_keys)


class OneHotSearch:
    """Adds up the evidence of a stream's batches, each of which may be too small to tell."""

    def __init__(self) -> None:
        self.is_over = False
        # For each axis along which all rows so far were one-hot, the positives at each place.
        self._counts: dict[int, Array] = {}

    def look(self, batch: Batch, group_keys: Array | None = None) -> None:
        if self.is_over or batch.class_axis is not None or batch.names is not None:
            self.is_over = True
            return
        shape, counts = batch.shape, {}
        for axis in range(1, len(shape)):
            if self._counts and len(self._counts.get(axis, ())) != shape[axis]:
                continue  # an earlier batch has ruled this axis out
            scores = _sample_if_one_hot(batch, axis)
            if scores is None or (group_keys is not None and _is_a_group_a_row(batch, group_keys)):
                continue  # the second is a ranking task, with one right answer in each group
            is_positive = ((batch.labels == 1) & batch.kept()).reshape(shape)
            others = tuple({*range(len(shape))} - {axis})
            counts[axis] = self._counts.get(axis, 0) + batch.backend.to_host(
                is_positive.sum(others)
            )
            if _are_probabilities(scores) or _are_class_sizes(counts[axis]):
                raise ValueError(
                    f"y_true is one-hot along axis {axis} of {shape}, and {batch.score_name} looks "
                    "like a score for each class. Pooling those would flatter any model. Pass "
                    f"y_true.argmax({axis}) as the labels. If the cells do belong in one pool, "
                    "pass every array flattened."
                )
        self._counts = counts
        self.is_over = all(each.sum() >= _MOST_ROWS for each in counts.values())


def _sample_if_one_hot(batch: Batch, axis: int) -> Array | None:
    """If a sample of the rows along ``axis`` is one-hot, their scores as a matrix on the host."""
    shape = batch.shape
    if not (batch.scores.size and 1 < shape[axis] <= _MOST_CLASSES):
        return None
    n_rows = min(max(_SAMPLE_CELLS // shape[axis], 4), _SAMPLE_ROWS)
    per_axis = int(n_rows ** (1 / (len(shape) - 1))) + 1
    steps = [1 if other == axis else -(-length // per_axis) for other, length in enumerate(shape)]

    def sample(cells: Array) -> Array:
        some = cells.reshape(shape)[tuple(slice(None, None, step) for step in steps)]
        return np.moveaxis(batch.backend.to_host(some), axis, -1)

    is_one_hot = (sample(batch.labels) == 1).sum(-1) == 1
    if not is_one_hot.any():
        return None
    is_kept = sample(batch.kept()).all(-1)
    if not (is_kept.any() and is_one_hot[is_kept].all()):
        return None
    return CPU.widen(sample(batch.scores)[is_kept], batch.format)


def _are_probabilities(scores: Array) -> bool:
    """Or their logarithms."""
    with np.errstate(all="ignore"):
        sums = scores.sum(1), np.exp(scores).sum(1)
    return any((abs(each - 1) <= _SUM_TOLERANCE).mean() >= 0.9 for each in sums)


def _are_class_sizes(counts: Array) -> bool:
    """Whether so many positives in each column mean classes, whatever the scores are.

    Lists of candidates have the right one always in one place, or in any place as often.
    """
    if counts.sum() < _CONVINCING_ROWS or np.count_nonzero(counts) < 2:
        return False
    chi_squared, df = len(counts) * counts.var() / counts.mean(), len(counts) - 1
    return bool(df == 1 or chi_squared > df + 8 * (2 * df) ** 0.5)


def _is_a_group_a_row(batch: Batch, keys: Array) -> bool:
    keys_of_rows = batch.backend.to_host(keys.reshape(batch.shape[0], -1)[: 16 * _SAMPLE_ROWS, 0])
    return len(np.unique(keys_of_rows)) == len(keys_of_rows)
