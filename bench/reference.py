"""Right answers by binary search in float64, a method that shares no code with the product."""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
import torch


class Sorted:
    """The scores of one class, in order."""

    def __init__(self, scores, weights=None):
        scores = scores.float() if scores.element_size() == 2 else scores
        if weights is None:
            # NumPy sorts many times faster than PyTorch does on a CPU.
            in_order = scores.sort().values if scores.is_cuda else np.sort(scores.numpy())
            self.scores, self.weights, self.total = torch.as_tensor(in_order), 1.0, len(scores)
            self._running = None
        else:
            self.scores, order = scores.sort()
            self.weights = weights[order].double()
            self._running = torch.nn.functional.pad(self.weights.cumsum(0), (1, 0))
            self.total = self._running[-1]

    def below(self, values, side="left"):
        at = torch.searchsorted(self.scores, values, side=side)
        return at.double() if self._running is None else self._running[at]

    def beaten_by(self, values):
        """The weight that each value outranks, a tie counting half."""
        return (self.below(values) + self.below(values, "right")) / 2

    def reaching(self, values):
        return self.total - self.below(values)


def split(labels, scores, weights=None):
    """The positives and the negatives."""
    return [Sorted(scores[k], None if weights is None else weights[k]) for k in (labels, ~labels)]


def _roc_auc(pos, neg):
    return float((pos.weights * neg.beaten_by(pos.scores)).sum() / pos.total / neg.total)


def _average_precision(pos, neg):
    tp, fp = pos.reaching(pos.scores), neg.reaching(pos.scores)
    return float((pos.weights * tp / (tp + fp)).sum() / pos.total)


def _macro_average(area, problem):
    labels, scores = problem.labels, problem.scores
    if scores.ndim == 1:
        return area(*split(labels, scores, problem.weights))
    areas = [
        area(*split(labels[:, c] if labels.ndim == 2 else labels == c, scores[:, c].contiguous()))
        for c in range(scores.shape[1])
    ]
    return np.mean(areas)


def roc_auc(problem):
    return _macro_average(_roc_auc, problem)


def average_precision(problem):
    return _macro_average(_average_precision, problem)


def both_areas(problem):
    return [roc_auc(problem), average_precision(problem)]


def one_vs_one(problem):
    labels, classes = problem.labels, problem.scores.shape[1]
    share = 1 / torch.bincount(labels).double()[labels]
    total = 0.0
    for c in range(classes):
        column, own = problem.scores[:, c].contiguous(), labels == c
        pos = Sorted(column[own])
        total += float(((1 - pos.beaten_by(column) / pos.total) * share * ~own).sum())
    return total / (classes * (classes - 1))


def grouped(problem, metric="roc_auc"):
    """A value for each group that occurs, NaN if undefined. Scores are non-negative float32."""
    pos, neg = split(problem.labels, problem.groups << 32 | problem.scores.view(torch.int32))
    edges = torch.arange(int(problem.groups.max()) + 2, device=pos.scores.device) << 32
    pos_edges, neg_edges, group = pos.below(edges), neg.below(edges), pos.scores >> 32
    n_pos, n_neg = pos_edges.diff(), neg_edges.diff()
    if metric == "roc_auc":
        terms = (neg.beaten_by(pos.scores) - neg_edges[group]) / n_neg[group]
    else:
        tp = pos_edges[group + 1] - pos.below(pos.scores)
        terms = tp / (tp + neg_edges[group + 1] - neg.below(pos.scores))
    return (torch.zeros_like(n_pos).index_add_(0, group, terms) / n_pos)[n_pos + n_neg > 0]


def _delong_error(labels, scores, rival=None):
    """The standard error of an AUC, or of its lead over a rival's on the same rows."""
    on_pos = on_neg = 0.0
    for sign, model in [(1, scores)] + ([] if rival is None else [(-1, rival)]):
        pos, neg = split(labels, model)
        on_pos = on_pos + sign * neg.beaten_by(model[labels]) / neg.total
        on_neg = on_neg + sign * pos.beaten_by(model[~labels]) / pos.total
    return float(on_pos.var() / len(on_pos) + on_neg.var() / len(on_neg)) ** 0.5


def standard_error(problem):
    return _delong_error(problem.labels, problem.scores)


def paired_statistic(problem):
    lead = roc_auc(problem) - _roc_auc(*split(problem.labels, problem.rival))
    return lead / _delong_error(problem.labels, problem.scores, problem.rival)


@dataclass
class Roughly:
    """An answer that depends on random draws."""

    values: list
    tolerance: float


def bootstrap_interval(problem):
    """DeLong's 95% interval, give or take five standard deviations of a sampled quantile."""
    centre, error = roc_auc(problem), standard_error(problem)
    reach = NormalDist().inv_cdf(0.975) * error
    return Roughly([centre - reach, centre + reach], 5 * 2.7 * error / problem.resamples**0.5)


class Curve:
    """Counts and rates at each distinct score, from above the highest down."""

    def __init__(self, problem):
        pos, neg = split(problem.labels, problem.scores, problem.weights)
        distinct = Sorted(problem.scores).scores.unique_consecutive()
        self.tp, self.fp = (
            np.append(0, side.reaching(distinct).flip(0).cpu().numpy()) for side in (pos, neg)
        )
        self.pairs = self.tp[-1] * self.fp[-1]
        self.tpr, self.fpr = self.tp / self.tp[-1], self.fp / self.fp[-1]
        self.precision = np.append(0, self.tp[1:] / (self.tp[1:] + self.fp[1:]))

    def tpr_at(self, fpr):
        return self.tpr[self.fpr <= fpr].max()

    def equal_error_rate(self):
        return np.interp(1, self.fpr + self.tpr, self.fpr)

    def standardized_area(self, max_fpr):
        stop = self.fpr.searchsorted(max_fpr, "right")
        last = np.interp(max_fpr, self.fpr[stop - 1 : stop + 1], self.tpr[stop - 1 : stop + 1])
        area = np.trapezoid(np.append(self.tpr[:stop], last), np.append(self.fpr[:stop], max_fpr))
        chance = max_fpr**2 / 2
        return (1 + (area - chance) / (max_fpr - chance)) / 2


def _doubles(*arrays):
    return [
        (
            torch.tensor(array.copy())
            if isinstance(array, np.ndarray)
            else torch.from_dlpack(array)
        ).double()
        for array in arrays
    ]


def area_under(fpr, tpr, *_):
    """A ROC curve is checked by its area, since libraries keep different points."""
    fpr, tpr = _doubles(fpr, tpr)
    return abs(float(torch.trapezoid(tpr, fpr)))


def step_sum(precision, recall, *_):
    """A precision-recall curve in scikit-learn's order is checked by its average precision."""
    precision, recall = _doubles(precision, recall)
    return -float((recall.diff() * precision[:-1]).sum())


def det_area(fpr, fnr, *_):
    """The ROC AUC that a DET curve implies."""
    return 1 - area_under(fpr, fnr)


def reader(task):
    """From a library's result to the number that `ANSWERS` gives."""
    if task in ("roc_curve", "stream_roc"):
        return lambda curve: area_under(*curve)
    return (lambda curve: step_sum(*curve)) if task == "pr_curve" else lambda result: result


def cosines(embeddings):
    units = embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True)
    return units @ units.T


def upper_triangle(matrix):
    return np.concatenate([row[number + 1 :] for number, row in enumerate(matrix)])


def all_pairs(problem, rows=slice(None)):
    """ROC AUC of the cosines of some rows' pairs. Another way to multiply rounds differently."""
    ids, embeddings = problem.labels[rows].numpy(), problem.scores[rows].numpy()
    labels, scores = upper_triangle(ids[:, None] == ids), upper_triangle(cosines(embeddings))
    return _roc_auc(*split(torch.from_numpy(labels), torch.from_numpy(scores)))


def aupro(problem, max_fpr=0.3):
    """Each defect pixel counts for the FPRs at which it is found. A tie spans too few to matter."""
    from scipy import ndimage

    masks, maps = problem.labels.numpy(), problem.scores.numpy()
    normal, overlaps = np.sort(maps[~masks]), []
    for mask, scores in zip(masks, maps, strict=True):
        regions, count = ndimage.label(mask, np.ones((3, 3)))
        below = sum(normal.searchsorted(scores[mask], side) for side in ("left", "right")) / 2
        found = np.maximum(1 - (1 - below / len(normal)) / max_fpr, 0)
        overlaps += [found[regions[mask] == region + 1].mean() for region in range(count)]
    return np.mean(overlaps)


# What each task of the peers should come to.
ANSWERS = {
    "all_pairs": all_pairs,
    "aupro": aupro,
    "roc_auc": roc_auc,
    "average_precision": average_precision,
    "partial": lambda problem: Curve(problem).standardized_area(0.1),
    "roc_curve": roc_auc,
    "pr_curve": average_precision,
    "trapezoid": roc_auc,
    "one_vs_one": one_vs_one,
    "grouped": grouped,
    "grouped_stream": grouped,
    "grouped_ap": lambda problem: grouped(problem, "average_precision"),
    "delong": paired_statistic,
    "bootstrap": bootstrap_interval,
    "stream": roc_auc,
    "updates": roc_auc,
    "stream_ap": average_precision,
    "stream_roc": roc_auc,
    "stream_binned": lambda problem: Roughly(roc_auc(problem), 2e-3),
    "retrieval": lambda problem: grouped(problem).nanmean(),
    "file": both_areas,
}


def error(answer, expected, strict=True):
    """The largest difference. Unless ``strict``, any value will do where none is defined."""
    answer, expected = (
        np.asarray(x.tolist() if hasattr(x, "tolist") else x, float) for x in (answer, expected)
    )
    if answer.shape != expected.shape:
        return np.inf
    agreed = np.isnan(expected) & (np.isnan(answer) | (not strict))
    return float(np.nan_to_num(np.abs(answer - expected), nan=np.inf).max(where=~agreed, initial=0))
