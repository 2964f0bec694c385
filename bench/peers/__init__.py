"""The other libraries, each used at its fastest.

A peer takes a task and a problem, puts the input in the form that it likes best, and returns the
call to time and a function that reads numbers from its result. Only the call is timed.
"""

import importlib.util
from collections.abc import Callable
from dataclasses import dataclass, replace

from bench.peers import host, tensors
from bench.peers.pairs_and_pixels import with_adeval, with_full_matrix, with_pyaupro
from bench.questions import METRIC_CLASSES


@dataclass(frozen=True)
class Peer:
    name: str
    module: str
    prepare: Callable
    tasks: tuple
    devices: tuple = ("cpu",)
    on_request: bool = False  # takes part only in workloads that name it

    @property
    def installed(self):
        return importlib.util.find_spec(self.module) is not None


AREAS, CURVES = ("roc_auc", "average_precision"), ("roc_curve", "pr_curve")
GROUPS, PAIRS = ("grouped", "grouped_ap"), ("all_pairs",)
GPU, BOTH = ("cuda",), ("cpu", "cuda")

# The likely winners come first, so that slower ones need not be repeated.
PEERS = [
    Peer("polars rank", "polars", host.with_polars_rank, ("grouped", "grouped_stream")),
    Peer("scors", "scors", host.with_scors, (*AREAS, *GROUPS, "partial", "one_vs_one")),
    Peer("polars-ds", "polars_ds", host.with_polars_ds, (*AREAS, "roc_curve", "grouped")),
    Peer("rapidstats", "rapidstats", host.with_rapidstats, (*AREAS, "bootstrap")),
    Peer("torcheval", "torcheval", tensors.with_torcheval, (*AREAS, "pr_curve", "stream"), BOTH),
    Peer(
        "torchmetrics",
        "torchmetrics",
        tensors.with_torchmetrics,
        (*AREAS, *CURVES, *METRIC_CLASSES, "partial"),
        BOTH,
    ),
    Peer("xgboost", "xgboost", tensors.with_xgboost, ("roc_auc",), GPU),
    Peer("torch sort-and-scan", "torch", tensors.with_sort_and_scan, ("grouped",), GPU),
    Peer(
        "scikit-learn",
        "sklearn",
        host.with_scikit_learn,
        (*AREAS, *CURVES, "partial", "one_vs_one"),
    ),
    Peer("scikit-learn auc", "sklearn", host.with_trapezoid, ("trapezoid",)),
    Peer("MLstatkit", "MLstatkit", host.with_mlstatkit, ("delong",)),
    Peer("matrix + scors", "scors", with_full_matrix(host.with_scors), PAIRS),
    Peer("matrix + polars-ds", "polars_ds", with_full_matrix(host.with_polars_ds), PAIRS),
    Peer("matrix + torcheval", "torcheval", with_full_matrix(tensors.with_torcheval), PAIRS),
    Peer("pyaupro", "pyaupro", with_pyaupro, ("aupro",)),
    Peer("ADEval", "adeval", with_adeval, ("aupro",)),
    Peer("pandas+sklearn", "pandas", host.with_script, ("file",)),
]


def own_cpu_path(question):
    """The product with ``device="cpu"``, given host input."""

    def prepare(task, problem):
        on_host = replace(problem, on_host=True, given=problem.given | {"device": "cpu"})
        return question.prepare(on_host), question.read

    return Peer("gpuauc cpu", "gpuauc", prepare, (question.task,), GPU, on_request=True)
