"""The picture that ``--plot`` writes."""

from pathlib import Path

from matplotlib.figure import Figure

from gpuauc import plot
from gpuauc.cli.report import Curves


def save(curves: Curves, path: Path, log_fpr: bool) -> None:
    figure = Figure(figsize=(10, 4.6), layout="constrained")  # without pyplot, no display is needed
    plot.roc(curves, ax=figure.add_subplot(1, 2, 1), log_fpr=log_fpr).set_title("ROC")
    plot.precision_recall(curves, ax=figure.add_subplot(1, 2, 2)).set_title("Precision and recall")
    figure.savefig(path, dpi=150)
