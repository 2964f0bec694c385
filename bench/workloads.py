"""Every timed workload, with its target: the least ratio of the fastest peer's time to ours."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import torch

from bench import questions as ask
from bench.machine import simd_extensions
from bench.problems import (
    anomalies,
    binary,
    days,
    identities,
    in_order,
    multiclass,
    padded,
    recast,
    string_groups,
    with_class_axis,
)

K, M = 1_000, 1_000_000


@dataclass(frozen=True)
class Workload:
    title: str
    shape: tuple
    question: ask.Question
    make: Callable = binary  # (machine, *shape) -> Problem
    target: float | None = None
    max_seconds: float | None = None
    peers: tuple | None = None  # None: all that offer the task
    tolerance: float = 1e-11  # the reference rounds too
    environment: dict = field(default_factory=dict)  # needs a process of its own

    @property
    def name(self):
        return f"{self.title}, {' x '.join(map(abbreviate, self.shape))}"


def abbreviate(count):
    for unit, letter in [(M, "M"), (K, "k")]:
        if count >= unit:
            return f"{count / unit:g}{letter}"
    return str(count)


def _logits(values):
    return values


LOGITS = partial(binary, link=_logits)
FLOAT64 = partial(binary, dtype=torch.float64)
FLOAT16 = partial(binary, dtype=torch.float16)
BFLOAT16 = partial(binary, dtype=torch.bfloat16)
BFLOAT16_LOGITS = partial(LOGITS, dtype=torch.bfloat16)
WEIGHTED = partial(binary, weights=torch.float32)
FLOAT64_WEIGHTED = partial(FLOAT64, weights=torch.float64)
SORTED = partial(in_order, descending=False)
REVERSED = partial(in_order, descending=True)
INT64_LABELS = partial(recast, labels=torch.Tensor.long)
TIES = partial(binary, link=lambda logits: logits.sigmoid().round(decimals=3))
PAIRED = partial(binary, paired=True)
CSV = partial(binary, file_format="csv")
ON_HOST = partial(binary, on_host=True)


def _groups(count):
    """Unordered groups, as many as ``count`` at full scale."""

    def make(machine, rows):
        return binary(machine, rows, group_size=rows // machine.scaled(count, least=10))

    return make


def _named(library):
    return partial(string_groups, count=70 * K, library=library)


def _batches(count, make=binary):
    def in_batches(machine, rows, *columns):
        return make(machine, rows, *columns, batch_size=rows // machine.scaled(count, 10))

    return in_batches


def users_in_batches(machine, rows):
    """100,000 groups in 1,000 batches, at full scale."""
    return binary(machine, rows, group_size=100, batch_size=rows // machine.scaled(K, 10))


def cpu_targets():
    n, imagenet = (10 * M,), (50 * K, K)
    aupro = partial(
        Workload, shape=(200, 256, 256), question=ask.AUPRO, make=anomalies, tolerance=1e-9
    )
    rare, even = partial(binary, positive=0.01), partial(INT64_LABELS, positive=0.5, link=_logits)
    return [
        Workload("roc_auc float32", n, ask.ROC_AUC, binary, 20),
        Workload("roc_auc logits", n, ask.ROC_AUC, LOGITS, 10),
        Workload("roc_auc 1% positive", n, ask.ROC_AUC, rare, 10),
        Workload("roc_auc int64 labels", n, ask.ROC_AUC, INT64_LABELS, 10),
        Workload("roc_auc logits int64 50% positive", n, ask.ROC_AUC, even, 10),
        Workload("roc_auc float64", n, ask.ROC_AUC, FLOAT64, 8),
        Workload("roc_auc heavy ties", n, ask.ROC_AUC, TIES, 8),
        Workload("roc_auc float16", n, ask.ROC_AUC, FLOAT16, 20),
        Workload("roc_auc bfloat16", n, ask.ROC_AUC, BFLOAT16, 20),
        Workload("average_precision float32", n, ask.AVERAGE_PRECISION, binary, 15),
        Workload("roc_auc weighted", n, ask.ROC_AUC, WEIGHTED, 8),
        Workload("average_precision weighted", n, ask.AVERAGE_PRECISION, WEIGHTED, 5),
        Workload("roc_curve", n, ask.ROC_CURVE, binary, 6),
        Workload("precision_recall_curve", n, ask.PR_CURVE, binary, 6),
        Workload("roc_auc float32", (100 * K,), ask.ROC_AUC, binary, 4),
        Workload("roc_auc float32", (K,), ask.ROC_AUC, binary),
        Workload("roc_auc vs scikit-learn", (K,), ask.ROC_AUC, binary, 40, peers=("scikit-learn",)),
        *(
            Workload("average_precision float32", (rows,), ask.AVERAGE_PRECISION, binary, target)
            for rows, target in [(150 * K, 2), (15 * K, 1.2), (1500, 0.5)]
        ),
        *(
            Workload("roc_auc float64 weighted", (rows,), ask.ROC_AUC, FLOAT64_WEIGHTED, target)
            for rows, target in [(10 * M, 3), (150 * K, 1.3), (15 * K, 0.8), (1500, 0.4)]
        ),
        Workload("roc_auc sorted", (M,), ask.ROC_AUC, SORTED, 2),
        Workload("roc_auc reversed", (M,), ask.ROC_AUC, REVERSED, 2),
        Workload("one-vs-rest roc_auc", imagenet, ask.ONE_VS_REST, multiclass, 8),
        Workload("one-vs-rest average_precision", imagenet, ask.AVERAGE_PRECISION, multiclass, 8),
        Workload("one-vs-rest roc_auc", (M, 10), ask.ONE_VS_REST, multiclass, 5),
        Workload("one-vs-one", (50 * K, 100), ask.ONE_VS_ONE, multiclass, 25),
        Workload("multilabel roc_auc", (100 * K, 100), ask.ROC_AUC, binary, 5),
        Workload("100k groups", n, ask.GROUPED, _groups(100 * K), 3),
        Workload("1M groups", n, ask.GROUPED, _groups(M), 3),
        Workload("10 groups", n, ask.GROUPED, _groups(10), 3),
        *(
            Workload(f"70k string groups {library}", (4 * M,), ask.GROUPED, _named(library), 2)
            for library in ["Polars", "pandas"]
        ),
        Workload("evaluate + 6 questions", n, ask.RANK_ONCE, binary, 4, peers=("scors",)),
        Workload("paired DeLong", (M,), ask.COMPARE, PAIRED, 15),
        Workload("bootstrap 1k resamples", (100 * K,), ask.BOOTSTRAP, binary, 15),
        Workload("Accumulator 1k batches", n, ask.STREAM, _batches(K), 8),
        Workload("Accumulator 1k batches 100k groups", n, ask.GROUPED_STREAM, users_in_batches, 3),
        Workload("Accumulator 1k updates alone", (256 * K,), ask.UPDATES, _batches(K), 1),
        Workload("evaluate_pairs", (10 * K, 128), ask.ALL_PAIRS, identities, 15, tolerance=1e-5),
        aupro("aupro vs pyaupro", target=10, peers=("pyaupro",)),
        aupro("aupro vs ADEval", target=1, peers=("ADEval",)),
        Workload(
            "gpuauc.torchmetrics 200 batches",
            (9600, 7),
            ask.TORCHMETRICS,
            partial(multiclass, batch_size=48),
            2,
            peers=("torchmetrics",),
            tolerance=1e-7,
        ),
        Workload("command Parquet", n, ask.COMMAND, binary, 3),
        Workload("command CSV", n, ask.COMMAND, CSV, 3),
        Workload("command Parquet", imagenet, ask.COMMAND, multiclass, 3),
        Workload("command CSV", imagenet, ask.COMMAND, partial(multiclass, file_format="csv"), 3),
    ]


def cuda_targets():
    n = (100 * M,)
    return [
        Workload("roc_auc float32", n, ask.ROC_AUC, binary, 10, max_seconds=0.003),
        Workload("roc_auc logits", n, ask.ROC_AUC, LOGITS, 10, max_seconds=0.003),
        Workload("roc_auc int64 labels", n, ask.ROC_AUC, INT64_LABELS, 10, max_seconds=0.003),
        Workload("roc_auc bfloat16", n, ask.ROC_AUC, BFLOAT16, 35),
        Workload("roc_auc bfloat16 logits", n, ask.ROC_AUC, BFLOAT16_LOGITS, 35),
        Workload("roc_auc float16", n, ask.ROC_AUC, FLOAT16, 35),
        Workload("average_precision float32", n, ask.AVERAGE_PRECISION, binary, 6),
        Workload("roc_auc weighted", n, ask.ROC_AUC, WEIGHTED, 3),
        Workload("roc_auc float64", n, ask.ROC_AUC, FLOAT64, 2),
        Workload("roc_curve", n, ask.ROC_CURVE, binary, 2),
        Workload("1M groups", n, ask.GROUPED, _groups(M), 3),
        Workload("one-vs-rest roc_auc", (50 * K, K), ask.ONE_VS_REST, multiclass, 25),
        Workload("roc_auc float32", (10 * K,), ask.ROC_AUC, binary, 2),
        Workload("roc_auc float32", (M,), ask.ROC_AUC, binary, 2),
        Workload("roc_auc host input", n, ask.ROC_AUC, ON_HOST, 2),
        Workload("Accumulator 1k batches", n, ask.STREAM, _batches(K), 3),
        Workload("Accumulator 1k batches weighted", n, ask.STREAM, _batches(K, WEIGHTED), 2),
        Workload("Accumulator 1k batches", (50 * K, K), ask.STREAM, _batches(K, multiclass), 2),
        Workload("bootstrap 1k resamples", (M,), ask.BOOTSTRAP, binary, 20, peers=("gpuauc cpu",)),
        # Last, because peers may run out of memory here.
        Workload("one-vs-rest roc_auc", (M, K), ask.ONE_VS_REST, multiclass, 15),
    ]


def _series(tensor):
    import pandas as pd

    return pd.Series(tensor.cpu().numpy())


def _words(labels):
    return np.where(labels.cpu().numpy(), "spam", "ham")


def _other_library(machine, rows):
    """PyTorch on the host and CuPy on a GPU, where the other workloads use NumPy and PyTorch."""
    if machine.has_gpu:
        import cupy

        return recast(machine, rows, labels=cupy.from_dlpack, scores=cupy.from_dlpack)
    return binary(machine, rows, as_tensors=True)


UNTUNED = {
    "float32": binary,
    "sorted": SORTED,
    "reversed": REVERSED,
    "all equal": partial(binary, link=lambda logits: torch.full_like(logits, 0.5)),
    "1 positive in 1M": partial(binary, positive=1e-6),
    "saturated": partial(binary, link=lambda logits: (30 * logits).sigmoid()),
    "int32 scores": partial(binary, link=lambda logits: 1e6 * logits, dtype=torch.int32),
    "int64 ratings": partial(binary, link=lambda logits: 2 * logits, dtype=torch.int64),
    "float64 logits": partial(LOGITS, dtype=torch.float64),
    "bfloat16 logits": BFLOAT16_LOGITS,
    "int64 labels": INT64_LABELS,
    "float labels": partial(recast, labels=torch.Tensor.double),
    "string labels": partial(recast, labels=_words, keywords={"pos_label": "spam"}, on_host=True),
    "float64 weights": partial(binary, weights=torch.float64),
    "float64 scores and weights": FLOAT64_WEIGHTED,
    "mask": partial(padded, keyword="mask"),
    "ignore_index": partial(padded, keyword="ignore_index"),
    "strided": partial(recast, scores=lambda scores: torch.stack([1 - scores, scores], 1)[:, 1]),
    "two columns": partial(recast, scores=lambda scores: torch.stack([1 - scores, scores], 1)),
    "two logits": partial(
        recast,
        scores=lambda logits: torch.stack([0 * logits, logits], 1),
        keywords={"softmax": True},
        link=_logits,
    ),
    "pandas": partial(recast, labels=_series, scores=_series, on_host=True),
    "other array library": _other_library,
}


def _environments():
    wide = " ".join(name for name in simd_extensions() if name.startswith(("AVX512", "X86_V4")))
    pools = ["OMP_NUM_THREADS", "RAYON_NUM_THREADS", "POLARS_MAX_THREADS"]
    return {
        "one thread": dict.fromkeys(pools, "1"),
        "no AVX-512": {"NPY_DISABLE_CPU_FEATURES": wide} if wide else {},
    }


def _untuned_questions():
    """A title, a question and a maker of problems for each."""
    users, rare = partial(binary, group_size=100), partial(binary, positive=0.01)
    tokens, pixels = (partial(with_class_axis, axis=axis) for axis in (2, 1))
    return [
        *((f"roc_auc {name}", ask.ROC_AUC, make) for name, make in UNTUNED.items()),
        *(
            (f"average_precision {name}", ask.AVERAGE_PRECISION, UNTUNED[name])
            for name in ["float32", "all equal", "1 positive in 1M", "float64 weights"]
        ),
        ("roc_auc max_fpr", ask.PARTIAL, binary),
        ("one-vs-rest tokens", ask.ONE_VS_REST, tokens),
        ("one-vs-rest pixels", ask.ONE_VS_REST, pixels),
        ("roc_curve", ask.ROC_CURVE, binary),
        ("precision_recall_curve", ask.PR_CURVE, binary),
        ("det_curve", ask.DET_CURVE, binary),
        ("confusion_matrix_at_thresholds", ask.CONFUSION, binary),
        ("grouped_roc_auc", ask.GROUPED, users),
        ("grouped_roc_auc dates", ask.GROUPED, days),
        ("grouped_roc_auc 20 intervals", ask.SLICES, _groups(20)),
        ("grouped_average_precision", ask.GROUPED_AP, users),
        ("confidence_interval", ask.INTERVAL, binary),
        *((f"confidence_interval {k}", each, binary) for k, each in ask.OTHER_INTERVALS.items()),
        ("confidence_interval 10 classes", ask.CLASS_INTERVAL, tokens),
        ("compare", ask.COMPARE, PAIRED),
        *((f"Evaluation.{name}", each, binary) for name, each in ask.EVALUATION.items()),
        *(
            (f"Evaluation.{name} 1% positive", ask.EVALUATION[name], rare)
            for name in ["at_fpr", "roc_curve"]
        ),
        ("Accumulator", ask.STREAM, binary),
        ("Accumulator bfloat16", ask.STREAM, BFLOAT16),
        ("Accumulator weighted", ask.STREAM, WEIGHTED),
        ("Accumulator grouped", ask.GROUPED_STREAM, users),
    ]


def sweep(device, sizes):
    """Input and interfaces that nothing was tuned to."""
    workloads, cases = [], _untuned_questions()
    if device == "cpu":
        cases += [("auc", ask.TRAPEZOID, binary), ("command", ask.COMMAND, binary)]
    metrics = [
        ("AUROC", ask.TORCHMETRICS, binary),
        *((name, question, binary) for name, question in ask.OTHER_TORCHMETRICS.items()),
        ("RetrievalAUROC", ask.RETRIEVAL, partial(binary, group_size=100)),
    ]
    for rows in sizes:
        case = partial(Workload, shape=(rows,), target=2 if rows >= 100 * K else None)
        workloads += [case(title, question=question, make=make) for title, question, make in cases]
        workloads += [  # their results are float32
            case(f"gpuauc.torchmetrics {title}", question=question, make=make, tolerance=1e-7)
            for title, question, make in metrics
        ]
        if device == "cpu":
            workloads += [
                case(f"roc_auc {name}", question=ask.ROC_AUC, environment=environment)
                for name, environment in _environments().items()
            ]
    return workloads + _cliffs()


def _cliffs():
    """Matrices that could make the multi-class paths slow. The slowest peers would take minutes."""
    case = partial(Workload, target=2, peers=("scors", "torcheval", "xgboost"))
    shape, ovr = (50 * K, K), ask.ONE_VS_REST
    return [
        case("cliff: none", shape, ovr, multiclass),
        case("cliff: bfloat16", shape, ovr, partial(multiclass, dtype=torch.bfloat16)),
        case("cliff: softmax=True", shape, ovr, partial(multiclass, logits=True), tolerance=1e-6),
        case("cliff: skewed classes", shape, ovr, partial(multiclass, skewed=True)),
        case("cliff: many classes", (20 * K, 20 * K), ovr, multiclass),
        case("cliff: one-vs-one", shape, ask.ONE_VS_ONE, multiclass),
    ]


def crossover(sizes):
    """Host input on the GPU against the CPU: a ratio over 1 means that moving it pays."""
    cases = [
        ("roc_auc float32", ask.ROC_AUC, binary),
        ("roc_auc float64", ask.ROC_AUC, FLOAT64),
        ("roc_auc float16", ask.ROC_AUC, FLOAT16),
        ("roc_auc weighted", ask.ROC_AUC, WEIGHTED),
        ("average_precision float32", ask.AVERAGE_PRECISION, binary),
        ("roc_curve", ask.ROC_CURVE, binary),
    ]
    case = partial(Workload, peers=("gpuauc cpu",))
    return [
        case(title, (rows,), question, partial(make, on_host=True))
        for title, question, make in cases
        for rows in sizes
    ] + [
        case("one-vs-rest", (rows // 100, 100), ask.ONE_VS_REST, partial(multiclass, on_host=True))
        for rows in sizes
    ]
