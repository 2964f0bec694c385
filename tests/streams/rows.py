"""Seeded rows, and accumulators filled with them."""

import numpy as np

from gpuauc import Accumulator

Y, S = [0, 1, 0, 1], [1, 2, 3, 4]


def binary(size, dtype=np.float32, *, distinct=None, seed=0):
    rng = np.random.default_rng(seed)
    labels = (rng.random(size) < 0.3).astype(np.int64)
    scores = rng.normal(size=size) + labels
    if distinct:
        scores = np.floor(np.clip(scores / 8 + 0.4, 0, 0.999) * distinct)
    return labels, scores.astype(dtype)


def multiclass(size, width=4, seed=0):
    """Labels and logits."""
    rng = np.random.default_rng(seed)
    labels, logits = rng.integers(width, size=size), rng.normal(size=(size, width))
    logits[np.arange(size), labels] += 1
    return labels, logits.round(2).astype(np.float32)


def multilabel(size, width=4, seed=0):
    """Every row has both labels, so the average over samples is defined."""
    labels, scores = (array.reshape(size, width) for array in binary(size * width, seed=seed))
    labels[np.arange(size), np.arange(size) % width] = 1
    labels[np.arange(size), (np.arange(size) + 1) % width] = 0
    return labels, scores.round(1)


def weights(size, seed=1234):
    """A tenth are zero."""
    return np.maximum(np.random.default_rng(seed).random(size) - 0.1, 0)


def users(size, n_users=20, seed=7):
    return np.random.default_rng(seed).integers(n_users, size=size)


def filled(y_true, y_score, *, batch=100, put=np.asarray, **options):
    extras = {name: options.pop(name, None) for name in ("sample_weight", "mask", "groups")}
    accumulator = Accumulator(grouped=extras["groups"] is not None, **options)
    for start in range(0, len(y_true), batch):
        part = slice(start, start + batch)
        given = {name: put(array[part]) for name, array in extras.items() if array is not None}
        accumulator.update(put(y_true[part]), put(y_score[part]), **given)
    return accumulator
