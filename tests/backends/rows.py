"""Samples in the form that a backend takes."""

import numpy as np

from gpuauc._backends.keys import score_format
from gpuauc._backends.types import DROPPED, Rows


def stored(backend, scores):
    """Scores in their storage dtype on the backend, and their format."""
    format = score_format(scores.dtype.name)
    storage = scores.view(format.storage) if format.name == "bfloat16" else scores
    return backend.asarray(storage.astype(format.storage)), format


def random_roles(rng, labels):
    """The labels as roles, with none, some or all of them dropped."""
    share = rng.choice([0, 0.3, 1], p=[0.5, 0.45, 0.05])
    return np.where(rng.random(len(labels)) < share, DROPPED, labels).astype(np.uint8)


def rows_of(backend, roles, scores, weights=None, segments=None, n_segments=1):
    scores, format = stored(backend, scores)
    arrays = [None if a is None else backend.asarray(a) for a in (roles, weights, segments)]
    return Rows(backend, format, scores, *arrays, n_segments)
