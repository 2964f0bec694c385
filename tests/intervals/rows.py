"""Rows and options that several tests of intervals share."""

import numpy as np

import gpuauc

METRICS = {
    "roc_auc": {},
    "partial": {"max_fpr": 0.237},
    "average_precision": {"metric": "average_precision"},
    "tpr_at_fpr": {"metric": "tpr_at_fpr", "max_fpr": 0.1},
    "fpr_at_tpr": {"metric": "fpr_at_tpr", "min_tpr": 0.9},
    "eer": {"metric": "eer"},
}


def scored_rows(n):
    """Labels, and two models' scores."""
    rng = np.random.default_rng(0)
    labels = rng.random(n) < 0.3
    return labels, rng.normal(labels), rng.normal(labels)


def area(labels, scores, weights, metric="roc_auc", **options):
    """What the ``*_score`` function of a metric gives."""
    if metric == "average_precision":
        function = gpuauc.average_precision_score
    else:
        function, options = gpuauc.roc_auc_score, {"multi_class": "ovr"} | options
    return function(labels, scores, sample_weight=weights, device="cpu", **options)


def numerical_influences(of_weights, weights):
    """The derivative of a metric with respect to the logarithm of each row's weight."""
    steps = 1e-5 * np.diag(weights)
    return np.array([of_weights(weights + x) - of_weights(weights - x) for x in steps]) / 2e-5
