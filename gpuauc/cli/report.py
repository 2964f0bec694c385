"""Ask the library for everything that the report shows, as the dictionary behind ``--json``."""

import math
from argparse import Namespace
from collections.abc import Callable
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import NDArray

import gpuauc
from gpuauc.cli.arguments import DEFAULT_FPR_LIMITS
from gpuauc.cli.errors import InputError
from gpuauc.cli.reading import Predictions

Report = dict[str, Any]
Curves = dict[str, gpuauc.Evaluation]

CONFIDENCE_LEVEL = 0.95
MAX_PLOTTED_CURVES = 10  # as many as Matplotlib has colours
POINT_FIELDS = ("threshold", "tpr", "fpr", "precision", "f1", "tp", "fp", "tn", "fn")
COMPARISON_FIELDS = ("difference", "low", "high", "standard_error", "statistic", "pvalue")


def check_device(device: str) -> None:
    """Refuse a device that cannot be used before a long read, not after it."""
    try:
        gpuauc.roc_auc_score([0, 1], [0, 1], device=device)
    except (ValueError, RuntimeError, ImportError) as error:
        raise InputError(f"--device {device}: {error}") from None


def build(
    data: Predictions, options: Namespace, progress: Callable[[str], None]
) -> tuple[Report, Curves]:
    """The report and, for ``--plot``, the evaluations to draw."""
    counted = data.counted_labels()
    if not (n_rows := len(counted)):
        raise InputError(f"every weight in column {options.weight!r} is zero")
    report: Report = {"n_rows": n_rows, "n_ignored": data.n_ignored, "n_missing": data.n_missing}
    if data.classes is None:
        n_pos = int(np.count_nonzero(counted))
        report |= {"n_pos": n_pos, "n_neg": n_rows - n_pos, "prevalence": n_pos / n_rows}
    else:
        report |= {"n_pos": None, "n_neg": None, "n_classes": len(data.classes)}
        if options.plot and len(data.classes) * len(data.scores) > MAX_PLOTTED_CURVES:
            raise InputError(f"--plot draws at most {MAX_PLOTTED_CURVES} one-vs-rest curves")
    report["weighted"] = data.weights is not None
    report |= {"confidence_level": CONFIDENCE_LEVEL, "models": {}, "comparisons": []}

    curves: Curves = {}
    describe = describe_binary if data.classes is None else describe_multiclass
    first = next(iter(data.scores))
    for name in data.scores:
        progress(f"Evaluating {name}")
        try:
            report["models"][name] = describe(name, data, options, curves)
            if name != first and data.classes is None:
                report["comparisons"].append(compare(name, first, data, options))
        except ValueError as error:
            raise InputError(f"{name!r}: {in_options(str(error))}") from None
    return report, curves


def describe_binary(name: str, data: Predictions, options: Namespace, curves: Curves) -> Report:
    rows = (data.labels, data.scores[name])
    common = {"sample_weight": data.weights, "device": options.device}
    evaluation = gpuauc.evaluate(*rows, **common)
    if options.plot:
        curves[name] = evaluation
    model: Report = {
        "roc_auc": evaluation.roc_auc(),
        "roc_auc_interval": None,
        "average_precision": evaluation.average_precision(),
        "operating_points": [],
        "findings": [fields(finding, "code", "message") for finding in evaluation.diagnose()],
    }
    if not math.isnan(model["roc_auc"]):
        if data.weights is None and data.clusters is None:
            interval = evaluation.confidence_interval(confidence_level=CONFIDENCE_LEVEL)
        else:
            interval = gpuauc.confidence_interval(
                *rows, clusters=data.clusters, confidence_level=CONFIDENCE_LEVEL, **common
            )
        model["roc_auc_interval"] = [interval.low, interval.high]
        model["operating_points"] = [
            {"rule": "max_fpr", "max_fpr": limit, **fields(evaluation.at_fpr(limit), *POINT_FIELDS)}
            for limit in options.fpr or DEFAULT_FPR_LIMITS
        ] + [{"rule": "best_f1", **fields(evaluation.best_threshold("f1"), *POINT_FIELDS)}]
    if data.groups is not None:
        grouped = gpuauc.grouped_roc_auc(*rows, data.groups, **common)
        model["groups"] = {
            "n_groups": len(grouped.groups),
            "n_undefined": grouped.n_undefined,
            "mean_roc_auc": grouped.mean(),
            "mean_roc_auc_by_rows": grouped.mean(weight="rows"),
        }
    return model


def describe_multiclass(name: str, data: Predictions, options: Namespace, curves: Curves) -> Report:
    classes = data.classes or []
    ranked = gpuauc.Accumulator(
        num_classes=len(classes), softmax=options.softmax, device=options.device
    )
    ranked.update(data.labels, data.scores[name], sample_weight=data.weights)
    if options.plot:
        prefix = f"{name}: " if len(data.scores) > 1 else ""
        curves |= {f"{prefix}{label}": ranked.evaluate(i) for i, label in enumerate(classes)}
    areas = ranked.roc_auc(average=None), ranked.average_precision(average=None)
    counts = np.bincount(data.counted_labels(), minlength=len(classes))
    return {
        "roc_auc": macro(areas[0], counts, options.skip_absent),
        "roc_auc_interval": None,
        "average_precision": macro(areas[1], counts, options.skip_absent),
        "findings": [],
        "classes": [
            {"label": label, "n_rows": int(n), "roc_auc": float(a), "average_precision": float(p)}
            for label, n, a, p in zip(classes, counts, *areas, strict=True)
        ],
    }


def macro(per_class: NDArray[Any], counts: NDArray[Any], skip_absent: bool) -> float:
    return fmean(per_class[counts > 0] if skip_absent else per_class)


def compare(a: str, b: str, data: Predictions, options: Namespace) -> Report:
    comparison = gpuauc.compare(
        data.labels,
        data.scores[a],
        data.scores[b],
        sample_weight=data.weights,
        clusters=data.clusters,
        confidence_level=CONFIDENCE_LEVEL,
        device=options.device,
    )
    return {"a": a, "b": b, **fields(comparison, *COMPARISON_FIELDS)}


def failures(report: Report, fail_under: float | None) -> list[str]:
    """The reasons for exit status 1."""
    reasons = []
    for name, model in report["models"].items():
        if math.isnan(area := model["roc_auc"]):
            absent = "classes" in model and sum(c["n_rows"] > 0 for c in model["classes"]) > 1
            cause = "a class has no rows (see --skip-absent)" if absent else "there is one class"
            reasons.append(f"the ROC AUC of {name!r} is undefined: {cause}")
        elif fail_under is not None and area < fail_under:
            reasons.append(f"the ROC AUC of {name!r} is {area}, under --fail-under {fail_under}")
    return reasons


def fields(result: object, *names: str) -> Report:
    return {name: getattr(result, name) for name in names}


def in_options(message: str) -> str:
    """The library's advice, in the command's terms."""
    return message.replace("softmax=True", "--softmax").replace("softmax=False", "--no-softmax")
