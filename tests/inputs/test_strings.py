"""Strings and dictionary-encoded columns, from every library."""

import tracemalloc

import numpy as np
import pytest

from gpuauc import grouped_roc_auc, roc_auc_score
from tests.outcomes import refuses

pa = pytest.importorskip("pyarrow")
pd = pytest.importorskip("pandas")
pl = pytest.importorskip("polars")


def encoded(values, nulls="mask"):
    return pa.array(values).dictionary_encode(nulls)


def in_two_chunks(values, nulls="mask"):
    return pa.chunked_array([encoded(values[:2], nulls), encoded(values[2:], nulls)])


DICTIONARIES = {
    "array": encoded,
    "one chunk": lambda values: pa.chunked_array([encoded(values)]),
    "two chunks": in_two_chunks,
    "null in the dictionary": lambda values: in_two_chunks(values, "encode"),
    "table": lambda values: pa.table({"x": in_two_chunks(values)}),
    "record batch": lambda values: pa.record_batch({"x": encoded(values)}),
    "list of chunks": lambda values: [in_two_chunks(values)[i : i + 1] for i in range(len(values))],
    "extension": lambda values: pa.chunked_array(
        [pa.opaque(encoded(values).type, "a", "b").wrap_array(encoded(values))]
    ),
    "pandas over Arrow": lambda values: pd.Series(
        pd.arrays.ArrowExtensionArray(in_two_chunks(values))
    ),
    "pandas": pd.Categorical,
}


@pytest.mark.parametrize("make", DICTIONARIES.values(), ids=DICTIONARIES)
def test_a_null_in_a_dictionary_is_missing(make):
    labels, scores, mask = [0, 0, 1, 1], [0.1, 0.2, 0.8, 0.9], [True, False, True, True]
    for with_null in [0.1, None, 0.8, 0.9], [1, None, 8, 9]:
        with refuses("y_score", "NaN"):
            roc_auc_score(labels, make(with_null))
        assert roc_auc_score(labels, make(with_null), mask=mask) == 1
    for with_null in [0, None, 1, 1], [False, None, True, True]:
        with refuses("y_true", "missing"):
            roc_auc_score(make(with_null), scores)
    with refuses("sample_weight"):
        roc_auc_score(labels, scores, sample_weight=make([1.0, None, 2.0, 3.0]))
    for with_null in [7, None, 7, 7], ["a", None, "a", "a"], [b"a", None, b"a", b"a"]:
        with refuses("groups", "missing"):
            grouped_roc_auc(labels, scores, make(with_null))


def test_a_dictionary_that_repeats_a_value_makes_one_group():
    groups = pa.DictionaryArray.from_arrays([0, 1, 2, 2], ["b", "b", "a"])
    result = grouped_roc_auc([0, 1, 0, 1], [1, 2, 4, 3], groups)
    assert (result.groups.tolist(), result.values.tolist()) == (["a", "b"], [0, 1])


COLUMNS = {
    "list": list,
    "nested list": lambda keys: [[key] for key in keys],
    "objects": lambda keys: np.array(keys, object),
    "StringDType": lambda keys: np.array(keys, "T"),
    "pandas": pd.Series,
    "pandas over Arrow": lambda keys: pd.Series(keys, dtype="string[pyarrow]"),
    "pandas categories": pd.Categorical,
    "polars": pl.Series,
    "polars categories": lambda keys: pl.Series(keys, dtype=pl.Categorical),
    "Arrow": lambda keys: pa.chunked_array([keys[:5], keys[5:]]),
    "Arrow dictionary": in_two_chunks,
    "Arrow table": lambda keys: pa.table({"x": keys}),
}


@pytest.mark.usefixtures("any_block_size")
@pytest.mark.parametrize("make", [np.array, *COLUMNS.values()], ids=["fixed width", *COLUMNS])
def test_string_groups_match_their_numbers(make):
    """There are enough names for many to share a slot of the hash table."""
    rng = np.random.default_rng(0)
    names = sorted(f"{'é' * (n % 3)}user{n}" for n in range(300))
    numbers, labels, scores = rng.permutation(900) % 300, rng.integers(0, 2, 900), rng.random(900)
    result = grouped_roc_auc(labels, scores, make([names[n] for n in numbers]))
    assert result.groups.tolist() == names
    np.testing.assert_array_equal(result.values, grouped_roc_auc(labels, scores, numbers).values)


@pytest.mark.parametrize(
    "make",
    [*COLUMNS.values(), lambda keys: [key.encode() for key in keys], lambda keys: [0, *keys[1:]]],
    ids=[*COLUMNS, "bytes", "a number first"],
)
def test_one_long_key_does_not_widen_the_others(make):
    size = 20_000
    groups = make([*(f"k{n // 2}" for n in range(size - 2)), "z" * 2000, "z" * 2000])
    labels = np.arange(size) % 2
    tracemalloc.start()
    try:
        result = grouped_roc_auc(labels, labels, groups)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert len(result.groups[-1]) == 2000
    assert peak < 500 * size  # padded, the distinct keys alone would take 1,000 bytes a row or more
