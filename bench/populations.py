"""Populations whose true metrics are known, and ways to draw test sets from them."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

import gpuauc

# Each score is a function of standard normal noise, so a fine grid stands for a whole class.
GRID = np.linspace(-7, 7, 56_001)
DENSITY = np.exp(-(GRID**2) / 2) / np.exp(-(GRID**2) / 2).sum()
SHAPES: dict[str, Callable] = {
    "normal": np.positive,
    "skewed": np.exp,
    "heavy-tailed": np.sinh,
}


@dataclass(frozen=True)
class Model:
    """Positives score ``shift`` above negatives, but a share ``missed`` of them does not."""

    shift: float = 0.0
    shape: str = "normal"
    spread: float = 1.0  # of the positives
    missed: float = 0.0
    missed_shift: float = 0.0  # far below zero, the missed positives come last
    step: float = 0.0  # that scores are rounded to
    cut: float | None = None  # makes hard predictions: whether a score is above it

    def scores(self, noise, is_positive, is_missed=np.False_):
        plain = SHAPES[self.shape](noise)
        positive = np.where(is_missed, self.missed_shift + plain, self.shift + self.spread * plain)
        scores = np.where(is_positive, positive, plain)
        if self.cut is not None:
            return 1.0 * (scores > self.cut)
        return np.round(scores / self.step) if self.step else scores

    def truth(self, prevalence=0.5, metric="roc_auc", max_fpr=None, min_tpr=None):
        shares = [1 - prevalence, prevalence * self.missed, prevalence * (1 - self.missed)]
        kinds = np.arange(3).repeat(len(GRID))
        population = gpuauc.evaluate(
            kinds > 0,
            self.scores(np.tile(GRID, 3), kinds > 0, kinds == 1),
            sample_weight=np.outer(shares, DENSITY).ravel(),
            device="cpu",
        )
        if metric == "roc_auc":
            return population.partial_roc_auc(fpr=(0, max_fpr or 1))
        if metric == "tpr_at_fpr":
            return population.at_fpr(max_fpr).tpr
        if metric == "fpr_at_tpr":
            return population.at_tpr(min_tpr).fpr
        return population.eer()[0] if metric == "eer" else population.average_precision()


@functools.cache
def model(auc, **traits):
    """The model with these traits whose true ROC AUC is ``auc``."""
    low, high = -5.0, 60.0
    for _ in range(30):
        middle = Model((low + high) / 2, **traits)
        low, high = (middle.shift, high) if middle.truth() < auc else (low, middle.shift)
    return replace(middle, shift=high)


class Draw(NamedTuple):
    """One test set before it is scored."""

    labels: np.ndarray
    noise: np.ndarray  # [model, *labels.shape]
    options: dict


def noise(rng, n_models, shape, correlation=0.5):
    """Standard normal noise for each model."""
    own = rng.normal(size=(n_models, *np.atleast_1d(shape)))
    if n_models == 1:
        return own
    return correlation**0.5 * rng.normal(size=shape) + (1 - correlation) ** 0.5 * own


@dataclass(frozen=True)
class Design:
    """How the rows of a test set are drawn."""

    n_pos: int
    n_neg: int
    random_prevalence: bool = False
    weight_spread: float = 0.0  # of the weights' logarithms
    negative_weight: float = 1.0  # as when negatives are downsampled
    n_clusters: int = 0
    cluster_spread: float = 0.0  # of the logarithms of the clusters' sizes
    shared: float = 0.5  # the variance that a class's rows share within a cluster
    correlation: float = 0.5  # between any two models

    @property
    def prevalence(self):
        return self.n_pos / (self.n_pos + self.negative_weight * self.n_neg)

    def draw(self, rng, n_models):
        size, options = self.n_pos + self.n_neg, {}
        labels = np.arange(size) < self.n_pos
        if self.random_prevalence or self.n_clusters:
            labels = rng.random(size) < self.n_pos / size
        values = noise(rng, n_models, size, self.correlation)
        if self.weight_spread or self.negative_weight != 1:
            weights = rng.lognormal(0, self.weight_spread, size)
            options["sample_weight"] = np.where(labels, weights, self.negative_weight * weights)
        if self.n_clusters:
            ends = rng.lognormal(0, self.cluster_spread, self.n_clusters).cumsum()
            clusters = (ends / ends[-1]).searchsorted((np.arange(size) + 0.5) / size)
            common = noise(rng, n_models, 2 * self.n_clusters, self.correlation)
            common = common[:, 2 * clusters + labels]
            values = self.shared**0.5 * common + (1 - self.shared) ** 0.5 * values
            options["clusters"] = clusters
        return Draw(labels, values, options)
