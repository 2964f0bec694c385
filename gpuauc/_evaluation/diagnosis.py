"""The mistakes behind a surprising AUC, and what to do about each."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from gpuauc._evaluation.calibration import Bins

FEW_ROWS = 30  # in the smaller class
SIGNIFICANT = 2.5  # standard errors: chance goes that far below 0.5 once in 160 times
CHANCE_MARGIN = 0.05
WRONG_COLUMN = 0.15  # of ROC AUC, that another column gains
MANY_TIES = 0.01  # of the positive-negative pairs
RANKS_WELL = 0.7
RARE = 0.05
POOR_PRECISION = 0.5
CALIBRATION_GAP = 0.05  # or a fifth of the rarer class's share, if that is less


class Finding(NamedTuple):
    """Something that `Evaluation.diagnose` saw.

    Attributes
    ----------
    code : str
        One of "inverted", "near_chance", "reversed_columns", "confidence_scores",
        "hard_predictions", "many_ties", "merged_scores", "imbalanced", "miscalibrated" and
        "few_samples".
    message : str
        What was seen and what to do.
    """

    code: str
    message: str


class Symptoms(NamedTuple):
    n_pos: int
    n_neg: int
    effective: tuple[int, int]  # the positives and negatives of equal weight that are as noisy
    n_distinct: int
    dtype: str
    prevalence: float
    auc: float
    average_precision: float
    tied_pairs: float
    tied_by_merging: float | None  # the part of those that ``max_bytes`` made; None if it is exact
    score_range: tuple[float, float]
    other_column_auc: float  # of the likeliest other score column; NaN if there is none
    bins: Bins | None  # if the scores lie in [0, 1]


def findings(seen: Symptoms) -> list[Finding]:
    checks: list[Callable[[Symptoms], Iterator[Finding]]] = [_size]
    if seen.n_pos and seen.n_neg:
        checks = [_direction, _columns, _confidence, _resolution, _imbalance, _calibration, _size]
    return [finding for check in checks for finding in check(seen)]


def _noise(seen: Symptoms) -> float:
    """How far from 0.5 random scores may get, by Mann and Whitney's test."""
    pos, neg = seen.effective
    return SIGNIFICANT * math.sqrt((pos + neg + 1) / (12 * pos * neg))


def _direction(seen: Symptoms) -> Iterator[Finding]:
    (pos, neg), auc, noise = seen.effective, seen.auc, _noise(seen)
    if auc < 0.5 - noise:
        yield Finding(
            "inverted",
            f"ROC AUC is {auc:.4f}, significantly under 0.5: negatives score higher than "
            f"positives, and the reverse order would give {1 - auc:.4f}. Check for swapped labels "
            "(pos_label=), the wrong predict_proba column (pass both), or a score for which lower "
            "means positive, such as a loss or a distance (negate it).",
        )
    elif abs(auc - 0.5) < max(CHANCE_MARGIN, noise if min(pos, neg) >= FEW_ROWS else 0):
        yield Finding(
            "near_chance",
            f"ROC AUC is {auc:.4f}, close to the 0.5 of random scores. Check that labels and "
            "scores are in the same row order, and that the trained weights were loaded.",
        )


def _columns(seen: Symptoms) -> Iterator[Finding]:
    if (
        seen.other_column_auc > 0.5 + _noise(seen)
        and seen.other_column_auc > seen.auc + WRONG_COLUMN
    ):
        yield Finding(
            "reversed_columns",
            f"This class's own column has a ROC AUC of {seen.auc:.4f}, but another column finds "
            "the class far better, so the columns look reversed or in another order. Put them in "
            "the sorted order of the classes, or list their classes in labels=.",
        )


def _confidence(seen: Symptoms) -> Iterator[Finding]:
    lowest, highest = seen.score_range
    is_plausible = seen.prevalence > 0.5 and seen.auc >= RANKS_WELL
    is_enough = seen.n_distinct > 2 and seen.n_pos + seen.n_neg >= FEW_ROWS
    if 0.5 <= lowest <= highest <= 1 and is_enough and not is_plausible:
        yield Finding(
            "confidence_scores",
            "No score is under 0.5, as with the confidence in whichever class was predicted, or a "
            "sigmoid of probabilities. Pass the positive class's probability: where the negative "
            "class was predicted, that is 1 minus the confidence.",
        )


def _resolution(seen: Symptoms) -> Iterator[Finding]:
    ours = seen.tied_by_merging or 0
    if seen.n_distinct == 2 and seen.n_pos + seen.n_neg > 2:
        yield Finding(
            "hard_predictions",
            "The scores take only two values, so this ROC AUC is the balanced accuracy at one "
            "threshold. Pass predict_proba(X), decision_function(X) or logits in place of "
            "predict(X).",
        )
    elif (tied := seen.tied_pairs - ours) > MANY_TIES:
        count = f"{'' if seen.tied_by_merging is None else 'over '}{seen.n_distinct:,}"
        yield Finding(
            "many_ties",
            f"{tied:.1%} of positive-negative pairs tie (distinct {seen.dtype} scores: "
            f"{count}), so finer scores could move ROC AUC by up to "
            f"{tied / 2:.4f}. If the scores were rounded or a sigmoid saturated, pass "
            "the logits, computed in float32.",
        )
    if ours > MANY_TIES:
        yield Finding(
            "merged_scores",
            f"To fit max_bytes, the accumulator has tied {ours:.1%} of positive-negative "
            f"pairs, so ROC AUC may be off by up to {ours / 2:.4f}. Raise max_bytes.",
        )


def _imbalance(seen: Symptoms) -> Iterator[Finding]:
    is_flattered = seen.auc >= RANKS_WELL and seen.average_precision < POOR_PRECISION
    if seen.prevalence < RARE and is_flattered:
        yield Finding(
            "imbalanced",
            f"ROC AUC is {seen.auc:.4f}, but with a prevalence of {seen.prevalence:.3g} average "
            f"precision is only {seen.average_precision:.3g}: most alarms will be false. Report "
            "average precision too, and choose a threshold by its precision.",
        )


def _calibration(seen: Symptoms) -> Iterator[Finding]:
    if seen.bins is None or seen.auc < RANKS_WELL or seen.n_distinct <= 2:
        return
    if (seen.tied_by_merging or 0) > MANY_TIES:  # merged scores count as the lowest among them
        return
    observed, predicted, share = seen.bins
    gaps = abs(observed - predicted)
    variances = np.maximum(predicted * (1 - predicted), observed * (1 - observed))
    noise = 2 * np.sqrt(variances * share / _effective_rows(seen))
    beyond_noise = np.maximum(share * gaps - noise, 0).sum()
    if beyond_noise > min(CALIBRATION_GAP, seen.prevalence / 5, (1 - seen.prevalence) / 5):
        worst = (share * gaps).argmax()
        yield Finding(
            "miscalibrated",
            f"The scores rank well (ROC AUC {seen.auc:.4f}) but are poor probabilities: they miss "
            f"by {share @ gaps:.3g} on average, and of the rows that score about "
            f"{predicted[worst]:.3g} a share of {observed[worst]:.3g} is positive. Calibrate them "
            "on held-out rows (Platt scaling or isotonic regression) before reading them as "
            "chances.",
        )


def _effective_rows(seen: Symptoms) -> float:
    """Of both classes together; for unweighted rows, their number."""
    pos, neg = seen.effective
    return 1 / (seen.prevalence**2 / pos + (1 - seen.prevalence) ** 2 / neg)


def _size(seen: Symptoms) -> Iterator[Finding]:
    if min(seen.effective) < FEW_ROWS:
        effect = "noisy, and intervals too narrow" if seen.n_pos and seen.n_neg else "undefined"
        worth = ""
        if seen.effective != (seen.n_pos, seen.n_neg):
            worth = " whose uneven weights make them worth {:,} and {:,},".format(*seen.effective)
        yield Finding(
            "few_samples",
            f"With {seen.n_pos:,} positive and {seen.n_neg:,} negative rows,{worth} ROC AUC is "
            f"{effect}. Collect at least {FEW_ROWS} of each class.",
        )
