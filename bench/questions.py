"""What the product is asked, always through its public names and with every input check on."""

import json
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch

import gpuauc
from bench import ROOT, reference
from bench.reference import Curve


@dataclass(frozen=True)
class Question:
    task: str  # what the peers are asked: the same thing, or the nearest that they offer
    prepare: Callable  # problem -> the call to time
    read: Callable = lambda result: result  # its result -> numbers; not timed
    expect: Callable | None = None  # problem -> those numbers, where they differ from the task's


def _function(name, **options):
    return lambda problem: partial(getattr(gpuauc, name), **problem.arguments(), **options)


def _compare(problem):
    columns = map(problem.native, (problem.labels, problem.scores, problem.rival))
    return partial(gpuauc.compare, *columns, device=problem.machine.device)


def _all_pairs(problem):
    arrays = map(problem.native, (problem.scores, problem.labels))
    evaluate = partial(gpuauc.evaluate_pairs, *arrays, device=problem.machine.device)
    return lambda: evaluate().roc_auc()


def _aupro(problem):
    arrays = map(problem.native, (problem.labels, problem.scores))
    return partial(gpuauc.aupro, *arrays, device=problem.machine.device)


def _trapezoid(problem):
    curve = Curve(problem)
    return partial(gpuauc.auc, curve.fpr, curve.tpr)


def _bootstrap(problem):
    return _function(
        "confidence_interval", method="bootstrap", n_resamples=problem.resamples, rng=0
    )(problem)


def _updates(problem, **options):
    columns = [problem.labels, problem.scores, problem.weights]
    batches = problem.batches(*(problem.native(each) for each in columns if each is not None))
    if problem.scores.ndim == 2:
        options["num_classes"] = problem.scores.shape[1]

    def fill():
        accumulator = gpuauc.Accumulator(device=problem.machine.device, **options)
        for labels, scores, *weights in batches:
            accumulator.update(labels, scores, sample_weight=weights[0] if weights else None)
        return accumulator

    return fill


def _stream(problem):
    fill = _updates(problem)
    return lambda: fill().roc_auc()


def grouped_updates(problem):
    columns = problem.labels, problem.scores, problem.groups
    batches = problem.batches(*map(problem.native, columns))

    def fill():
        accumulator = gpuauc.Accumulator(grouped=True, device=problem.machine.device)
        for labels, scores, groups in batches:
            accumulator.update(labels, scores, groups=groups)
        return accumulator

    return fill


def _grouped_stream(problem):
    fill = grouped_updates(problem)
    return lambda: fill().grouped_roc_auc()


# For each task that is a stream, torchmetrics' class and its keywords.
METRIC_CLASSES = {
    "stream": ("AUROC", {}),
    "updates": ("AUROC", {}),
    "stream_ap": ("AveragePrecision", {}),
    "stream_roc": ("ROC", {}),
    "stream_binned": ("AUROC", {"thresholds": 200}),
    "retrieval": ("RetrievalAUROC", {}),
}


def metric_for(task, problem, package, **options):
    """The metric of torchmetrics, or of its replacement, that answers ``task``."""
    name, keywords = METRIC_CLASSES[task]
    if task == "retrieval":
        return getattr(package.retrieval, name)().to(problem.scores.device)
    kind = {"task": "binary"}
    if problem.scores.ndim == 2:
        kind = {"task": "multiclass", "num_classes": problem.scores.shape[1]}
    return getattr(package, name)(**kind, **keywords, **options).to(problem.scores.device)


def _torchmetrics(task):
    def prepare(problem):
        import gpuauc.torchmetrics.retrieval

        groups = [] if problem.groups is None else [problem.groups]
        batches = problem.batches(problem.scores, problem.labels, *groups)
        return partial(run_metric, metric_for(task, problem, gpuauc.torchmetrics), batches)

    return Question(task, prepare, reference.reader(task))


def run_metric(metric, batches, compute=True):
    """One epoch of a torchmetrics or torcheval metric."""
    metric.reset()
    for batch in batches:
        metric.update(*batch)
    return metric.compute() if compute else metric


def run_python(*arguments):
    """The output of a fresh interpreter."""
    done = subprocess.run([sys.executable, *arguments], cwd=ROOT, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"exit status {done.returncode}: {done.stderr.strip()[-200:]}")
    return done.stdout


def command_line(problem):
    option = "--score" if problem.scores.ndim == 1 else "--class-scores"
    columns = ["--label", "label", option, ",".join(problem.score_columns)]
    return ["-m", "gpuauc", problem.file, *columns, "--json", "--device", problem.machine.device]


def _read_report(output):
    [model] = json.loads(output)["models"].values()
    return [model["roc_auc"], model["average_precision"]]


def _read_confusion(counts):
    tn, fp, fn, tp = (np.append(0, column.tolist()) for column in counts[:4])
    return reference.area_under(fp / (fp + tn)[-1], tp / (tp + fn)[-1])


def _on_curve(expect):
    return lambda problem: expect(Curve(problem))


FPRS = (0.001, 0.01, 0.1)


def _many(evaluation):
    areas = [evaluation.roc_auc(), evaluation.average_precision()]
    return [*areas, *(evaluation.at_fpr(fpr).tpr for fpr in FPRS), evaluation.eer().rate]


def _expect_many(problem):
    curve = Curve(problem)
    return [*reference.both_areas(problem), *map(curve.tpr_at, FPRS), curve.equal_error_rate()]


def _bins(problem):
    return (problem.scores.double() * 10).ceil().long().clamp(1, 10)


def _expect_calibration(problem):
    rows = torch.bincount(bins := _bins(problem))
    return (torch.bincount(bins[problem.labels], minlength=len(rows)) / rows.double())[rows > 0]


def _expect_calibration_error(problem):
    errors = problem.scores.double() - problem.labels.double()
    return torch.bincount(_bins(problem), errors).abs().sum() / len(errors)


ROC_AUC = Question("roc_auc", _function("roc_auc_score"))
AVERAGE_PRECISION = Question("average_precision", _function("average_precision_score"))
PARTIAL = Question("partial", _function("roc_auc_score", max_fpr=0.1))
ROC_CURVE = Question("roc_curve", _function("roc_curve"), lambda c: reference.area_under(*c))
PR_CURVE = Question(
    "pr_curve", _function("precision_recall_curve"), lambda c: reference.step_sum(*c)
)
DET_CURVE = Question("roc_curve", _function("det_curve"), lambda c: reference.det_area(*c))
CONFUSION = Question("roc_curve", _function("confusion_matrix_at_thresholds"), _read_confusion)
ALL_PAIRS = Question("all_pairs", _all_pairs)
AUPRO = Question("aupro", _aupro)
TRAPEZOID = Question("trapezoid", _trapezoid)
ONE_VS_REST = Question("roc_auc", _function("roc_auc_score", multi_class="ovr"))
ONE_VS_ONE = Question("one_vs_one", _function("roc_auc_score", multi_class="ovo"))
GROUPED = Question("grouped", _function("grouped_roc_auc"), lambda result: result.values)
GROUPED_AP = Question(
    "grouped_ap", _function("grouped_average_precision"), lambda result: result.values
)
INTERVAL = Question(
    "roc_auc",
    _function("confidence_interval"),
    lambda interval: interval.standard_error,
    reference.standard_error,
)


def _interval(like, expect=None, **options):
    """Checked by its estimate. No peer has these intervals, so they compute the metric alone."""
    prepare = _function("confidence_interval", **options)
    return Question(like.task, prepare, lambda interval: interval.estimate, expect)


OTHER_INTERVALS = {
    "average_precision": _interval(AVERAGE_PRECISION, metric="average_precision"),
    "eer": _interval(ROC_AUC, expect=_on_curve(Curve.equal_error_rate), metric="eer"),
    "tpr_at_fpr": _interval(
        ROC_AUC, expect=_on_curve(lambda c: c.tpr_at(0.01)), metric="tpr_at_fpr", max_fpr=0.01
    ),
}
CLASS_INTERVAL = _interval(ROC_AUC)
SLICES = replace(GROUPED, prepare=_function("grouped_roc_auc", confidence_level=0.95))
COMPARE = Question("delong", _compare, lambda comparison: comparison.statistic)
BOOTSTRAP = Question("bootstrap", _bootstrap, lambda interval: [interval.low, interval.high])
STREAM = Question("stream", _stream)
GROUPED_STREAM = Question("grouped_stream", _grouped_stream, lambda result: result.values)
UPDATES = Question("updates", _updates, lambda accumulator: accumulator.roc_auc())
TORCHMETRICS = _torchmetrics("stream")
OTHER_TORCHMETRICS = {
    "AveragePrecision": _torchmetrics("stream_ap"),
    "ROC": _torchmetrics("stream_roc"),
    "thresholds=200": _torchmetrics("stream_binned"),
}
RETRIEVAL = _torchmetrics("retrieval")
COMMAND = Question(
    "file", lambda problem: partial(run_python, *command_line(problem)), _read_report
)


def _evaluation(ask, expect=None, like=ROC_AUC):
    """``evaluate`` and a question. Peers get the task it is ``like``, or compute the AUC alone."""

    def prepare(problem):
        evaluate = _function("evaluate")(problem)
        return lambda: ask(evaluate())

    return replace(like, prepare=prepare, expect=expect)


RANK_ONCE = _evaluation(_many, _expect_many)
EVALUATION = {
    "roc_auc": _evaluation(lambda e: e.roc_auc()),
    "average_precision": _evaluation(lambda e: e.average_precision(), like=AVERAGE_PRECISION),
    "mann_whitney_u": _evaluation(lambda e: e.mann_whitney_u() / (e.n_pos * e.n_neg)),
    "tied_pair_fraction": _evaluation(
        lambda e: e.tied_pair_fraction(),
        _on_curve(lambda c: np.diff(c.tp) @ np.diff(c.fp) / c.pairs),
    ),
    "partial_roc_auc": _evaluation(lambda e: e.partial_roc_auc(fpr=(0, 0.1)), like=PARTIAL),
    "roc_curve": _evaluation(lambda e: e.roc_curve(), like=ROC_CURVE),
    "precision_recall_curve": _evaluation(lambda e: e.precision_recall_curve(), like=PR_CURVE),
    "det_curve": _evaluation(lambda e: e.det_curve(), like=DET_CURVE),
    "at_threshold": _evaluation(
        lambda e: e.at_threshold(0.5).tp, lambda p: (p.labels & (p.scores >= 0.5)).sum()
    ),
    "at_fpr": _evaluation(lambda e: e.at_fpr(0.01).tpr, _on_curve(lambda c: c.tpr_at(0.01))),
    "at_tpr": _evaluation(
        lambda e: e.at_tpr(0.9).fpr, _on_curve(lambda c: c.fpr[c.tpr >= 0.9].min())
    ),
    "at_precision": _evaluation(
        lambda e: e.at_precision(0.5).tpr, _on_curve(lambda c: c.tpr[c.precision >= 0.5].max())
    ),
    "best_threshold": _evaluation(
        lambda e: e.best_threshold("f1").f1,
        _on_curve(lambda c: (2 * c.tp / (c.tp + c.fp + c.tp[-1])).max()),
    ),
    "eer": _evaluation(lambda e: e.eer().rate, _on_curve(Curve.equal_error_rate)),
    "min_dcf": _evaluation(
        lambda e: e.min_dcf()[0], _on_curve(lambda c: (1 - c.tpr + 99 * c.fpr).min())
    ),
    "expected_calibration_error": _evaluation(
        lambda e: e.expected_calibration_error(), _expect_calibration_error
    ),
    "brier_score": _evaluation(
        lambda e: e.brier_score(), lambda p: (p.scores.double() - p.labels.double()).square().mean()
    ),
    "calibration_curve": _evaluation(lambda e: e.calibration_curve()[0], _expect_calibration),
    "confidence_interval": _evaluation(
        lambda e: e.confidence_interval().standard_error, reference.standard_error
    ),
    # The scores average 0.56 where 0.3 of the rows are positive.
    "diagnose": _evaluation(
        lambda e: "miscalibrated" in {finding.code for finding in e.diagnose()}, lambda p: True
    ),
    "to_dict": _evaluation(lambda e: e.to_dict()["roc_auc"]),
}
