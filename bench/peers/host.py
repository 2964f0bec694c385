"""Peers that take NumPy arrays, data frames or files."""

import itertools
from functools import partial

import numpy as np
import torch

from bench import reference
from bench.peers.adapting import as_is, require, widened
from bench.questions import run_python


def _arrays(problem):
    weights = None if problem.weights is None else problem.weights.numpy()
    return problem.labels.numpy(), widened(problem.scores).numpy(), weights


def _columns(problem):
    """Contiguous (labels, scores) for each class or label."""
    labels, scores, _ = _arrays(problem)
    labels = labels.T.copy() if labels.ndim == 2 else labels == np.arange(scores.shape[1])[:, None]
    return list(zip(labels, scores.T.copy(), strict=True))


def _mean_over(columns, area):
    return lambda: np.mean([area(*column) for column in columns]), as_is


def _frame(problem, label_dtype=torch.bool):
    import polars as pl

    require(problem.weights is None, "weights")
    columns = {"label": problem.labels.to(label_dtype), "score": widened(problem.scores)}
    if problem.groups is not None:
        columns["group"] = problem.groups.int()
    frame = pl.DataFrame({name: column.numpy() for name, column in columns.items()})
    return frame if problem.group_names is None else frame.with_columns(group=problem.group_names)


def _read_groups(frame):
    return frame.sort("group")["value"].to_numpy()


def with_scors(task, problem):
    import scors

    labels, scores, weights = _arrays(problem)
    name = "average_precision" if task in ("average_precision", "grouped_ap") else "roc_auc"
    # The typed entry points save a dispatch that costs more than a small call does.
    area = getattr(scors.scors, f"{name}_bool_f{8 * scores.itemsize}")
    if task == "one_vs_one":
        return partial(_each_pair, area, labels, scores), as_is
    if problem.groups is not None:
        return partial(_each_group, area, labels, scores, problem.groups.numpy()), as_is
    if scores.ndim == 2:
        return _mean_over(_columns(problem), area)
    options = {"max_fpr": 0.1} if task == "partial" else {}
    weights = None if weights is None else weights.astype(scores.dtype)
    return partial(area, labels, scores, weights=weights, **options), as_is


def _each_pair(area, labels, scores):
    blocks = [scores[labels == c].T.copy() for c in range(scores.shape[1])]
    sizes = {block.shape[1] for block in blocks}
    marks = {(m, n): np.arange(m + n) < m for m in sizes for n in sizes}
    pairs = itertools.permutations(range(len(blocks)), 2)
    sides = ((blocks[a][a], blocks[b][a]) for a, b in pairs)
    return np.mean([area(marks[len(p), len(n)], np.concatenate([p, n])) for p, n in sides])


def _each_group(area, labels, scores, groups):
    order = groups.argsort()
    labels, scores, sizes = labels[order], scores[order], np.bincount(groups)
    edges = itertools.pairwise([0, *sizes[sizes > 0].cumsum().tolist()])
    return [area(labels[start:stop], scores[start:stop]) for start, stop in edges]


def with_polars_rank(task, problem):
    import polars as pl

    label = pl.col("label")
    pos, neg = label.sum().cast(pl.Float64), (~label).sum().cast(pl.Float64)
    rank_sum = (pl.col("score").rank() * label).sum()
    value = (rank_sum - pos * (pos + 1) / 2) / (pos * neg)
    if task == "grouped":
        return _frame(problem).lazy().group_by("group").agg(value=value).collect, _read_groups
    frames = [frame for (frame,) in problem.batches(_frame(problem))]

    def concatenate_and_rank():
        return pl.concat(frames, rechunk=True).lazy().group_by("group").agg(value=value).collect()

    return concatenate_and_rank, _read_groups


def with_polars_ds(task, problem):
    import polars as pl
    import polars_ds as pds

    def area(label, score):
        if task == "average_precision":
            return pds.query_binary_metrics(label, score).struct.field("avg_precision")
        return pds.query_roc_auc(label, score)

    if problem.scores.ndim == 2:
        columns = _columns(problem)
        frame = pl.DataFrame(
            {f"label{c}": labels.astype(np.uint32) for c, (labels, _) in enumerate(columns)}
            | {f"score{c}": scores.astype(float) for c, (_, scores) in enumerate(columns)}
        )
        areas = [area(f"label{c}", f"score{c}").alias(str(c)) for c in range(len(columns))]
        return partial(frame.select, areas), lambda row: row.to_numpy().mean()
    frame = _frame(problem).cast({"label": pl.UInt32, "score": pl.Float64})
    if task == "grouped":
        require(problem.groups.max() < 20_000, "time for it: each group is a slow plugin call")
        query = frame.lazy().group_by("group").agg(value=area("label", "score"))
        return query.collect, _read_groups
    if task == "roc_curve":
        curve = pds.query_tpr_fpr("label", "score").struct.unnest()
        return partial(frame.select, curve), lambda points: reference.area_under(
            points["fpr"].to_numpy(), points["tpr"].to_numpy()
        )
    return partial(frame.select, area("label", "score")), pl.DataFrame.item


def with_rapidstats(task, problem):
    import rapidstats

    labels, scores, weights = _arrays(problem)
    if task == "bootstrap":
        # In 0.4.2 its Poisson sampling overflows the stack at 1,000 resamples and ends the process.
        bootstrap = rapidstats.Bootstrap(problem.resamples, seed=0)
        return partial(bootstrap.roc_auc, labels, scores), lambda interval: interval[::2]
    area = getattr(rapidstats.metrics, task)
    if scores.ndim == 2:
        return _mean_over(_columns(problem), area)
    return partial(area, labels, scores.astype(float), weights), as_is


def with_scikit_learn(task, problem):
    from sklearn import config_context, metrics

    labels, scores, weights = _arrays(problem)
    function = {
        "roc_auc": partial(metrics.roc_auc_score, multi_class="ovr"),
        "one_vs_one": partial(metrics.roc_auc_score, multi_class="ovo"),
        "partial": partial(metrics.roc_auc_score, max_fpr=0.1),
        "average_precision": metrics.average_precision_score,
        "roc_curve": partial(metrics.roc_curve, drop_intermediate=False),
        "pr_curve": metrics.precision_recall_curve,
    }[task]

    def call():
        with config_context(assume_finite=True, skip_parameter_validation=True):
            return function(labels, scores, sample_weight=weights)

    return call, reference.reader(task)


def with_trapezoid(task, problem):
    from sklearn.metrics import auc

    curve = reference.Curve(problem)
    return partial(auc, curve.fpr, curve.tpr), as_is


def with_mlstatkit(task, problem):
    from MLstatkit import Delong_test

    labels, scores, _ = _arrays(problem)
    columns = labels, problem.rival.double().numpy(), scores.astype(float)  # it tests B - A
    return partial(Delong_test, *columns, return_ci=False, return_auc=False), lambda test: test[0]


SCRIPT = """
import sys
import pandas as pd
from sklearn.metrics import average_precision_score, roc_auc_score
path = sys.argv[1]
rows = pd.read_csv(path, engine="pyarrow") if path.endswith("csv") else pd.read_parquet(path)
labels, scores = rows.pop("label").to_numpy(), rows.to_numpy().squeeze()
print(roc_auc_score(labels, scores, multi_class="ovr"), average_precision_score(labels, scores))
"""


def with_script(task, problem):
    return partial(run_python, "-c", SCRIPT, problem.file), lambda text: text.split()
