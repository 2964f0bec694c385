"""Average precision."""

from __future__ import annotations

from typing import Any

from gpuauc._backends.keys import Array
from gpuauc._backends.types import Standing
from gpuauc._inputs.batch import read_batch
from gpuauc._inputs.entry_point import entry_point
from gpuauc._inputs.options import read_label_options
from gpuauc._metrics.averaging import Average, Question, Undefined
from gpuauc._metrics.metric import Metric
from gpuauc._metrics.scoring import score


def _precision(at: Standing) -> Array:
    return at.tp / (at.tp + at.fp)


def _with_positives(has_pos: Array, has_neg: Array) -> Array:
    """Precision does not tell the negatives that tie with a positive from those above it."""
    return has_pos.copy()


AVERAGE_PRECISION = Metric(
    "Average precision",
    _precision,
    needs_negatives=False,
    sees_tied_positives=True,
    distinct_entries=_with_positives,
)


@entry_point
def average_precision_score(
    y_true: Any,
    y_score: Any,
    *,
    average: Average = "macro",
    pos_label: Any = None,
    sample_weight: Any = None,
    labels: Any = None,
    softmax: bool | None = None,
    class_axis: int | None = None,
    undefined: Undefined = "keep",
    mask: Any = None,
    ignore_index: Any = None,
    device: str = "auto",
) -> Any:
    """Average precision: the mean, over the positives, of the precision at their scores.

    It is the step sum under the precision-recall curve, with no interpolation. The parameters are
    those of `roc_auc_score`, but multi-class input is always one against the rest.

    Returns
    -------
    float or array
        NaN, with an ``UndefinedMetricWarning``, where there are no positives.

    Examples
    --------
    >>> from gpuauc import average_precision_score
    >>> round(average_precision_score([0, 1, 0, 1], [1, 2, 3, 4]), 4)
    0.8333
    """
    question = Question(AVERAGE_PRECISION, average, undefined)
    options = read_label_options(pos_label, ignore_index, softmax, class_axis, labels)
    batch = read_batch(y_true, y_score, options, sample_weight, mask, device)
    return score(question, batch, per_class=average is None)
