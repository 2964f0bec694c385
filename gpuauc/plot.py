"""Draw evaluations with Matplotlib. Needs ``pip install 'gpuauc[plot]'``.

Each function takes an `Evaluation`, or a dict of them by name, and returns the Axes.
"""

from collections.abc import Mapping
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuauc import Evaluation

try:
    from matplotlib.axes import Axes
except ImportError as error:
    raise ImportError("gpuauc.plot needs Matplotlib. Run: pip install 'gpuauc[plot]'") from error

__all__ = ["calibration", "det", "precision_recall", "roc"]

Evaluations = Evaluation | Mapping[Any, Evaluation]

_MAX_POINTS = 4000  # more than an Axes has pixels
_UNIT_LIMITS = (-0.01, 1.01)  # a curve along an edge stays visible
_DET_TICKS = {10.0**power: f"$10^{{{power}}}$" for power in (-6, -4, -3)} | {
    rate: str(rate) for rate in (0.01, 0.05, 0.2, 0.5, 0.8, 0.95, 0.99)
}


def roc(evaluations: Evaluations, ax: Axes | None = None, *, log_fpr: bool = False) -> Axes:
    """Draw ROC curves, with each ROC AUC in the legend.

    Parameters
    ----------
    evaluations : Evaluation or dict of Evaluation
        The keys name the curves.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.
    log_fpr : bool, default False
        Use a logarithmic axis that reaches down to the lowest false positive rate above zero.
        An Axes that is logarithmic stays so.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import gpuauc, gpuauc.plot
    >>> ax = gpuauc.plot.roc({"model": gpuauc.evaluate([0, 1, 0, 1], [1, 2, 3, 4])})
    >>> ax.get_legend().get_texts()[0].get_text()
    'model (AUC 0.7500)'
    """
    ax = _prepare(ax, "False positive rate", "True positive rate")
    was_log = ax.get_xscale() == "log"
    log_fpr, lowest = log_fpr or was_log, min(ax.get_xlim()[0], 0.1) if was_log else 0.1
    for name, evaluation in _named(evaluations):
        fpr, tpr = _on_host(evaluation.roc_curve(max_points=_MAX_POINTS))
        lowest = fpr.min(where=fpr > 0, initial=lowest)
        if log_fpr:
            fpr, tpr = _subdivide(fpr, tpr)
        ax.plot(fpr, tpr, label=_label(name, f"AUC {evaluation.roc_auc():.4f}"))
    chance = np.geomspace(lowest, 1, 200) if log_fpr else np.array([0, 1])
    _reference(ax, chance, chance, "Chance")
    if log_fpr:
        ax.set(xscale="log", xlim=(lowest, 1))
    else:
        ax.set(xlim=_UNIT_LIMITS)
    ax.set(ylim=_UNIT_LIMITS)
    return _finish(ax)


def precision_recall(evaluations: Evaluations, ax: Axes | None = None) -> Axes:
    """Draw precision against recall, with each average precision in the legend.

    The curves are steps, as average precision sums them. The dashed line is the prevalence, which
    is the precision of a guess. Parameters and result are as for `roc`.

    Examples
    --------
    >>> import gpuauc, gpuauc.plot
    >>> ax = gpuauc.plot.precision_recall(gpuauc.evaluate([0, 1, 0, 1], [1, 2, 3, 4]))
    >>> [text.get_text() for text in ax.get_legend().get_texts()]
    ['AP 0.8333', 'Prevalence 0.5']
    """
    ax = _prepare(ax, "Recall", "Precision")
    prevalences = set()
    for name, evaluation in _named(evaluations):
        precision, recall = _on_host(evaluation.precision_recall_curve(max_points=_MAX_POINTS))
        label = _label(name, f"AP {evaluation.average_precision():.4f}")
        ax.plot(recall, precision, drawstyle="steps-post", label=label)
        prevalences.add(f"{precision[0]:.3g}")  # at the lowest threshold, every row is selected
    if len(prevalences) == 1:
        _reference(ax, [0, 1], [precision[0]] * 2, f"Prevalence {prevalences.pop()}")
    ax.set(xlim=_UNIT_LIMITS, ylim=_UNIT_LIMITS)
    return _finish(ax)


def det(evaluations: Evaluations, ax: Axes | None = None) -> Axes:
    """Draw detection error trade-off curves, with each equal error rate in the legend.

    Both axes are normal deviates, on which normally distributed scores give a straight line.
    Parameters and result are as for `roc`.

    Examples
    --------
    >>> import gpuauc, gpuauc.plot
    >>> gpuauc.plot.det(gpuauc.evaluate([0, 1, 0, 1], [1, 2, 3, 4])).get_ylabel()
    'False negative rate'
    """
    ax = _prepare(ax, "False positive rate", "False negative rate")
    lowest = min(ax.get_xlim()[0], 0.01) if ax.get_xscale() == "function" else 0.01
    for name, evaluation in _named(evaluations):
        fpr, tpr = _on_host(evaluation.roc_curve(max_points=_MAX_POINTS))
        lowest = max(fpr.min(where=fpr > 0, initial=lowest), min(_DET_TICKS))
        fpr, tpr = _subdivide(fpr, tpr)
        known = np.isfinite(fpr + tpr)  # with one class, nowhere
        ax.plot(fpr[known], 1 - tpr[known], label=_label(name, f"EER {evaluation.eer().rate:.4f}"))
    _reference(ax, [1e-9, 1 - 1e-9], [1 - 1e-9, 1e-9], "Chance")
    normal = NormalDist()
    deviate = np.vectorize(lambda p: normal.inv_cdf(min(max(p, 1e-12), 1 - 1e-12)), otypes=[float])
    scale = (deviate, np.vectorize(normal.cdf, otypes=[float]))
    ax.set_xscale("function", functions=scale)
    ax.set_yscale("function", functions=scale)
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_ticks(list(_DET_TICKS), list(_DET_TICKS.values()))
    ax.set(xlim=(lowest, 0.99), ylim=(lowest, 0.99))
    return _finish(ax)


def calibration(evaluations: Evaluations, ax: Axes | None = None, *, n_bins: int = 10) -> Axes:
    """Draw the share of positives against the mean score, with each Brier score in the legend.

    The scores must lie in [0, 1], which is cut into ``n_bins`` equal bins. The other parameters
    and the result are as for `roc`.

    Examples
    --------
    >>> import gpuauc, gpuauc.plot
    >>> ax = gpuauc.plot.calibration(gpuauc.evaluate([0, 1, 0, 1], [0.1, 0.4, 0.6, 0.9]))
    >>> ax.get_legend().get_texts()[0].get_text()
    'Brier 0.1850'
    """
    ax = _prepare(ax, "Mean predicted probability", "Share of positives")
    for name, evaluation in _named(evaluations):
        observed, predicted = _on_host(evaluation.calibration_curve(n_bins=n_bins))
        label = _label(name, f"Brier {evaluation.brier_score():.4f}")
        ax.plot(predicted, observed, marker="o", markersize=4, label=label)
    _reference(ax, [0, 1], [0, 1], "Perfect calibration")
    ax.set(xlim=_UNIT_LIMITS, ylim=_UNIT_LIMITS)
    return _finish(ax)


def _named(evaluations: Evaluations) -> list[tuple[Any, Evaluation]]:
    named = list(evaluations.items()) if isinstance(evaluations, Mapping) else [(None, evaluations)]
    if not named or not all(isinstance(evaluation, Evaluation) for _, evaluation in named):
        raise TypeError("expected the result of gpuauc.evaluate(), or a dict of one or more")
    return named


def _on_host(curve: tuple[Any, ...]) -> list[NDArray[np.float64]]:
    """A curve's two coordinates. ``tolist`` works for every array library, on any device."""
    return [np.array(values.tolist(), np.float64) for values in curve[:2]]


def _subdivide(fpr: NDArray[Any], tpr: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Add points along the segments: a tie is a straight line, which a nonlinear axis bends."""
    extra = np.setdiff1d(np.r_[np.geomspace(1e-12, 0.1, 400), np.linspace(0.1, 1, 200)], fpr)
    places = np.searchsorted(fpr, extra)
    return np.insert(fpr, places, extra), np.insert(tpr, places, np.interp(extra, fpr, tpr))


def _label(name: object, summary: str) -> str:
    if name is None:
        return summary
    # Matplotlib reads $...$ as mathematics, and hides a label that starts with an underscore.
    text = str(name).replace("$", r"\$")
    return "\N{ZERO WIDTH SPACE}" * text.startswith("_") + f"{text} ({summary})"


def _prepare(ax: Axes | None, xlabel: str, ylabel: str) -> Axes:
    if ax is None:
        import matplotlib.pyplot as plt

        _, ax = plt.subplots(figsize=(5, 4.6), layout="constrained")
    ax.set(xlabel=xlabel, ylabel=ylabel)
    ax.grid(alpha=0.25)
    return ax


def _reference(ax: Axes, x: Any, y: Any, label: str) -> None:
    """The dashed line to beat. It replaces its twin from an earlier call on the same Axes."""
    for line in ax.get_lines():
        if line.get_label() == label:
            line.remove()
    ax.plot(x, y, linestyle="--", linewidth=1, color="0.5", zorder=1.9, label=label)


def _finish(ax: Axes) -> Axes:
    ax.legend(loc="best", fontsize="small")
    return ax
