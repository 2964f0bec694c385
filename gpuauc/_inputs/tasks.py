"""Tell binary, multi-class and multilabel input apart, as the two score functions must."""

from __future__ import annotations

from typing import Any, Literal

from gpuauc._inputs.batch import Batch, read_label
from gpuauc._inputs.labels import distinct_labels
from gpuauc._inputs.options import check_choice

Task = Literal["binary", "multiclass", "multilabel"]


def align_for_task(batch: Batch, labels: Any, softmax: bool | None, pos_label: Any) -> Task:
    """Tell the task from the shapes, and align the batch for it."""
    if softmax is not None:
        check_choice("softmax", softmax, (None, True, False))
    if batch.scores.shape[1:] in ((), (1,)) or batch.scores.ndim == batch.labels.ndim > 2:
        task: Task = "binary"
        batch.flatten(pool=False)
    else:
        batch.align_to_matrix()
        task = "multilabel" if batch.labels.ndim == 2 else "multiclass"
    if softmax and task != "multiclass":
        raise ValueError(
            f"softmax=True is for multi-class input, but this is {task}. "
            "Leave it out: logits rank as their sigmoids do."
        )
    is_pair = task == "multiclass" and batch.scores.shape[1] == 2 and len(batch.labels) > 0
    if is_pair and labels is None and softmax is None and len(distinct_labels(batch)) <= 2:
        raise ValueError(
            f"y_true is binary but y_score has shape {batch.scores.shape}. "
            "Pass the positive class's column, such as y_score[:, 1]."
        )
    if task != "binary" and pos_label is not None and read_label("pos_label", pos_label) != 1:
        raise ValueError(f"pos_label is for binary input, but this is {task}. Leave it out.")
    return task
