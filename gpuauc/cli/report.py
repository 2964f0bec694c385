"""Ask the library for everything that the report shows, as the dictionary behind ``--json``."""

import math
from argparse import Namespace
from collections.abc import Callable
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

import gpuauc
from gpuauc._intervals.spread import holm
from gpuauc.cli.arguments import DEFAULT_FPR_LIMITS
from gpuauc.cli.errors import InputError
from gpuauc.cli.reading import Predictions

Report = dict[str, Any]
Curves = dict[str, gpuauc.Evaluation]

CONFIDENCE_LEVEL = 0.95
MAX_PLOTTED_CURVES = 10  # as many as Matplotlib has colours
MAX_SLICES = 1000
KEYWORDS = {
    "softmax=True": "--softmax",
    "softmax=False": "--no-softmax",
    'undefined="skip"': "--skip-absent",
    "undefined='skip'": "--skip-absent",
    ' If they are positions, as in [batch, tokens], average="micro" pools all cells.': "",
}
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
    labels = counted(data, data.labels)
    if not (n_rows := len(labels)):
        raise InputError(f"every weight in column {options.weight!r} is zero")
    report: Report = {"n_rows": n_rows, "n_ignored": data.n_ignored, "n_missing": data.n_missing}
    if not data.classes:
        n_pos = int(np.count_nonzero(labels))
        report |= {"n_pos": n_pos, "n_neg": n_rows - n_pos, "prevalence": n_pos / n_rows}
    else:
        report |= {"n_pos": None, "n_neg": None, "n_classes": len(data.classes)}
        if options.plot and len(data.classes) * len(data.scores) > MAX_PLOTTED_CURVES:
            raise InputError(f"--plot draws at most {MAX_PLOTTED_CURVES} one-vs-rest curves")
    report["weighted"] = data.weights is not None
    report |= {"confidence_level": CONFIDENCE_LEVEL, "models": {}, "comparisons": []}

    curves: Curves = {}
    describe = describe_multiclass if data.classes else describe_binary
    links = linked_groups(data)
    first = next(iter(data.scores))
    for name in data.scores:
        progress(f"Evaluating {name}")
        try:
            model = report["models"][name] = describe(name, data, options, curves)
            if data.groups is not None:
                model["groups"] = describe_groups(name, data, links, options)
            if data.slices is not None:
                model["slices"] = describe_slices(name, data, data.slices, options)
            if name != first:
                report["comparisons"].append(compare(name, first, data, options))
        except ValueError as error:
            raise InputError(f"{name!r}: {in_options(str(error))}") from None
    pvalues = holm([comparison["pvalue"] for comparison in report["comparisons"]]).tolist()
    for comparison, pvalue in zip(report["comparisons"], pvalues, strict=True):
        comparison["holm_pvalue"] = pvalue
    return report, curves


def counted(data: Predictions, column: NDArray[Any]) -> NDArray[Any]:
    """As in the library, a row of weight zero is not counted."""
    return column if data.weights is None else column[data.weights > 0]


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
        "eer": None,
        "operating_points": [],
        "findings": [fields(finding, "code", "message") for finding in evaluation.diagnose()],
    }
    if not math.isnan(model["roc_auc"]):
        if data.weights is None and data.clusters is None:
            interval = evaluation.confidence_interval(confidence_level=CONFIDENCE_LEVEL)
        else:
            interval = gpuauc.confidence_interval(*rows, **interval_keywords(data, options))
        model["roc_auc_interval"] = ends(interval.low, interval.high)
        model["eer"] = fields(evaluation.eer(), "rate", "threshold")
        model["operating_points"] = [
            {"rule": "max_fpr", "max_fpr": limit, **fields(evaluation.at_fpr(limit), *POINT_FIELDS)}
            for limit in options.fpr or DEFAULT_FPR_LIMITS
        ] + [{"rule": "best_f1", **fields(evaluation.best_threshold("f1"), *POINT_FIELDS)}]
    return model


def describe_groups(
    name: str, data: Predictions, links: NDArray[Any] | None, options: Namespace
) -> Report:
    rows = (data.labels, data.scores[name], data.groups)
    grouped = gpuauc.grouped_roc_auc(*rows, sample_weight=data.weights, device=options.device)
    uniform, by_rows = (
        grouped.confidence_interval(weight, confidence_level=CONFIDENCE_LEVEL, clusters=links)
        for weight in ("uniform", "rows")
    )
    return {
        "n_groups": len(grouped.groups),
        "n_undefined": grouped.n_undefined,
        "mean_roc_auc": uniform.estimate,
        "mean_roc_auc_interval": ends(uniform.low, uniform.high),
        "mean_roc_auc_by_rows": by_rows.estimate,
        "mean_roc_auc_by_rows_interval": ends(by_rows.low, by_rows.high),
    }


def linked_groups(data: Predictions) -> NDArray[Any] | None:
    """A key for each group. Those that share a cluster, or a chain of them, share a key."""
    if data.groups is None or data.clusters is None:
        return None
    groups, group = np.unique(counted(data, data.groups), return_inverse=True)
    names, cluster = np.unique(counted(data, data.clusters), return_inverse=True)
    keys = np.arange(len(groups))
    while True:  # each group takes the lowest key in its clusters, until none changes
        lowest, before = np.full(len(names), len(groups)), keys.copy()
        np.minimum.at(lowest, cluster, keys[group])
        np.minimum.at(keys, before[group], lowest[cluster])
        while (keys != keys[keys]).any():
            keys = keys[keys]
        if (keys == before).all():
            return keys


def describe_slices(
    name: str, data: Predictions, codes: NDArray[Any], options: Namespace
) -> list[Report]:
    if (count := len(np.unique(codes))) > MAX_SLICES:
        raise InputError(
            f"column {options.slice!r} has {count:,} values, and --slice lists at most "
            f"{MAX_SLICES:,}. For their mean, use --group."
        )
    rows = (data.labels, data.scores[name], codes)
    slices = gpuauc.grouped_roc_auc(*rows, **interval_keywords(data, options))
    columns = (column.tolist() for column in (*slices, slices.low, slices.high))
    described = [
        {
            "value": data.slice_names[code].as_py(),
            "n_rows": n_pos + n_neg,
            "n_pos": n_pos,
            "roc_auc": area,
            "roc_auc_interval": ends(low, high),
        }
        for code, area, n_pos, n_neg, low, high in zip(*columns, strict=True)
    ]
    return sorted(described, key=itemgetter("value"))


def describe_multiclass(name: str, data: Predictions, options: Namespace, curves: Curves) -> Report:
    classes, rows = data.classes, (data.labels, data.scores[name])
    ranking = {"softmax": options.softmax, "device": options.device}
    common = {"sample_weight": data.weights, "labels": np.arange(len(classes)), **ranking}
    by_class = {"average": None, "undefined": "skip", **common}  # the average warns if need be
    roc_aucs = gpuauc.roc_auc_score(*rows, multi_class="ovr", **by_class)
    precisions = gpuauc.average_precision_score(*rows, **by_class)
    roc_auc = gpuauc.confidence_interval(*rows, **interval_keywords(data, options))
    counts = np.bincount(counted(data, data.labels), minlength=len(classes))
    if options.plot:
        ranked = gpuauc.Accumulator(num_classes=len(classes), **ranking)
        ranked.update(*rows, sample_weight=data.weights)
        prefix = f"{name}: " if len(data.scores) > 1 else ""
        curves |= {f"{prefix}{label}": ranked.evaluate(i) for i, label in enumerate(classes)}
    return {
        "roc_auc": roc_auc.estimate,
        "roc_auc_interval": ends(roc_auc.low, roc_auc.high),
        "average_precision": float((np.nanmean if options.skip_absent else np.mean)(precisions)),
        "findings": [],
        "classes": [
            {"label": label, "n_rows": int(n), "roc_auc": float(a), "average_precision": float(p)}
            for label, n, a, p in zip(classes, counts, roc_aucs, precisions, strict=True)
        ],
    }


def compare(a: str, b: str, data: Predictions, options: Namespace) -> Report:
    rows = (data.labels, data.scores[a], data.scores[b])
    comparison = gpuauc.compare(*rows, **interval_keywords(data, options))
    return {"a": a, "b": b, **fields(comparison, *COMPARISON_FIELDS)}


def interval_keywords(data: Predictions, options: Namespace) -> dict[str, Any]:
    keywords = {
        "sample_weight": data.weights,
        "clusters": data.clusters,
        "confidence_level": CONFIDENCE_LEVEL,
        "device": options.device,
    }
    if data.classes:
        keywords |= {
            "average": "macro",
            "labels": np.arange(len(data.classes)),
            "softmax": options.softmax,
            "undefined": "skip" if options.skip_absent else "keep",
        }
    return keywords


def ends(low: float, high: float) -> list[float] | None:
    return None if math.isnan(low) else [low, high]


def failures(report: Report, fail_under: float | None) -> list[str]:
    """Each ROC AUC that is undefined or too low, in words."""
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
    for keyword, option in KEYWORDS.items():
        message = message.replace(keyword, option)
    return message
