"""Random samples, rich in ties, neighbouring scores and the extremes of each dtype."""

from typing import NamedTuple

import numpy as np
from hypothesis import strategies as st

from tests.arrays import bfloat16

FLOAT_DTYPES = ["float16", "bfloat16", "float32", "float64"]
INTEGER_DTYPES = [f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)]
SCORE_DTYPES = [*FLOAT_DTYPES, *INTEGER_DTYPES, "bool"]

SPREADS = ["probabilities", "logits", "any bits", "neighbours", "extremes"]
WEIGHTINGS = ["counts", "float32", "float64", "wide"]

generators = st.integers(0, 2**32).map(np.random.default_rng)


class Sample(NamedTuple):
    labels: np.ndarray
    scores: np.ndarray
    weights: np.ndarray | None


def _float_pool(rng, dtype, spread, size):
    if spread == "probabilities":
        return rng.random(size).astype(dtype)
    if spread == "logits":
        return rng.normal(0, 5, size).astype(dtype)
    bits = np.dtype(f"u{dtype.itemsize}")
    infinity, one = np.array([np.inf, 1], dtype).view(bits).tolist()
    if spread == "any bits":
        magnitudes = rng.integers(0, infinity, size, dtype=bits, endpoint=True)
    elif spread == "neighbours":
        magnitudes = rng.integers(one - 8, one + 8, size, dtype=bits)
    else:
        magnitudes = rng.choice(np.array([0, 0, 1, 2, one, infinity - 1, infinity], bits), size)
    signs = rng.integers(0, 2, size, dtype=bits) << bits.type(8 * dtype.itemsize - 1)
    return (magnitudes | signs).view(dtype)


def _integer_pool(rng, dtype, spread, size):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    if spread == "extremes":
        return rng.choice(np.array([low, low + 1, 0, 1, high // 2, high - 1, high], dtype), size)
    ranges = {
        "probabilities": (0, 100),
        "logits": (max(low, -9), 9),
        "neighbours": (high - 9, high),
    }
    return rng.integers(*ranges.get(spread, (low, high)), size, dtype=dtype, endpoint=True)


def random_scores(rng, shape, dtype="float32", spread="logits", n_distinct=None):
    """Scores that take at most ``n_distinct`` values."""
    size = n_distinct or 4 * int(np.prod(shape))
    if dtype == "bool":
        pool = rng.random(size) < 0.5
    elif dtype in INTEGER_DTYPES:
        pool = _integer_pool(rng, np.dtype(dtype), spread, size)
    else:
        pool = _float_pool(
            rng, bfloat16() if dtype == "bfloat16" else np.dtype(dtype), spread, size
        )
    return pool[rng.integers(0, size, shape)]


def random_weights(rng, size, weighting):
    """Weights above zero, or None."""
    if weighting is None:
        return None
    if weighting == "counts":
        return rng.integers(1, 5, size)
    if weighting == "wide":
        return 10.0 ** rng.uniform(-12, 12, size)
    return (rng.random(size) + 0.01).astype(weighting)


@st.composite
def _completed(draw, rng, labels, n_fixed, shape, dtypes, weightings, spreads):
    """Give labels scores and weights, and shuffle. The first ``n_fixed`` rows are never dropped."""
    scores = random_scores(
        rng,
        shape,
        draw(st.sampled_from(dtypes)),
        draw(st.sampled_from(spreads)),
        draw(st.sampled_from([None, None, 12, 3, 1])),
    )
    weights = random_weights(rng, len(labels), draw(st.sampled_from(weightings)))
    order = rng.permutation(len(labels))
    if weights is None:
        return Sample(labels[order], scores, None)
    if draw(st.booleans()):
        weights[n_fixed:][rng.random(len(labels) - n_fixed) < 0.3] = 0
    return Sample(labels[order], scores, weights[order])


@st.composite
def binary_samples(draw, dtypes=("float32", "float64"), weightings=(None,), spreads=SPREADS):
    """Rows with both classes."""
    rng = draw(generators)
    labels = rng.random(rng.integers(2, 80)) < draw(st.sampled_from([0.5, 0.05, 0.95]))
    labels[:2] = False, True
    labels = labels.astype(draw(st.sampled_from([np.int64, bool])))
    return draw(_completed(rng, labels, 2, labels.shape, dtypes, weightings, spreads))


@st.composite
def multiclass_samples(draw, dtypes=("float32", "float64"), weightings=(None,), spreads=SPREADS):
    """Rows of three or more classes, which may be skewed but are all present."""
    rng = draw(generators)
    n_classes, n_rows = rng.integers(3, 8), rng.integers(8, 40)
    labels = (rng.random(n_rows) ** draw(st.sampled_from([1, 6])) * n_classes).astype(np.int64)
    labels[:n_classes] = np.arange(n_classes)
    shape = (n_rows, n_classes)
    return draw(_completed(rng, labels, n_classes, shape, dtypes, weightings, spreads))


@st.composite
def multilabel_samples(draw, dtypes=("float32", "float64"), weightings=(None,), spreads=SPREADS):
    """An indicator matrix in which every row and every column has both classes."""
    rng = draw(generators)
    shape = rng.integers(2, 30), rng.integers(2, 7)
    labels = (rng.random(shape) < draw(st.sampled_from([0.5, 0.1]))).astype(np.int64)
    labels[1] = 1 - labels[0]
    labels[:, 1] = 1 - labels[:, 0]
    labels[:2, :2] = np.eye(2)
    return draw(_completed(rng, labels, 2, shape, dtypes, weightings, spreads))
