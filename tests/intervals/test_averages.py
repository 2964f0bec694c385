"""Intervals and comparisons for multi-class and multilabel averages."""

import numpy as np
import pytest

import gpuauc
from tests.arrays import assert_close
from tests.intervals.rows import METRICS, area, numerical_influences
from tests.outcomes import refuses, warns_undefined

N_ROWS = 150


def columns(*, multilabel=False):
    """Labels, and two models' logits. The rarest column is the easiest."""
    rng = np.random.default_rng(0)
    labels = rng.choice(3, N_ROWS, p=[0.5, 0.3, 0.2])
    is_positive = labels[:, np.newaxis] == np.arange(3)
    if multilabel:
        labels = is_positive = is_positive | (rng.random((N_ROWS, 3)) < 0.2)
    return labels, *rng.normal(is_positive * [0, 1, 3], size=(2, N_ROWS, 3))


AVERAGES = {
    "macro": {"softmax": True},
    "weighted": {"average": "weighted", "softmax": False},
    "micro": {"average": "micro", "softmax": False},
    "ovo": {"multi_class": "ovo", "softmax": True},
    "ovo weighted": {"multi_class": "ovo", "average": "weighted", "softmax": False},
    "partial": {"max_fpr": 0.237, "softmax": False},
    "precision": {"metric": "average_precision", "average": "weighted", "softmax": False},
    "labels macro": {"average": "macro"},
    "labels precision": {"average": "macro", "metric": "average_precision"},
    "labels micro": {"average": "micro", "metric": "average_precision"},
    "labels samples": {"average": "samples", "undefined": "skip"},
}


@pytest.mark.parametrize("name", AVERAGES)
@pytest.mark.parametrize("design", ["plain", "weighted and clustered"])
def test_variances_are_those_of_numerical_derivatives(device, name, design):
    """To within the correction for few units, which is 1 to 3% here."""
    labels, *models = columns(multilabel=name.startswith("labels"))
    options, weights, clusters = AVERAGES[name], np.ones(N_ROWS), np.arange(N_ROWS)
    if not options.get("softmax"):  # whose ties depend on a device's rounding
        models = np.round(models, 1)
    keywords = options | {"device": device}
    if design != "plain":
        weights, clusters = clusters % 4 / 2, np.argsort(models[0][:, 0]).argsort() // 3
        keywords |= {"sample_weight": weights, "clusters": clusters}
    a, b = (
        numerical_influences(lambda w, s=scores: area(labels, s, w, **options), weights)
        for scores in models
    )
    alone = gpuauc.confidence_interval(labels, models[0], **keywords)
    paired = gpuauc.compare(labels, *models, **keywords)
    assert_close(paired[:2], [area(labels, scores, weights, **options) for scores in models])
    assert alone.low < alone.estimate == paired.estimate_a < alone.high
    for result, terms in (alone, a), (paired, a - b):
        assert 1 < result.standard_error / np.linalg.norm(np.bincount(clusters, terms)) < 1.035


@pytest.mark.parametrize("options", METRICS.values(), ids=METRICS)
def test_copies_of_a_column_vary_as_it_does(device, tiny_blocks, options):
    labels, scores, _ = (array[:60, 1] for array in columns(multilabel=True))
    options = options | {"device": device}
    binary = gpuauc.confidence_interval(labels, scores, **options)
    copies = (np.stack([array] * 3, axis=1) for array in (labels, scores))
    average = gpuauc.confidence_interval(*copies, average="macro", **options)
    assert_close(average[::3], binary[::3])


def test_delong_is_the_plain_normal_interval(device):
    labels, scores, _ = columns()
    options = {"softmax": True, "device": device}
    default = gpuauc.confidence_interval(labels, scores, **options)
    delong = gpuauc.confidence_interval(labels, scores, method="delong", **options)
    margin = 1.959963984540054 * default.standard_error
    assert_close(delong[1:3], [default.estimate - margin, default.estimate + margin])


def test_equal_shapes_are_pooled_unless_an_average_is_named(device):
    labels, scores, _ = columns(multilabel=True)
    flat = gpuauc.confidence_interval(labels.ravel(), scores.ravel(), device=device)
    assert gpuauc.confidence_interval(labels, scores, device=device) == flat


def test_masked_cells_and_absent_labels_take_no_part(device):
    labels, scores, _ = columns(multilabel=True)
    options = {"average": "macro", "device": device}
    expected = gpuauc.confidence_interval(labels, scores, **options)
    labels, scores = np.pad(labels, [(0, 5), (0, 1)]), np.pad(scores, [(0, 5), (0, 1)])
    mask = np.broadcast_to(np.arange(N_ROWS + 5)[:, np.newaxis] < N_ROWS, labels.shape)
    skipped = gpuauc.confidence_interval(labels, scores, mask=mask, undefined="skip", **options)
    assert_close(skipped, expected)
    with warns_undefined():
        assert np.isnan(gpuauc.confidence_interval(labels, scores, **options)).all()


def test_a_label_with_one_positive_widens_the_interval(device):
    labels, scores, _ = columns(multilabel=True)
    labels[:, 0] = np.arange(N_ROWS) == 0
    interval = gpuauc.confidence_interval(labels, scores, average="macro", device=device)
    assert interval.standard_error > 0.5 / 3
    with warns_undefined():
        interval = gpuauc.confidence_interval([0, 1, 2], np.eye(3), device=device)
    assert np.isnan(interval).tolist() == [False, True, True, True]


def test_bad_input(device):
    labels, a, b = columns()
    with refuses("y_score", "softmax"):
        gpuauc.confidence_interval(labels, a, device=device)
    with refuses("bootstrap", "binary", "auto"):
        gpuauc.confidence_interval(labels, a, softmax=True, method="bootstrap", device=device)
    with refuses("average", "macro"):
        gpuauc.confidence_interval(labels, a, softmax=True, average=None, device=device)
    with refuses("score_b", 3, 2):
        gpuauc.compare(labels, a, b[:, :2], softmax=True, device=device)
    with refuses("ovo", "ovr"):
        gpuauc.compare(labels, a, b, metric="eer", multi_class="ovo", device=device)
    b[3, 1] = np.nan
    with refuses("score_b", "NaN"):
        gpuauc.compare(labels, a, b, softmax=False, device=device)
