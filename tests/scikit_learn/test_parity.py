"""The same values, shapes, dtypes and order as scikit-learn, wherever it accepts the input.

Two differences are deliberate: no class is guessed, and there is no average precision of 0 for want
of positives.
"""

import functools
import inspect
import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import datasets, metrics
from sklearn.linear_model import LogisticRegression
from sklearn.metrics._base import _average_binary_score
from sklearn.model_selection import cross_val_score

import gpuauc
from tests.arrays import assert_close
from tests.strategies import binary_samples, generators

AREAS = ["roc_auc_score", "average_precision_score"]
CURVES = ["roc_curve", "precision_recall_curve", "det_curve", "confusion_matrix_at_thresholds"]


def call(function, *arrays, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = function(*arrays, **options)
    return result, [warning.category for warning in caught]


@pytest.fixture(autouse=True)
def _their_average_precision_is_nan_without_positives(monkeypatch):
    def averaged(binary_metric, *arguments, **options):
        def metric(*rows, **weights):
            value, caught = call(binary_metric, *rows, **weights)
            return np.nan if caught else value

        return _average_binary_score(metric, *arguments, **options)

    monkeypatch.setattr("sklearn.metrics._ranking._average_binary_score", averaged)


def assert_parity(name, *arrays, device, ours=(), **options):
    expected, their_warnings = call(getattr(metrics, name), *arrays, **options)
    options |= dict(ours, device=device)
    result, our_warnings = call(getattr(gpuauc, name), *arrays, **options)
    assert our_warnings in ([], [gpuauc.UndefinedMetricWarning])
    if name in AREAS:
        assert_close(result, expected)
        assert our_warnings or not np.isnan(result).any()
        return
    assert type(result) is tuple
    assert bool(our_warnings) == bool(their_warnings)
    for part, expected_part in zip(result, expected, strict=True):
        assert part.dtype == expected_part.dtype
        assert_close(part, expected_part)


@pytest.mark.parametrize("name", [*AREAS, *CURVES, "auc"])
def test_signatures_extend_scikit_learns(name):
    ours = inspect.signature(getattr(gpuauc, name)).parameters
    theirs = inspect.signature(getattr(metrics, name)).parameters

    def positional(parameters):
        return [p.name for p in parameters.values() if p.kind is p.POSITIONAL_OR_KEYWORD]

    assert positional(ours) == positional(theirs)
    for parameter in theirs.values():
        default = None if parameter.name == "pos_label" else parameter.default
        assert ours[parameter.name].default == default


@pytest.mark.parametrize("name", CURVES)
@pytest.mark.usefixtures("any_block_size")
@given(
    binary_samples(
        ["float16", "float32", "float64", "int8", "int64", "uint16", "bool"],
        [None, None, "counts"],  # which points of a straight line are dropped depends on rounding
        ["probabilities", "logits"],
    ),
    st.booleans(),
)
def test_curves(name, device, sample, drop):
    labels, scores, weights = sample
    options = {} if name.startswith("confusion") else {"drop_intermediate": drop}
    assert_parity(name, labels, scores, sample_weight=weights, device=device, **options)


@pytest.mark.parametrize("name", CURVES)
@given(binary_samples(weightings=["float32", "float64"], spreads=["logits"]))
def test_curves_with_fractional_weights(name, device, sample):
    labels, scores, weights = sample
    assert_parity(name, labels, scores, sample_weight=weights, device=device)


@pytest.mark.parametrize("name", [*AREAS, *CURVES])
@pytest.mark.parametrize(
    "classes", [(0,), (1,), (-1,), (2,), (0, 1), (-1, 1), (1, 2), (0, 2), ("a", "b"), (0, 1, 2)]
)
@pytest.mark.parametrize("weights", [None, [1, 0, 2, 0, 1, 0], [0, 1, 0, 2, 0, 1]])
def test_label_sets_and_the_positive_class(name, classes, weights, device):
    labels, scores = np.resize(classes, 6), np.array([0.1, 0.4, 0.4, 0.3, 0.2, 0.9])
    choices = [{}] if name == "roc_auc_score" else [{}, *({"pos_label": c} for c in (*classes, 5))]
    kept = np.flatnonzero(weights or labels == labels)
    for options in choices:
        # gpuauc judges only the kept rows, and treats all four curves alike.
        theirs, their_options = labels[kept], {"sample_weight": weights and np.take(weights, kept)}
        if name == "det_curve" and options:
            theirs = theirs == options["pos_label"]
        else:
            their_options |= options
        try:
            expected, _ = call(getattr(metrics, name), theirs, scores[kept], **their_options)
        except (TypeError, ValueError):
            expected = None
        if not (options or {*labels[kept]} <= {0, 1} or {*labels[kept]} <= {-1, 1}):
            expected = None
        ours = functools.partial(getattr(gpuauc, name), sample_weight=weights, device=device)
        if expected is None or (name == "det_curve" and np.isnan(expected).any()):
            with pytest.raises((TypeError, ValueError)):
                call(ours, labels, scores, **options)
        elif name in AREAS:
            assert_close(call(ours, labels, scores, **options)[0], expected)
        else:
            result, _ = call(ours, labels, scores, **options)
            for part, expected_part in zip(result, expected, strict=True):
                assert_close(part, expected_part)


@pytest.mark.parametrize("name", AREAS)
@pytest.mark.parametrize("average", [None, "macro", "weighted", "micro", "samples"])
@given(generators, st.booleans())
def test_multilabel_with_undefined_rows_and_columns(name, average, device, rng, weighted):
    shape = rng.integers(2, 6, 2)
    labels, scores = (rng.random(shape) < rng.random()).astype(int), rng.random(shape).round(1)
    labels[0, 0] = 1  # with no positive at all, scikit-learn's weighted ROC AUC is 0 and ours NaN
    weights = np.append(1, rng.integers(0, 3, shape[0] - 1)) if weighted else None
    assert_parity(name, labels, scores, average=average, sample_weight=weights, device=device)


@pytest.mark.parametrize(
    ("multi_class", "average"),
    [("ovr", a) for a in (None, "macro", "weighted", "micro")]
    + [("ovo", "macro"), ("ovo", "weighted")],
)
@given(generators, st.booleans())
def test_multiclass_with_absent_classes(multi_class, average, device, rng, weighted):
    labels, scores = np.append([0, 2], rng.integers(0, 4, 5)), rng.dirichlet(np.ones(4), 7)
    options = {"multi_class": multi_class, "average": average, "labels": [0, 1, 2, 3]}
    if weighted and multi_class == "ovr":
        options["sample_weight"] = np.append(1, rng.integers(0, 3, 6))
    assert_parity("roc_auc_score", labels, scores, device=device, **options)


@pytest.mark.parametrize("average", [None, "macro", "weighted", "micro", "samples"])
@given(generators, st.booleans())
def test_multiclass_average_precision(average, device, rng, weighted):
    labels, scores = np.append([3, 5, 8], rng.choice([3, 5, 8], 5)), rng.random((8, 3)).round(1)
    weights = np.append(1, rng.integers(0, 3, 7)) if weighted else None
    options = {"average": average, "sample_weight": weights, "device": device}
    assert_parity("average_precision_score", labels, scores, ours={"softmax": False}, **options)


@pytest.mark.parametrize("name", AREAS)
@pytest.mark.parametrize("average", [None, "weighted", "micro", "samples"])
def test_binary_input_ignores_average(name, average, device):
    assert_parity(name, [0, 1, 0, 1], [1, 2, 3, 4], average=average, device=device)


@pytest.mark.parametrize(
    ("name", "classes", "options"),
    [
        ("roc_auc_score", ["no", "yes"], {"pos_label": "no"}),
        ("roc_auc_score", [1, 2], {"pos_label": 2}),
        ("roc_auc_score", [-1, 1], {}),
        ("roc_auc_score", [0, 1], {"max_fpr": 0.2}),
        ("roc_auc_score", ["a", "b", "c"], {"multi_class": "ovo"}),
        ("average_precision_score", [0, 1], {}),
        ("average_precision_score", [1, 2], {"pos_label": 1}),
        ("average_precision_score", ["no", "yes"], {"pos_label": "no"}),
        ("average_precision_score", [0, 1, 2], {}),
    ],
    ids=str,
)
def test_make_scorer(name, classes, options, device):
    features, labels = datasets.make_blobs(90, centers=len(classes), cluster_std=6, random_state=0)

    def cross_validate(module, **options):
        scorer = metrics.make_scorer(
            getattr(module, name), response_method="predict_proba", **options
        )
        data = features, np.array(classes)[labels]
        return cross_val_score(
            LogisticRegression(), *data, scoring=scorer, cv=2, error_score="raise"
        )

    # Their ROC AUC has no pos_label: it scores the greater class, which gives the same area.
    theirs = {k: v for k, v in options.items() if (name, k) != ("roc_auc_score", "pos_label")}
    assert_close(
        cross_validate(gpuauc, device=device, **options), cross_validate(metrics, **theirs)
    )
