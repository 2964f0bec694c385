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
_CONVINCING_ROWS = 64  # so many one-hot pairs are two classes, whatever the scores


def refuse_one_hot(batch: Batch, group_keys: Array | None = None) -> None:
    """For a flattened batch. It looks at a sample of the rows along each axis but the first."""
    shape = batch.shape
    if len(shape) < 2 or batch.class_axis is not None or batch.names is not None:
        return
    for axis in range(1, len(shape)):
        if not (
            batch.scores.size and 1 < shape[axis] <= _MOST_CLASSES and _has_classes(batch, axis)
        ):
            continue
        if group_keys is not None and _is_a_group_a_row(batch, group_keys):
            return  # a ranking task, with one right answer in each group
        raise ValueError(
            f"y_true is one-hot along axis {axis} of {shape}, and {batch.score_name} looks like a "
            "score for each class. Pooling those would flatter any model. Pass "
            f"y_true.argmax({axis}) as the labels. If the cells do belong in one pool, pass every "
            "array flattened."
        )


def _has_classes(batch: Batch, axis: int) -> bool:
    shape, to_host = batch.shape, batch.backend.to_host
    n_rows = min(max(_SAMPLE_CELLS // shape[axis], 4), _SAMPLE_ROWS)
    per_axis = int(n_rows ** (1 / (len(shape) - 1))) + 1
    steps = [1 if other == axis else -(-length // per_axis) for other, length in enumerate(shape)]
    sample = tuple(slice(None, None, step) for step in steps)

    is_one_hot = (to_host(batch.labels.reshape(shape)[sample]) == 1).sum(axis) == 1
    if not is_one_hot.any():
        return False
    is_kept = to_host(batch.kept().reshape(shape)[sample]).all(axis)
    if not (is_kept.any() and is_one_hot[is_kept].all()):
        return False
    if shape[axis] == 2 and is_kept.sum() >= _CONVINCING_ROWS:
        # Unless one column has all the positives, as with pairs of a chosen and a rejected answer.
        has_positives = (batch.labels.reshape(shape) == 1).any(tuple({*range(len(shape))} - {axis}))
        if has_positives.all():
            return True
    scores = CPU.widen(to_host(batch.scores.reshape(shape)[sample]), batch.format)
    with np.errstate(all="ignore"):
        sums = scores.sum(axis), np.exp(scores).sum(axis)  # of probabilities, or of their logs
    return any((abs(each[is_kept] - 1) <= _SUM_TOLERANCE).mean() >= 0.9 for each in sums)


def _is_a_group_a_row(batch: Batch, keys: Array) -> bool:
    keys_of_rows = batch.backend.to_host(keys.reshape(batch.shape[0], -1)[: 16 * _SAMPLE_ROWS, 0])
    return len(np.unique(keys_of_rows)) == len(keys_of_rows)
