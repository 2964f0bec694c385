"""The general primitives of ``gpuauc._backends.protocol`` against their definitions."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuauc._backends.types import DROPPED, NEGATIVE, POSITIVE, SUSPECT
from tests import oracle
from tests.arrays import bfloat16, to_numpy
from tests.backends.rows import random_roles, rows_of, stored
from tests.strategies import SCORE_DTYPES, binary_samples, generators


@given(binary_samples(SCORE_DTYPES))
def test_keys_reverse_the_order_of_scores_and_decode_to_them(backend, sample):
    scores, format = stored(backend, sample.scores)
    keys = to_numpy(backend.keys(scores, format))
    assert keys.dtype == format.key_dtype
    assert (np.less.outer(keys, keys) == np.greater.outer(sample.scores, sample.scores)).all()
    assert (format.presentable(format.decode(keys)) == sample.scores).all()


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_every_16_bit_float_widens_exactly(dtype, backend):
    scores = np.arange(1 << 16, dtype=np.uint16).view(bfloat16() if dtype == "bfloat16" else dtype)
    with np.errstate(invalid="ignore"):
        expected = scores.astype(np.float64)
    np.testing.assert_array_equal(to_numpy(backend.widen(*stored(backend, scores))), expected)


def test_roles_of_every_combination(backend):
    rows = list(
        itertools.product([0, 1, 2, -100], [True, False], [1, 1e-45, 0, -1, np.inf, np.nan])
    )
    labels, keep, weights = zip(*rows, strict=True)
    labels, keep, weights = map(
        backend.asarray, (np.array(labels), np.array(keep), np.float32(weights))
    )

    def role(label, keep, weight):
        if not keep or label == -100 or weight == 0:
            return DROPPED
        return {0: NEGATIVE, 1: POSITIVE}.get(label, SUSPECT) if 0 < weight < np.inf else SUSPECT

    roles = backend.assign_roles(labels, 1, 0, -100, keep, weights)
    assert to_numpy(roles).tolist() == [role(*row) for row in rows]


@pytest.mark.parametrize("n_segments", [None, 6, 2**31])
@given(
    binary_samples(SCORE_DTYPES, [None, None, "float32", "wide"]),
    generators,
    st.booleans(),
)
def test_tally(n_segments, backend, sample, rng, locate):
    labels, scores, weights = sample
    roles = random_roles(rng, labels)
    if weights is not None:
        roles[weights == 0] = DROPPED
    numbers = [0] if n_segments is None else [0, 1, n_segments // 2, n_segments - 1]
    segments = rng.choice(numbers, len(labels))
    segmenting = () if n_segments is None else (segments, n_segments)
    rows = rows_of(backend, roles, scores, weights, *segmenting)
    tally = backend.tally(rows, keys=True, locate=locate)

    present = np.unique(segments[roles != DROPPED]).tolist()
    assert to_numpy(tally.segments).tolist() == present
    starts = to_numpy(tally.starts)
    assert (starts[0], starts[-1]) == (0, len(tally.tp))
    thresholds = tally.format.presentable(tally.format.decode(to_numpy(tally.keys)))
    for segment, (start, stop) in zip(present, itertools.pairwise(starts), strict=True):
        chosen = (segments == segment) & (roles != DROPPED)
        counts = oracle.counts_at_thresholds(*(a if a is None else a[chosen] for a in sample))
        exact_thresholds, tp, fp = zip(*counts, strict=True)
        assert thresholds[start:stop].tolist() == list(exact_thresholds)
        np.testing.assert_allclose(to_numpy(tally.tp)[start:stop], np.array(tp, float), rtol=1e-13)
        np.testing.assert_allclose(to_numpy(tally.fp)[start:stop], np.array(fp, float), rtol=1e-13)
        if locate:
            entries = to_numpy(tally.entry_of_row)[chosen]
            assert ((start <= entries) & (entries < stop)).all()
            assert (thresholds[entries] == scores[chosen]).all()
    if locate:
        assert (to_numpy(tally.entry_of_row)[roles == DROPPED] == -1).all()


@given(generators, st.sampled_from([0, 1, 5, 300]))
def test_each_segment_sum_keeps_its_own_precision(backend, rng, longest):
    lengths = rng.integers(0, longest + 1, rng.integers(1, 12))
    values = rng.random(lengths.sum()) * (10.0 ** rng.integers(-50, 50, len(lengths))).repeat(
        lengths
    )
    starts = np.append(0, lengths.cumsum())
    sums = backend.segment_sums(backend.asarray(values), backend.asarray(starts))
    expected = [math.fsum(values[start:stop]) for start, stop in itertools.pairwise(starts)]
    np.testing.assert_allclose(to_numpy(sums), expected, rtol=1e-13)


def test_products_keep_every_bit_of_float32(backend):
    """TF32 would round these factors to 11 bits."""
    left, right = np.full((256, 256), 1 + 2**-23, np.float32), np.eye(128, 256, dtype=np.float32)
    out = backend.xp.empty((256, 128), np.float32)
    backend.products(backend.asarray(left), backend.asarray(right), out)
    assert (to_numpy(out) == left[:, :128]).all()
