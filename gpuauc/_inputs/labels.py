"""The one rule for binary labels, which functions, streams and ranks all follow.

There are at most two labels. Unless they are 0 and 1, or -1 and 1, ``pos_label`` says which is
positive: a class is never guessed.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from gpuauc._backends.keys import Array
from gpuauc._inputs.batch import Batch, Task
from gpuauc._inputs.errors import PADDING, PADDING_LABEL, are_classes, find_fault, listing
from gpuauc._inputs.numbering import number_keys


def negative_among(labels: Iterable[Any], pos_label: Any, task: Task, detail: str = "") -> Any:
    """The one label that is not positive, or None if there is none yet."""
    found = [label for label in dict.fromkeys(labels) if label is not None]
    others = [label for label in found if label != (1 if pos_label is None else pos_label)]
    if PADDING_LABEL in others:
        raise ValueError(PADDING.format(where="some rows"))
    if len(found) > 2:
        raise ValueError(
            f"y_true must have at most two labels, but holds {len(found)}: {listing(found)}"
            f"{detail}. Fix stray labels, or drop them with ignore_index= or mask=. For "
            "multi-class input, pass one score column per class."
        )
    stray = ""
    if 0 in others and len(others) > 1:  # a GPU reports only the labels that are not positive
        stray = " There may be only two labels in all; drop a stray with ignore_index= or mask=."
    if (pos_label is None or task == "multilabel") and others not in ([], [0], [-1]):
        fix = "An indicator matrix has two labels, in {0, 1} or {-1, 1}."
        if task == "binary":
            fix = (
                "Pass pos_label=, the class that high scores stand for. For scikit-learn's "
                "decision_function or predict_proba(X)[:, 1], that is model.classes_[1]."
            )
        raise ValueError(
            f"y_true holds {listing(found)}, so the positive class is unclear. {fix}{stray}"
        )
    if len(others) > 1:
        raise ValueError(
            f"pos_label={pos_label!r} is not a valid label: y_true holds {listing(found)}, and may "
            f"have only two labels. Pass one of those.{stray}"
        )
    return others[0] if others else None


def find_negatives(batch: Batch, earlier: Any = None, *, against_rest: bool = False) -> list[Any]:
    """Look at a batch's labels, beside the negative one of ``earlier`` batches."""
    codes, pos_label = distinct_labels(batch), batch.options.pos_label
    if not are_classes(batch, codes):
        raise find_fault(batch)
    found = batch.labels_of(codes)
    if against_rest and pos_label is not None:
        return [label for label in found if label != pos_label]
    detail = _rarest(batch) if len(found) > 2 else ""
    try:
        return [negative_among([earlier, *found], pos_label, batch.task, detail)]
    except ValueError as error:
        hint = ""
        if against_rest and len(found) > 2:
            hint = " Or rank one class against the rest, with pos_label=."
        # A fault such as swapped arguments would explain more.
        raise find_fault(batch, ValueError(f"{error}{hint}")) from None


def binary_roles(batch: Batch, negatives: list[Any]) -> Array:
    positive = batch.label_code(batch.options.positive)
    if len(negatives) <= 1:
        return batch.roles(positive, batch.label_code(negatives[0] if negatives else None))
    if positive is None:
        return batch.roles_given(batch.backend.xp.zeros(len(batch.labels), bool))
    return batch.roles_given(batch.labels == positive)


def distinct_labels(batch: Batch) -> list[Any]:
    """The kept rows' sorted label codes."""
    backend, labels, kept = batch.backend, batch.labels.reshape(-1), batch.kept().reshape(-1)
    unseen = kept
    codes: list[Any] = []
    for _ in range(0 if batch.task == "multiclass" else 3):  # two labels take only two passes
        index = int(unseen.argmax())
        if not unseen[index]:
            return sorted(codes)
        codes.append(labels[index].item())
        unseen = unseen & (labels != codes[-1])
    if not kept.all():
        labels = labels[kept]
    if labels.dtype.kind == "f" or not len(labels):
        return list(backend.xp.unique(labels).tolist())
    numbering = number_keys(backend, labels, dense=True)
    is_used = backend.xp.zeros(numbering.count, bool)
    is_used[numbering.numbers] = True
    return list(numbering.keys_of(backend, backend.xp.flatnonzero(is_used)).tolist())


def _rarest(batch: Batch) -> str:
    """A stray label is usually the rarest."""
    to_host = batch.backend.to_host
    codes, counts = np.unique(to_host(batch.labels)[to_host(batch.kept())], return_counts=True)
    (label,) = batch.labels_of([codes[counts.argmin()].item()])
    return f" (the rarest, {label!r}, in {counts.min()} of {counts.sum()} rows)"
