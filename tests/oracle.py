"""The metrics by their definitions, in exact fractions: slow, obvious, and with no sort of rows.

Labels are truthy for a positive. An undefined value is NaN.
"""

import math
from fractions import Fraction
from itertools import pairwise

import numpy as np


def _python_numbers(values):
    array = np.asarray(values)
    return (array.astype(np.float64) if array.dtype.name == "bfloat16" else array).ravel().tolist()


def _classes(labels, scores, weights):
    """The (score, weight) pairs of the positives and of the negatives."""
    labels, scores = _python_numbers(labels), _python_numbers(scores)
    weights = [1] * len(labels) if weights is None else map(Fraction, _python_numbers(weights))
    rows = [row for row in zip(labels, scores, weights, strict=True) if row[2]]
    return [(s, w) for y, s, w in rows if y], [(s, w) for y, s, w in rows if not y]


def _weight(rows, threshold=-math.inf):
    return sum(weight for score, weight in rows if score >= threshold)


def roc_auc(labels, scores, weights=None):
    """The chance that a positive outscores a negative, with a tie as one half."""
    positives, negatives = _classes(labels, scores, weights)
    if not positives or not negatives:
        return math.nan
    twice_won = sum(
        p_weight * sum(n_weight * ((p > n) + (p >= n)) for n, n_weight in negatives)
        for p, p_weight in positives
    )
    return Fraction(twice_won, 2 * _weight(positives) * _weight(negatives))


def average_precision(labels, scores, weights=None):
    """The mean, over the positives, of the precision at each one's score."""
    positives, negatives = _classes(labels, scores, weights)
    if not positives:
        return math.nan
    total = sum(
        weight * Fraction(_weight(positives, score), _weight(positives + negatives, score))
        for score, weight in positives
    )
    return total / _weight(positives)


def counts_at_thresholds(labels, scores, weights=None):
    """``(threshold, tp, fp)`` of the rule ``score >= threshold``, for each score from the top."""
    positives, negatives = _classes(labels, scores, weights)
    thresholds = sorted({score for score, _ in positives + negatives}, reverse=True)
    return [(t, _weight(positives, t), _weight(negatives, t)) for t in thresholds]


def partial_roc_auc(labels, scores, weights=None, *, max_fpr):
    """McClish's standardised area under the ROC curve from FPR 0 to ``max_fpr``."""
    counts = counts_at_thresholds(labels, scores, weights)
    _, pos, neg = counts[-1]
    if not pos or not neg:
        return math.nan
    limit = Fraction(max_fpr)
    points = [(0, 0), *((Fraction(fp, neg), Fraction(tp, pos)) for _, tp, fp in counts)]
    area = 0
    for (x0, y0), (x1, y1) in pairwise(points):
        width = min(x1, limit) - x0
        if width > 0:
            area += width * (y0 + (y1 - y0) * width / (x1 - x0) / 2)
    chance = limit**2 / 2
    return (1 + (area - chance) / (limit - chance)) / 2
