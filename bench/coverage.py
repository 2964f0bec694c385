"""Simulate how often 95% intervals cover the truth, and how often `compare` rejects a true null.

Every trial is seeded. The exit status is 1 if a rate that has a target misses it.
"""

import argparse
import sys
import warnings
from collections.abc import Callable
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

import gpuauc

NORMAL = NormalDist()
SHIFT = 1.2  # of the positives' normal scores: a ROC AUC of 0.80
COVERS, REJECTS = (0.93, 0.97), (0.03, 0.07)


class Draw(NamedTuple):
    """One test set. The two models are correlated and equally good."""

    labels: np.ndarray
    scores: np.ndarray  # [model, row]
    options: dict


class Scenario(NamedTuple):
    name: str
    draw: Callable[[np.random.Generator], Draw]
    truth: float | None  # None asks for a comparison
    options: dict
    has_target: bool = True


def two_models(rng, size):
    """Standard normal noise with a correlation of one half."""
    return (rng.normal(size=size) + rng.normal(size=(2, size))) / 2**0.5


def plain(n_pos=150, n_neg=350, shift=SHIFT):
    labels = np.arange(n_pos + n_neg) < n_pos
    return lambda rng: Draw(labels, two_models(rng, len(labels)) + shift * labels, {})


def random_prevalence(rng):
    labels = rng.random(500) < 0.3
    return Draw(labels, two_models(rng, 500) + SHIFT * labels, {})


def weighted(rng):
    """Hard rows are a fifth of the population but half of the sample."""
    labels, is_hard = rng.random(600) < 0.3, rng.random(600) < 0.5
    scores = two_models(rng, 600) + labels * np.where(is_hard, 0.4, SHIFT)
    return Draw(labels, scores, {"sample_weight": np.where(is_hard, 0.2, 0.8)})


def clustered(n_clusters=100, size=8, *, declared=True):
    """Half of a score's variance is shared by the rows of its class in its cluster."""
    clusters = np.arange(n_clusters * size) // size

    def draw(rng):
        labels = rng.random(len(clusters)) < 0.3
        shared = two_models(rng, 2 * n_clusters)[:, 2 * clusters + labels]
        scores = (shared + two_models(rng, len(clusters))) / 2**0.5 + SHIFT * labels
        return Draw(labels, scores, {"clusters": clusters} if declared else {})

    return draw


def true_auc(shift=SHIFT):
    return NORMAL.cdf(shift / 2**0.5)


def true_average_precision(prevalence=0.3):
    recall = (np.arange(20_000) + 0.5) / 20_000
    fpr = np.array([NORMAL.cdf(NORMAL.inv_cdf(tpr) - SHIFT) for tpr in recall])
    return np.mean(prevalence * recall / (prevalence * recall + (1 - prevalence) * fpr))


def scenarios():
    delong, bootstrap = {"method": "delong"}, {"method": "bootstrap"}
    precision, tpr = {"metric": "average_precision"}, {"metric": "tpr_at_fpr", "max_fpr": 0.1}
    designs = {
        "plain": (plain(), true_auc()),
        "weighted": (weighted, 0.2 * true_auc(0.4) + 0.8 * true_auc()),
        "clustered": (clustered(), true_auc()),
    }
    for name, (draw, truth) in designs.items():
        for options in delong, bootstrap:
            yield Scenario(f"{name}, {options['method']}", draw, truth, options)
            yield Scenario(f"compare: {name}, {options['method']}", draw, None, options)
    average_precision = true_average_precision()
    yield Scenario("average precision", plain(), average_precision, precision)
    yield Scenario("TPR at FPR 0.1", plain(), NORMAL.cdf(SHIFT + NORMAL.inv_cdf(0.1)), tpr)

    unstratified = precision | {"clusters": np.arange(500)}
    name = "average precision, random prevalence"
    yield Scenario(f"{name}, a cluster per row", random_prevalence, average_precision, unstratified)
    yield Scenario(name, random_prevalence, average_precision, precision, has_target=False)
    for name, draw, shift in [
        ("10 positives", plain(10, 490), SHIFT),
        ("30 positives", plain(30, 470), SHIFT),
        ("AUC 0.99, 50 + 50 rows", plain(50, 50, 3.29), 3.29),
        ("AUC 0.99, 500 + 500 rows", plain(500, 500, 3.29), 3.29),
        ("10 clusters", clustered(10, 80), SHIFT),
        ("clusters not declared", clustered(declared=False), SHIFT),
    ]:
        yield Scenario(f"{name}, delong", draw, true_auc(shift), delong, has_target=False)


def rate(scenario, trials, n_resamples=1000, device="cpu"):
    """The share of trials that cover the truth, or that reject at the 5% level."""
    hits = 0
    for trial in range(trials):
        rng = np.random.default_rng(trial)
        labels, scores, options = scenario.draw(rng)
        options = options | scenario.options | {"n_resamples": n_resamples, "rng": rng}
        if scenario.truth is None:
            hits += gpuauc.compare(labels, *scores, device=device, **options).pvalue < 0.05
        else:
            interval = gpuauc.confidence_interval(labels, scores[0], device=device, **options)
            hits += interval.low <= scenario.truth <= interval.high
    return hits / trials


def main(arguments=None):
    parser = argparse.ArgumentParser(prog="python -m bench.coverage", description=__doc__)
    parser.add_argument("--trials", type=int, default=2000)
    parser.add_argument("--resamples", type=int, default=1000)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--only", default="", metavar="TEXT", help="part of a scenario's name")
    options = parser.parse_args(arguments)
    warnings.simplefilter("ignore", gpuauc.UndefinedMetricWarning)  # zero widths count as misses
    missed = False
    for scenario in scenarios():
        if options.only not in scenario.name:
            continue
        share = rate(scenario, options.trials, options.resamples, options.device)
        verb, (low, high) = ("rejects", REJECTS) if scenario.truth is None else ("covers", COVERS)
        misses = scenario.has_target and not low <= share <= high
        missed |= misses
        target = f"target {low:.0%} to {high:.0%}" * scenario.has_target + ", MISSED" * misses
        print(f"{scenario.name:58}{verb:8}{share:6.1%}  {target}", flush=True)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
