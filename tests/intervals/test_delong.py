"""DeLong's and Obuchowski's variances, against published values and sums over all pairs."""

import math

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import gpuauc
from tests.arrays import assert_close, real_scores, reference_table
from tests.outcomes import refuses, warns_undefined
from tests.strategies import binary_samples, generators

Y, A, B = [0, 0, 1, 0, 1, 1], np.array([1.0, 2, 3, 4, 5, 6]), np.array([1.0, 4, 3, 5, 2, 6])


def outcomes(labels, scores):
    """For each positive and each negative: 1 if ordered rightly, and one half for a tie."""
    pos, neg = scores[labels][:, None], scores[~labels]
    return (pos > neg) + (pos == neg) / 2


def obuchowski(table, labels, weights, clusters):
    """Her S10 / M + S01 / N + 2 S11 / MN, which with a row per cluster is DeLong's variance."""
    pos, neg = (weights[side] / weights[side].sum() for side in (labels, ~labels))
    mean, names = pos @ table @ neg, np.unique(clusters)
    member_pos, member_neg = (names[:, None] == clusters[side] for side in (labels, ~labels))
    v10, v01 = member_pos @ (pos * (table @ neg - mean)), member_neg @ (neg * (pos @ table - mean))
    counts = member_pos.any(axis=1).sum(), member_neg.any(axis=1).sum(), len(names)
    assume(min(counts) > 1)
    terms = v10 @ v10, v01 @ v01, 2 * v10 @ v01
    return mean, sum(term * n / (n - 1) for term, n in zip(terms, counts, strict=True))


@pytest.mark.filterwarnings("ignore:The interval has zero width")
@given(
    sample=binary_samples(("float16", "float64", "int64"), (None, None, "counts", "float32")),
    rng=generators,
    is_clustered=st.booleans(),
)
def test_variances_match_sums_over_pairs(device, any_block_size, sample, rng, is_clustered):
    labels, a, weights = sample
    b, size = rng.normal(labels).round(1), len(labels)
    clusters = rng.integers(0, 12, size) * 10**12 if is_clustered else np.arange(size)
    options = {"sample_weight": weights, "clusters": clusters if is_clustered else None}
    weights = np.ones(size) if weights is None else weights.astype(np.float64)
    kept = weights > 0
    rows = labels[kept].astype(bool), weights[kept], clusters[kept]
    first, second = (outcomes(rows[0], scores[kept]) for scores in (a, b))

    expected = obuchowski(first, *rows)
    interval = gpuauc.confidence_interval(labels, a, device=device, **options)
    assert_close([interval.estimate, interval.standard_error**2], expected)
    result = gpuauc.compare(labels, a, b, device=device, **options)
    assert_close([result.difference, result.standard_error**2], obuchowski(first - second, *rows))


def test_hanley_and_mcneil(device):
    counts = [33, 6, 6, 11, 2, 3, 2, 2, 11, 33]
    labels, ratings = np.repeat([0] * 5 + [1] * 5, counts), np.repeat([1, 2, 3, 4, 5] * 2, counts)
    interval = gpuauc.confidence_interval(labels, ratings, device=device)
    assert interval.estimate == 2642 / 2958
    assert interval.standard_error == pytest.approx(0.030724408, abs=5e-10)
    assert gpuauc.evaluate(labels, ratings, device=device).confidence_interval() == interval


def test_published_values_of_proc(device):
    table = reference_table("aSAH")
    labels = np.char.strip(table["outcome"], '"') == "Poor"
    wfns, ndka = (
        gpuauc.confidence_interval(labels, table[name], method="delong", device=device)
        for name in ("wfns", "ndka")
    )
    assert_close([wfns.estimate, wfns.standard_error**2], [0.823678861788618, 0.00146991470882363])
    assert_close([ndka.estimate, ndka.standard_error**2], [0.611957994579946, 0.0031908105493913])
    assert_close([ndka.low, ndka.high], [0.501244999271703, 0.722670989888189])
    result = gpuauc.compare(labels, table["wfns"], table["ndka"], method="delong", device=device)
    assert_close([result.statistic, result.pvalue], [2.79777591868904, 0.00514557970691098])


@pytest.mark.parametrize(
    ("name", "aucs", "pvalue"),
    [
        ("cancer", [0.9914620006, 0.9848213345], 0.3160150),
        ("randhie", [0.6748709194, 0.7370905751], 2.09713e-9),
    ],
)
def test_two_real_models(to_device, name, aucs, pvalue):
    data = real_scores("two_models")
    result = gpuauc.compare(*(to_device(data[f"{name}_{part}"]) for part in "yab"), method="delong")
    assert_close(result[:2], aucs, 1e-10)
    assert result.pvalue == pytest.approx(pvalue, rel=3e-6)


def test_tokens_of_a_document_are_not_independent(device):
    data = real_scores("llm_tokens")
    rows = data["correct_fp32"], data["conf_fp32"]
    tokens, documents = (
        gpuauc.confidence_interval(*rows, clusters=clusters, ignore_index=-100, device=device)
        for clusters in (None, np.arange(320)[:, None])
    )
    assert 1.19 < documents.standard_error / tokens.standard_error < 1.29


@pytest.mark.parametrize("weight", [0.1, 2**32, 1e200, 1e-200])
def test_scaling_weights_changes_nothing(device, weight):
    options = {"sample_weight": np.full(6, weight), "device": device}
    assert_close(gpuauc.confidence_interval(Y, A, **options), gpuauc.confidence_interval(Y, A))
    assert_close(gpuauc.compare(Y, A, B, **options), gpuauc.compare(Y, A, B))


def test_one_sided_tests(device):
    both = gpuauc.compare(Y, A, B, confidence_level=0.9, device=device)
    greater = gpuauc.compare(Y, A, B, alternative="greater", device=device)
    less = gpuauc.compare(Y, A, B, alternative="less", device=device)
    assert both.difference > 0
    assert_close([greater.pvalue, less.pvalue], [both.pvalue / 2, 1 - both.pvalue / 2])
    assert_close([greater.low, greater.high, less.low, less.high], [both.low, 1, -1, both.high])


@pytest.mark.parametrize("method", ["delong", "bootstrap"])
@pytest.mark.parametrize("weights", [None, [0.1, 0.7, 0.3, 0.2, 0.9, 0.6]])
class TestDegenerateRows:
    @pytest.fixture
    def options(self, device, method, weights):
        return {"device": device, "method": method, "sample_weight": weights, "n_resamples": 20}

    def test_a_model_against_itself(self, options):
        result = gpuauc.compare(Y, A, (A / 2).astype(np.float16), **options)
        assert (result.difference, result.pvalue) == (0, 1)

    def test_models_that_differ_only_within_a_class(self, options):
        with warns_undefined():
            result = gpuauc.compare(Y, A, [2, 1, 3, 4, 6, 5], **options)
        assert (result.difference, result.pvalue) == (0, 1)

    def test_zero_width_warns(self, options):
        with warns_undefined():
            assert gpuauc.confidence_interval(Y, Y, **options) == (1, 1, 1, 0)
        with warns_undefined():
            assert gpuauc.compare(Y, Y, [7] * 6, **options).statistic == math.inf

    def test_too_few_rows_or_clusters(self, options):
        with warns_undefined():
            assert np.isnan(gpuauc.confidence_interval([0] * 6, A, **options)).all()
        with warns_undefined():
            assert np.isnan(gpuauc.compare([1] * 6, A, B, **options)).all()
        for labels, clusters in ([0, 0, 0, 1, 0, 0], None), (Y, list("abcacc")):
            with warns_undefined():
                interval = gpuauc.confidence_interval(labels, A, clusters=clusters, **options)
            assert np.isnan(interval).tolist() == [False, True, True, True]


def test_a_row_masked_for_one_model_is_dropped_for_both(device):
    a, b = np.append(A, math.nan), np.ma.masked_invalid(np.append(B, math.nan))
    assert_close(gpuauc.compare([*Y, 1], a, b, device=device), gpuauc.compare(Y, A, B))


def test_bad_input(device):
    with refuses("score_b", "NaN", "1 of 6"):
        gpuauc.compare(Y, A, [1, 2, math.nan, 4, 5, 6], device=device)
    with refuses("score_a", "NaN"):
        gpuauc.compare(Y, A * math.nan, B, device=device)
    with refuses("score_b", 6, 5):
        gpuauc.compare(Y, A, B[:5], device=device)
    with refuses("clusters", 6, 2):
        gpuauc.confidence_interval(Y, A, clusters=[1, 2], device=device)
    with refuses("empty"):
        gpuauc.compare([], [], [], clusters=[], device=device)
    with refuses("empty", "mask"):
        gpuauc.compare(Y, A, B, mask=[0] * 6, device=device)
    with refuses("sample_weight", "gpuauc.confidence_interval"):
        gpuauc.evaluate(Y, A, sample_weight=A, device=device).confidence_interval()


@pytest.mark.parametrize(
    ("options", "mentions"),
    [
        ({"confidence_level": 95}, ["confidence_level", "(0, 1)", 0.95]),
        ({"confidence_level": 1}, ["confidence_level", "(0, 1)"]),
        ({"metric": "f1"}, ["roc_auc", "average_precision", "tpr_at_fpr"]),
        ({"method": "bca"}, ["auto", "delong", "bootstrap"]),
        ({"alternative": "better"}, ["two-sided", "greater", "less"]),
        ({"method": "delong", "max_fpr": 0.1}, ["max_fpr", "bootstrap"]),
        ({"metric": "tpr_at_fpr"}, ["max_fpr"]),
        ({"metric": "average_precision", "max_fpr": 0.1}, ["max_fpr", "roc_auc"]),
        ({"n_resamples": 10**9}, ["n_resamples", "1,000,000"]),
        ({"n_resamples": 1}, ["n_resamples", 2]),
        ({"rng": -1}, ["rng", "numpy.random.Generator"]),
    ],
)
def test_bad_options(options, mentions):
    with refuses(*mentions):
        gpuauc.compare(Y, A, B, **options)


@pytest.mark.parametrize("level", [1e-20, 0.01, 0.5, 1 - 2**-53])
@pytest.mark.parametrize("alternative", ["two-sided", "greater", "less"])
@pytest.mark.filterwarnings("ignore:The interval has zero width")
def test_an_interval_is_ordered_and_possible_at_any_level(level, alternative, device):
    options = {"alternative": alternative, "confidence_level": level, "device": device}
    for a, b in (A, -A), (-A, A):
        result = gpuauc.compare(Y, a, b, **options)
        assert -1 <= result.low <= result.high <= 1
