"""Peers that run on a GPU too, and the floors that bound any method."""

import json
import os
from functools import partial

import numpy as np
import torch

from bench.peers.adapting import as_is, require, widened
from bench.questions import METRIC_CLASSES, metric_for, run_metric
from bench.reference import reader


def _array(tensor):
    if not tensor.is_cuda:
        return tensor.numpy()
    import cupy

    torch.cuda.synchronize()  # XGBoost reads on a stream of its own
    return cupy.from_dlpack(tensor)


def _fetcher(problem, *tensors):
    """A function that gives the tensors on the device, copying them there if the product must."""
    if not problem.on_host:
        return lambda: tensors
    device = problem.machine.tensor_device
    on_host = [None if tensor is None else tensor.cpu() for tensor in tensors]
    return lambda: [None if tensor is None else tensor.to(device) for tensor in on_host]


def _tensors(problem):
    """Scores and labels as PyTorch handles them fastest."""
    scores, labels = problem.scores, problem.labels
    keep = scores.is_cuda and scores.is_floating_point()
    return scores if keep else widened(
        scores
    ), labels.byte() if labels.dtype == torch.bool else labels


def _torch_call(task, problem, function):
    fetch = _fetcher(problem, *_tensors(problem), problem.weights)
    return lambda: function(*fetch()), reader(task)


def _torch_stream(task, problem, metric):
    columns = _tensors(problem)
    if task == "retrieval":  # it refuses labels as bytes
        columns = problem.scores, problem.labels, problem.groups
    batches = problem.batches(*columns, *([] if problem.weights is None else [problem.weights]))
    if task == "updates":
        return partial(run_metric, metric, batches, compute=False), lambda done: done.compute()
    return partial(run_metric, metric, batches), reader(task)


def with_torcheval(task, problem):
    from torcheval.metrics import BinaryAUROC, MulticlassAUROC, functional

    count = problem.scores.shape[-1]
    if task == "stream":
        metric = BinaryAUROC() if problem.scores.ndim == 1 else MulticlassAUROC(num_classes=count)
        return _torch_stream(task, problem, metric.to(problem.scores.device))
    require(problem.weights is None or task == "roc_auc", "weights")
    if not problem.scores.is_cuda:  # a host that runs out of memory kills the whole benchmark
        memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
        require(100 * problem.scores.numel() < memory, "room for its 100 bytes a score")
    calls = {
        ("roc_auc", 1, 1): lambda s, y, w: functional.binary_auroc(s, y, weight=w),
        ("roc_auc", 2, 1): lambda s, y, w: functional.multiclass_auroc(s, y, num_classes=count),
        ("roc_auc", 2, 2): lambda s, y, w: functional.binary_auroc(
            s.T.contiguous(), y.T.contiguous(), num_tasks=count
        ).mean(),
        ("average_precision", 1, 1): lambda s, y, w: functional.binary_auprc(s, y),
        ("average_precision", 2, 1): lambda s, y, w: functional.multiclass_auprc(s, y, count),
        ("average_precision", 2, 2): lambda s, y, w: functional.multilabel_auprc(s, y, count),
        ("pr_curve", 1, 1): lambda s, y, w: functional.binary_precision_recall_curve(s, y),
    }
    return _torch_call(task, problem, calls[task, problem.scores.ndim, problem.labels.ndim])


def with_torchmetrics(task, problem):
    import torchmetrics
    from torchmetrics.functional import classification

    require(problem.weights is None, "weights")
    if task in METRIC_CLASSES:
        metric = metric_for(task, problem, torchmetrics, validate_args=False)
        return _torch_stream(task, problem, metric)
    names = {"roc_auc": "auroc", "partial": "auroc", "roc_curve": "roc"}
    name = (names | {"pr_curve": "precision_recall_curve"}).get(task, task)
    kind, options = "binary", {"max_fpr": 0.1} if task == "partial" else {}
    if problem.labels.ndim == 2:
        kind, options = "multilabel", {"num_labels": problem.scores.shape[1]}
    elif problem.scores.ndim == 2:
        kind, options = "multiclass", {"num_classes": problem.scores.shape[1]}
    function = partial(getattr(classification, f"{kind}_{name}"), validate_args=False, **options)
    return _torch_call(task, problem, lambda scores, labels, _: function(scores, labels))


def with_xgboost(task, problem):
    """The scores are the base margin of a model with no trees. Its aucpr is another metric."""
    import xgboost

    device, scores = problem.machine.tensor_device, problem.scores.float()
    settings = {"device": device, "eval_metric": "auc", "objective": "binary:logitraw"}
    if scores.ndim == 2:
        # It weights classes by size, which is the macro average when they are equally common.
        sizes = problem.labels.flatten().long().bincount()
        require(problem.labels.ndim == 1 and sizes.max() - sizes.min() <= 1, "macro average")
        settings |= {"objective": "multi:softprob", "num_class": scores.shape[1]}
        scores = scores.log()  # it applies a softmax

    def info(labels, scores, weights):
        named = {"label": labels, "base_margin": scores, "weight": weights}
        return {name: _array(value.float()) for name, value in named.items() if value is not None}

    features = _array(torch.zeros(len(scores), 1, device=device))
    data = xgboost.DMatrix(features, **info(problem.labels, scores, problem.weights))
    booster = xgboost.train(settings, data, num_boost_round=0)
    used = json.loads(booster.save_config())["learner"]["generic_param"]["device"]
    require(used.startswith(device), "GPU support in this build")
    fetch = _fetcher(problem, problem.labels, scores, problem.weights) if problem.on_host else None
    del scores
    problem.machine.release()

    def evaluate():
        if fetch:
            data.set_info(**info(*fetch()))
        return booster.eval(data)

    return evaluate, lambda line: float(line.rpartition(":")[2])


def with_sort_and_scan(task, problem):
    """One sort of group, score and label packed together. Scores are non-negative float32."""

    def areas():
        keys = problem.groups << 32 | problem.scores.view(torch.int32) << 1 | problem.labels
        keys = keys.sort().values
        distinct, rows = (keys >> 1).unique_consecutive(return_counts=True)
        stops = rows.cumsum(0)
        pos_so_far = (keys & 1).cumsum(0)[stops - 1]
        pos = pos_so_far.diff(prepend=stops.new_zeros(1))
        ranks_so_far = (pos * (2 * stops - rows + 1)).cumsum(0)  # twice the mid-ranks
        last = (distinct >> 31).unique_consecutive(return_counts=True)[1].cumsum(0) - 1
        ranks, n_pos, n_rows = (
            running[last].diff(prepend=stops.new_zeros(1))
            for running in (ranks_so_far, pos_so_far, stops)
        )
        twice_u = ranks - 2 * n_pos * (stops[last] - n_rows) - n_pos * (n_pos + 1)
        return twice_u.double() / (2 * n_pos * (n_rows - n_pos))

    return areas, as_is


def floors(problem):
    """Calls that bound the methods, the one nearest to the product's first."""
    scores = problem.scores
    if problem.on_host and scores.is_cuda:
        return {"upload": _fetcher(problem, scores, problem.labels)}
    if scores.ndim == 2 or scores.element_size() <= 2:  # these need no sort of every score
        return {"copy": scores.clone}
    if not scores.is_cuda:
        return {"numpy.sort": partial(np.sort, scores.numpy())}
    import cupy

    keys = _array(scores).view(f"u{scores.element_size()}")
    return {"cupy.sort": partial(cupy.sort, keys), "torch.sort": scores.sort}
