"""The installed scikit-learn's own ``test_ranking.py``, run against gpuauc's functions.

An error or warning must be of the kind that a test expects, but may be worded differently. Every
other assertion stands, except in the tests listed in ``DIFFERENCES``, which must fail.
"""

import functools
import importlib.util
import re
from unittest import mock

import pytest
import sklearn.exceptions
import sklearn.metrics

import gpuauc

# How each one fails, and why. ``Failed`` is an expected error or warning that did not come.
Failed = pytest.fail.Exception
DIFFERENCES = {
    "test_multiclass_ovo_roc_auc_toydata": (Failed, "one-vs-one takes average=None"),
    "test_precision_recall_curve_toydata": (
        AssertionError,
        "with no positives, AP is NaN and not 0",
    ),
    "test_confusion_matrix_at_thresholds_implicit_bytes_pos_label": (
        ValueError,
        "bytes are labels like any other, so the error asks for pos_label",
    ),
    "test_confusion_matrix_at_thresholds_positional_args_deprecation": (
        Failed,
        "pos_label is already keyword-only",
    ),
}

# scikit-learn does not run its tests with warnings as errors.
pytestmark = pytest.mark.filterwarnings("ignore::gpuauc.UndefinedMetricWarning")

FUNCTIONS = [
    "roc_auc_score",
    "average_precision_score",
    "roc_curve",
    "precision_recall_curve",
    "det_curve",
    "confusion_matrix_at_thresholds",
]
OTHER_METRICS = re.compile(
    "coverage|dcg|label_ranking|lrap|metric_at_thresholds|ranking_appropriate|ranking_loss"
    "|sort_inputs|top_k_acc"
)
_options = {}


def _on_the_tested_device(function):
    return functools.wraps(function)(lambda *args, **kwargs: function(*args, **kwargs, **_options))


class _AnyWording:
    def __getattr__(self, name):
        return getattr(pytest, name)

    def raises(self, kind, match=None):
        return pytest.raises(kind)

    def warns(self, kind, match=None):
        return pytest.warns(kind)


def _their_tests():
    spec = importlib.util.find_spec("sklearn.metrics.tests.test_ranking")
    module = importlib.util.module_from_spec(spec)
    ours = {name: _on_the_tested_device(getattr(gpuauc, name)) for name in FUNCTIONS}
    with mock.patch.multiple(sklearn.metrics, auc=gpuauc.auc, **ours):
        spec.loader.exec_module(module)
    module.pytest = _AnyWording()
    module.UndefinedMetricWarning = gpuauc.UndefinedMetricWarning
    return {
        name: test
        for name, test in vars(module).items()
        if name.startswith("test_") and not OTHER_METRICS.search(name)
    }


THEIR_TESTS = _their_tests()
globals().update(THEIR_TESTS)


@pytest.fixture
def global_random_seed():
    return 42


@pytest.fixture(autouse=True)
def _prepare(request, device, monkeypatch):
    monkeypatch.setitem(_options, "device", device)
    if request.node.originalname in DIFFERENCES:
        kind, reason = DIFFERENCES[request.node.originalname]
        request.applymarker(pytest.mark.xfail(raises=kind, reason=reason))
    if "must be ordered" in request.node.name:
        request.applymarker(pytest.mark.xfail(raises=Failed, reason="labels may be in any order"))


def test_their_tests_were_found_and_call_gpuauc():
    assert len(THEIR_TESTS) > 35
    assert set(DIFFERENCES) <= set(THEIR_TESTS)
    their_names = THEIR_TESTS["test_roc_curve"].__globals__
    assert all(their_names[name].__module__.startswith("gpuauc") for name in FUNCTIONS)
