"""Simulate how often 95% intervals cover the truth, and how often comparisons reject a true null.

Every trial is seeded. The exit status is 1 if the default method misses a target.
"""

import argparse
import sys
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

import gpuauc
from bench.populations import Design, Model, model, noise

LEAST_COVERAGE, MOST_REJECTIONS = 0.93, 0.07
SOUND_COVERAGE, MOST_WIDTH, LEAST_POWER = 0.94, 1.1, 0.9  # against DeLong, where that is sound
TRUTH_ERROR = 1e-9

PRECISION, EER = {"metric": "average_precision"}, {"metric": "eer"}
FPR_95 = {"metric": "fpr_at_tpr", "min_tpr": 0.95}


def tpr_at(max_fpr):
    return {"metric": "tpr_at_fpr", "max_fpr": max_fpr}


class Outcome(NamedTuple):
    misses: float  # the share of intervals that leave out the truth, or of true nulls rejected
    width: float
    power: float  # the share of intervals that leave out zero


@dataclass
class Binary:
    """One model's interval, or two models' comparison."""

    name: str
    design: Design
    models: list[Model]
    options: dict = field(default_factory=dict)

    def truth(self):
        values = [each.truth(self.design.prevalence, **self.options) for each in self.models]
        return values[0] - sum(values[1:])

    def trial(self, rng, **options):
        labels, noises, keywords = self.design.draw(rng, len(self.models))
        luck = rng.random(len(labels))
        scores = [
            each.scores(values, labels, luck < each.missed)
            for each, values in zip(self.models, noises, strict=True)
        ]
        function = gpuauc.compare if len(scores) > 1 else gpuauc.confidence_interval
        return function(labels, *scores, **keywords, **self.options, **options)


@dataclass
class Columns:
    """An average over classes or labels, whose ROC AUCs lie around ``auc``."""

    name: str
    n_rows: int
    n_columns: int
    auc: float
    options: dict = field(default_factory=dict)
    n_models: int = 1
    multilabel: bool = False
    cluster_size: int = 1
    shape: str = "normal"

    def __post_init__(self):
        self.prevalences = np.linspace(1, 3, self.n_columns) / (2 * self.n_columns)

    def models(self):
        middle = model(self.auc, shape=self.shape)
        factors = np.linspace(0.8, 1.2, self.n_columns)
        return [replace(middle, shift=middle.shift * factor) for factor in factors]

    def truth(self):
        if self.n_models > 1:
            return 0.0
        options = {k: v for k, v in self.options.items() if k not in ("average", "multi_class")}
        pairs = zip(self.models(), self.prevalences, strict=True)
        values = [each.truth(prevalence, **options) for each, prevalence in pairs]
        is_weighted = self.options.get("average") == "weighted"
        return np.average(values, weights=self.prevalences if is_weighted else None)

    def trial(self, rng, **options):
        shape, options = (self.n_rows, self.n_columns), options | self.options
        if self.multilabel:
            labels = is_positive = rng.random(shape) < self.prevalences
            options = {"average": "macro"} | options
        else:
            labels = rng.choice(self.n_columns, self.n_rows, p=self.prevalences)
            is_positive = labels[:, np.newaxis] == np.arange(self.n_columns)
            options |= {"softmax": False, "labels": np.arange(self.n_columns)}
        values = noise(rng, self.n_models, shape)
        if self.cluster_size > 1:
            options["clusters"] = clusters = np.arange(self.n_rows) // self.cluster_size
            common = noise(rng, self.n_models, (clusters[-1] + 1, self.n_columns))[:, clusters]
            values = (values + np.where(is_positive, common, -common)) / 2**0.5
        shifts = np.array([each.shift for each in self.models()])
        scores = Model(shifts, self.shape).scores(values, is_positive)
        function = gpuauc.compare if self.n_models > 1 else gpuauc.confidence_interval
        return function(labels, *scores, undefined="skip", **options)


@dataclass
class Groups:
    """The mean ROC AUC of groups, each of which has a shift of its own."""

    name: str
    n_groups: int
    n_rows: int
    auc: float
    spread: float = 0.7

    def truth(self):
        return self.auc

    def trial(self, rng, device, method):
        shift = model(self.auc).shift * (1 + self.spread**2 / 2) ** 0.5
        shifts = rng.normal(shift, self.spread, (self.n_groups, 1))
        labels = rng.random((self.n_groups, self.n_rows)) < 0.3
        scores, groups = rng.normal(shifts * labels), np.arange(self.n_groups)[:, np.newaxis]
        return gpuauc.grouped_roc_auc(labels, scores, groups, device=device).confidence_interval()


@dataclass
class Checkpoints:
    """Equally good models: a miss is to call any of them worse than the best."""

    name: str
    n_models: int
    design: Design
    auc: float

    def truth(self):
        return 0.0

    def trial(self, rng, **options):
        labels, values, _ = self.design.draw(rng, self.n_models)
        scores = dict(enumerate(model(self.auc).scores(values, labels)))
        least = min(result.pvalue for result in gpuauc.compare_models(labels, scores, **options))
        return gpuauc.Interval(0.0, float(least < 0.05), 1.0, 0.0)


def _last(share):
    """A model that is perfect but for ``share`` of the positives, which it ranks last."""
    return Model(50, missed=share, missed_shift=-50)


def scenarios() -> Iterator[Binary | Columns | Groups | Checkpoints]:
    plain, rare, few = Design(150, 350), Design(30, 3000), Design(50, 50)
    fair, good = model(0.8), model(0.99)

    yield Binary("ROC AUC 0.8, 150 + 350 rows", plain, [fair])
    yield Binary("ROC AUC 0.7, 50 + 50 rows", few, [model(0.7)])
    yield Binary("ROC AUC 0.8, 10 + 490 rows", Design(10, 490), [fair])
    yield Binary("ROC AUC 0.95, 500 + 500 rows", Design(500, 500), [model(0.95)])
    yield Binary("ROC AUC 0.99, 50 + 50 rows", few, [good])
    yield Binary("ROC AUC 0.99, 2,000 + 2,000 rows", Design(2000, 2000), [good])
    yield Binary("ROC AUC 0.999, 20,000 + 20,000 rows", Design(20_000, 20_000), [model(0.999)])
    yield Binary("ROC AUC 0.6, 30 + 30 rows", Design(30, 30), [model(0.6)])
    for auc, n_pos in (0.99, 10), (0.99, 30), (0.99, 100), (0.999, 30), (0.9999, 100):
        design = Design(n_pos, 100_000 - n_pos)
        yield Binary(f"ROC AUC {auc}, {n_pos} positives in 100,000", design, [model(auc)])
    name = "ROC AUC 0.99, 100 positives in 100,000, 1% like negatives"
    yield Binary(name, Design(100, 99_900), [model(0.99, missed=0.01)])
    # All of a test set's positives can lack a kind that is rare, and then none shows its variance.
    for share in 0.05, 0.08, 0.14:
        name = f"30 positives, {share:.0%} of which come last"
        yield Binary(name, rare, [_last(share)])
        yield Binary(f"compare: {name}, or normal", rare, [model(1 - share), _last(share)])
    for auc in 0.535, 0.57, 0.95:
        yield Binary(f"ROC AUC {auc}, 30 positives, hard predictions", rare, [model(auc, cut=2.33)])
    for n in 200, 500, 1000:
        yield Binary(f"TPR at FPR 0.001, {n} + {n} rows", Design(n, n), [good], tpr_at(0.001))
    for auc, n_pos in (0.8, 10), (0.8, 150), (0.99, 10), (0.99, 100), (0.9999, 30):
        name = f"average precision, ROC AUC {auc}, about {n_pos} positives in 1,000"
        design = Design(n_pos, 1000 - n_pos, random_prevalence=True)
        yield Binary(name, design, [model(auc)], PRECISION)
    for n in 3, 5, 10, 20, 100:
        yield Binary(f"ROC AUC 0.8, {n} clusters", Design(240, 560, n_clusters=n), [fair])

    unlike = [model(0.99, spread=0.5), model(0.99, spread=2)]
    yield Binary("compare: ROC AUC 0.99, 30 positives, spreads 0.5 and 2", rare, unlike)
    unlike = [model(0.96, spread=0.5), model(0.96, missed=0.075)]
    yield Binary("compare: ROC AUC 0.96, 30 positives, one model misses a few", rare, unlike)
    for design, better, worse in [
        (few, 0.8, 0.7),
        (plain, 0.8, 0.75),
        (replace(plain, correlation=0.98), 0.8, 0.79),
        (plain, 0.95, 0.92),
        (Design(500, 500), 0.99, 0.98),
        (Design(100, 3000), 0.99, 0.97),
        (rare, 0.99, 0.95),
    ]:
        name = f"power: ROC AUC {better} and {worse}, {design.n_pos} + {design.n_neg} rows"
        yield Binary(name, design, [model(better), model(worse)])

    metrics = {
        "ROC AUC": {},
        "partial area to 0.1": {"max_fpr": 0.1},
        "partial area to 0.001": {"max_fpr": 0.001},
        "average precision": PRECISION,
        "TPR at FPR 0.01": tpr_at(0.01),
        "FPR at TPR 0.95": FPR_95,
        "equal error rate": EER,
    }
    settings = {
        "plain": (plain, fair),
        "rare": (rare, good),
        "skewed": (rare, model(0.95, shape="skewed")),
        "heavy-tailed": (plain, model(0.97, shape="heavy-tailed")),
        "tied": (plain, model(0.9, step=1.5)),
        "weighted": (replace(plain, weight_spread=1), model(0.95)),
        "downsampled": (replace(plain, negative_weight=30), model(0.95)),
        "uneven clusters": (replace(plain, n_clusters=20, cluster_spread=1), model(0.9)),
    }
    for metric, options in metrics.items():
        for setting, (design, scorer) in settings.items():
            yield Binary(f"{metric}, {setting}", design, [scorer], options)
            yield Binary(f"compare: {metric}, {setting}", design, [scorer, scorer], options)

    # A tie ends at an FPR of 0.0668, so the TPR at this limit jumps from one test set to the next.
    tied, name = model(0.9, step=1), "TPR at FPR 0.067, at the edge of a tie"
    yield Binary(name, Design(500, 1000), [tied], tpr_at(0.067))
    yield Binary(f"difference in {name}", Design(500, 1000), [tied, model(0.9)], tpr_at(0.067))

    for metric, options in ("ROC AUC", {}), ("average precision", PRECISION):
        weighted = options | {"average": "weighted"}
        for prefix, n_models in ("", 1), ("compare: ", 2):
            for name, *arguments, traits in [
                ("3 classes", 300, 3, 0.8, options, {}),
                ("5 classes, weighted", 150, 5, 0.99, weighted, {}),
                ("30 classes", 600, 30, 0.99, options, {}),
                ("30 classes, heavy-tailed", 600, 30, 0.97, options, {"shape": "heavy-tailed"}),
                ("4 classes, 10 clusters", 400, 4, 0.9, options, {"cluster_size": 40}),
                ("10 labels", 300, 10, 0.95, options, {"multilabel": True}),
            ]:
                yield Columns(f"{prefix}{metric}, {name}", *arguments, n_models, **traits)
    ovo = {"multi_class": "ovo"}
    yield Columns("ROC AUC, 5 classes, one-vs-one", 150, 5, 0.95, ovo)
    yield Columns("equal error rate, 10 classes", 500, 10, 0.95, EER)
    yield Columns("TPR at FPR 0.01, 10 classes", 500, 10, 0.95, tpr_at(0.01))
    yield Columns("partial area to 0.01, 10 classes", 500, 10, 0.95, {"max_fpr": 0.01})

    for n_groups, n_rows, auc in [
        (3, 200, 0.9),
        (5, 200, 0.8),
        (5, 2000, 0.99),
        (10, 2000, 0.92),
        (10, 2000, 0.999),
        (20, 50, 0.99),
        (50, 200, 0.99),
        (100, 10, 0.99),
        (500, 6, 0.8),
    ]:
        yield Groups(f"mean ROC AUC {auc}, {n_groups} groups of {n_rows}", n_groups, n_rows, auc)
    yield Checkpoints("compare_models: 10 equal models, ROC AUC 0.8", 10, plain, 0.8)
    yield Checkpoints("compare_models: 5 equal models, ROC AUC 0.99", 5, rare, 0.99)


def simulate(scenario, trials, method="auto", device="cpu"):
    truth, bounds = scenario.truth(), np.empty((2, trials))
    with warnings.catch_warnings(action="ignore", category=gpuauc.UndefinedMetricWarning):
        for trial in range(trials):
            result = scenario.trial(np.random.default_rng(trial), method=method, device=device)
            bounds[:, trial] = result.low, result.high
    low, high = bounds[:, ~np.isnan(bounds[0])]  # a NaN interval claims nothing
    misses = (low > truth + TRUTH_ERROR) | (high < truth - TRUTH_ERROR)
    return Outcome(misses.mean(), (high - low).mean(), ((low > 0) | (high < 0)).mean())


def judge(scenario, trials, device):
    """The figures of a scenario, and whether they meet the targets."""
    ours = simulate(scenario, trials, device=device)
    if scenario.name.startswith("compare"):
        text, is_met = f"rejects {ours.misses:6.1%}", ours.misses <= MOST_REJECTIONS
    else:
        text, is_met = f"covers  {1 - ours.misses:6.1%}", 1 - ours.misses >= LEAST_COVERAGE
    if not isinstance(scenario, Binary) or scenario.options:
        return text, is_met

    delong = simulate(scenario, trials, "delong", device)
    width = ours.width / delong.width
    share = delong.misses if scenario.name.startswith("compare") else 1 - delong.misses
    text += f"  DeLong {share:6.1%}, width x{width:.2f}"
    if has_power := scenario.name.startswith("power"):
        text += f", power x{ours.power / delong.power:.2f}"
    # Between two models of one kind, DeLong's errors cancel. So it must be sound for one alone too.
    alone = replace(scenario, models=scenario.models[:1])
    misses = simulate(alone, trials, "delong", device).misses if alone != scenario else 0
    if 1 - max(misses, delong.misses) >= SOUND_COVERAGE:
        is_met &= width <= MOST_WIDTH and not (
            has_power and ours.power < LEAST_POWER * delong.power
        )
    return text, is_met


def main(arguments=None):
    parser = argparse.ArgumentParser(prog="python -m bench.coverage", description=__doc__)
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--only", default="", metavar="TEXT", help="part of a scenario's name")
    options = parser.parse_args(arguments)
    missed = False
    for scenario in scenarios():
        if options.only in scenario.name:
            text, is_met = judge(scenario, options.trials, options.device)
            missed |= not is_met
            print(f"{scenario.name:64}{text}{'' if is_met else '  MISSED'}", flush=True)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
