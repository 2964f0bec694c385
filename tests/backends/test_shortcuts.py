"""Each shortcut of ``gpuauc._backends.protocol`` against the general tally."""

import itertools

import numpy as np
import pytest
from hypothesis import given

from gpuauc._backends import tuning
from gpuauc._backends.types import DROPPED, SUSPECT, Standing, SuspectRowsError
from tests.arrays import to_numpy
from tests.backends.rows import random_roles, rows_of, stored
from tests.strategies import SCORE_DTYPES, binary_samples, generators, multiclass_samples


def steps(tp, fp):
    """All that an area depends on: the counts around each entry with positives, and the totals."""
    points = [(0, 0), *zip(to_numpy(tp).tolist(), to_numpy(fp).tolist(), strict=True)]
    return [(a, b) for a, b in itertools.pairwise(points) if b[0] > a[0]], points[-1]


def empty_histogram(backend):
    return backend.xp.zeros((2, 1 << 16), np.int64)


@given(binary_samples(SCORE_DTYPES), generators)
def test_count_pairs(backend, sample, rng):
    rows = rows_of(backend, random_roles(rng, sample.labels), sample.scores)
    tally = backend.tally(rows)
    rises, (pos, neg) = steps(tally.tp, tally.fp)
    twice_u = sum((tp - tp0) * (2 * neg - fp - fp0) for (tp0, fp0), (tp, fp) in rises)
    assert backend.count_pairs(rows) == (twice_u, pos, neg)


@given(binary_samples(SCORE_DTYPES), generators)
def test_twice_others_above(backend, sample, rng):
    roles = random_roles(rng, sample.labels)
    rows = rows_of(backend, roles, sample.scores)
    entries = to_numpy(backend.tally(rows, locate=True).entry_of_row)
    are_opposed = roles[:, np.newaxis] + roles == 1
    expected = (are_opposed * (1 + np.sign(entries[:, np.newaxis] - entries))).sum(axis=1)
    assert to_numpy(backend.twice_others_above(rows)).tolist() == expected.tolist()


def every_standing(at):
    """Exact in float64 for these sizes, and changed by a mistake in any field."""
    return at.tp_above + 3 * at.tp + 7 * at.fp_above + 13 * at.fp + 5 * at.pos_total - at.neg_total


def assert_row_heights_match_the_tally(backend, rows):
    rises, (pos, neg) = steps((tally := backend.tally(rows)).tp, tally.fp)
    total = sum(
        (tp - tp0) * every_standing(Standing(tp0, tp, fp0, fp, pos, neg))
        for (tp0, fp0), (tp, fp) in rises
    )
    assert backend.sum_row_heights(rows, every_standing) == (total, pos, neg)


@given(binary_samples(SCORE_DTYPES), generators)
def test_sum_row_heights(backend, sample, rng):
    rows = rows_of(backend, random_roles(rng, sample.labels), sample.scores)
    assert_row_heights_match_the_tally(backend, rows)


@pytest.mark.parametrize("spans", [2, 2048])
@pytest.mark.parametrize("size", [8192, 8193, 45_000])
@pytest.mark.parametrize("decimals", [-1, 0, 2, 9])
def test_sum_row_heights_across_tiles(backend, monkeypatch, decimals, size, spans):
    monkeypatch.setattr(tuning, "GPU_SPANS", spans)
    rng = np.random.default_rng(size)
    scores = rng.standard_normal(size).round(decimals).astype(np.float32)
    assert_row_heights_match_the_tally(
        backend, rows_of(backend, rng.integers(0, 2, size, np.uint8), scores)
    )


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("decimals", [0, 2, 9])
def test_count_pairs_between_the_small_and_large_methods(backend, dtype, decimals):
    rng = np.random.default_rng(decimals)
    scores = rng.standard_normal(20_001).round(decimals).astype(dtype)
    roles = rng.integers(0, 3, len(scores), np.uint8)
    wide = scores.astype(np.float64)  # NumPy 2.4 can misorder float16 under AVX-512
    pos, neg = wide[roles == 1], np.sort(wide[roles == 0])
    twice_u = neg.searchsorted(pos).sum() + neg.searchsorted(pos, "right").sum()
    assert backend.count_pairs(rows_of(backend, roles, scores)) == (twice_u, len(pos), len(neg))


@pytest.mark.parametrize("dtype", ["int16", "int32", "uint32", "int64", "uint64"])
def test_the_lowest_integer_is_not_taken_for_a_dropped_row(backend, dtype):
    limits, rng = np.iinfo(dtype), np.random.default_rng(0)
    scores = rng.choice(np.array([limits.min, limits.min + 1, limits.max], dtype), 20_001)
    roles = rng.integers(0, 3, len(scores), np.uint8)
    pos, neg = scores[roles == 1], np.sort(scores[roles == 0])
    twice_u = neg.searchsorted(pos).sum() + neg.searchsorted(pos, "right").sum()
    assert backend.count_pairs(rows_of(backend, roles, scores)) == (twice_u, len(pos), len(neg))


@given(binary_samples(["float16", "bfloat16", "int8", "int16", "uint16", "bool"]), generators)
def test_histogram_in_two_batches(backend, sample, rng):
    roles, counts = random_roles(rng, sample.labels), empty_histogram(backend)
    cut = rng.integers(1, len(roles))
    for batch in (slice(cut), slice(cut, None)):
        backend.add_to_histogram(rows_of(backend, roles[batch], sample.scores[batch]), counts)
    rows = rows_of(backend, roles, sample.scores)
    counted, general = backend.histogram_tally(counts, rows.format), backend.tally(rows, keys=True)
    for field in ("tp", "fp", "keys", "starts", "segments"):
        np.testing.assert_array_equal(
            to_numpy(getattr(counted, field)), to_numpy(getattr(general, field)), strict=True
        )


@given(multiclass_samples(SCORE_DTYPES), generators)
def test_tally_columns(backend, sample, rng):
    own_column, matrix = sample.labels.astype(np.int32), sample.scores[:, :-1]
    own_column[1:][rng.random(len(own_column) - 1) < rng.choice([0, 0.4])] = -1
    tally, has_nan = backend.tally_columns(*stored(backend, matrix), backend.asarray(own_column))
    assert not has_nan
    assert to_numpy(tally.segments).tolist() == list(range(matrix.shape[1]))
    for column, (start, stop) in enumerate(itertools.pairwise(to_numpy(tally.starts).tolist())):
        roles = np.where(own_column < 0, DROPPED, own_column == column).astype(np.uint8)
        general = backend.tally(rows_of(backend, roles, matrix[:, column]))
        assert steps(tally.tp[start:stop], tally.fp[start:stop]) == steps(general.tp, general.fp)


def histogram_of(rows):
    counts = empty_histogram(rows.backend)
    rows.backend.add_to_histogram(rows, counts)
    return rows.backend.histogram_tally(counts, rows.format)


RANKINGS = {
    "tally": lambda rows: rows.backend.tally(rows),
    "count_pairs": lambda rows: rows.backend.count_pairs(rows),
    "sum_row_heights": lambda rows: rows.backend.sum_row_heights(rows, every_standing),
    "histogram": histogram_of,
}


@pytest.mark.parametrize("primitive", RANKINGS.values(), ids=RANKINGS)
@pytest.mark.parametrize(("role", "score"), [(SUSPECT, 0.5), (0, np.nan), (1, -np.nan)])
def test_a_suspect_row_raises(primitive, role, score, backend):
    roles, scores = np.arange(50, dtype=np.uint8) % 2, np.arange(50, dtype=np.float16)
    roles[33], scores[33] = role, score
    with pytest.raises(SuspectRowsError):
        primitive(rows_of(backend, roles, scores))
