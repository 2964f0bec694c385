"""Decide which label is positive, and run a computation on checked binary rows.

The checks ride on the computation: it starts as if the labels were 0 and 1, and only if the
backend objects are they looked at.
"""

from __future__ import annotations

import enum
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from gpuauc._backends.keys import Array
from gpuauc._backends.types import Rows, SuspectRowsError, Tally
from gpuauc._inputs.batch import Batch, read_label
from gpuauc._inputs.errors import are_classes, find_fault, listing, no_rows_error
from gpuauc._ranking.tally import rank

Result = TypeVar("Result")


class LabelRule(enum.Enum):
    """Where the entry points differ on labels."""

    STRICT = enum.auto()  # two labels; unless they are 0 or -1 and 1, ``pos_label`` names one
    GREATER = enum.auto()  # two labels; without ``pos_label``, the greater is positive
    AGAINST_REST = enum.auto()  # as STRICT, but with ``pos_label`` any other label is negative


def with_roles(
    batch: Batch, compute: Callable[[Array], Result], pos_label: Any, rule: LabelRule
) -> Result:
    """``compute(roles)`` for aligned labels. Raises ``ValueError`` for a bad value in any array."""
    if not batch.scores.size:
        raise no_rows_error(batch)
    if pos_label is not None:
        pos_label = read_label("pos_label", pos_label)
    if batch.names is None and pos_label in (None, 0, 1):
        try:
            return compute(batch.roles(0, 1) if pos_label == 0 else batch.roles(1, 0))
        except SuspectRowsError:
            pass
    try:
        return compute(_roles_after_a_look(batch, pos_label, rule))
    except SuspectRowsError:
        raise find_fault(batch) from None


def with_rows(
    batch: Batch,
    compute: Callable[[Rows], Result],
    pos_label: Any = None,
    rule: LabelRule = LabelRule.STRICT,
) -> Result:
    """``compute(rows)`` for a flattened batch."""

    def compute_rows(roles: Array) -> Result:
        rows = Rows(batch.backend, batch.format, batch.scores, roles, batch.weights)
        del roles  # so that a backend can free them
        return compute(rows)

    return with_roles(batch, compute_rows, pos_label, rule)


def binary_tally(batch: Batch, pos_label: Any, rule: LabelRule) -> Tally:
    """The tally, with keys and never empty, of a flattened batch."""
    tally = with_rows(batch, lambda rows: rank(rows, keys=True), pos_label, rule)
    if not len(tally.tp):
        raise no_rows_error(batch)
    return tally


def _roles_after_a_look(batch: Batch, pos_label: Any, rule: LabelRule) -> Array:
    codes = distinct_labels(batch)
    if not are_classes(batch, codes):
        raise SuspectRowsError
    found = codes if batch.names is None else batch.names[codes].tolist()
    takes_any = rule is LabelRule.AGAINST_REST and pos_label is not None
    if len(found) > 2 and not takes_any:
        raise find_fault(batch, _too_many_labels(batch, rule))

    if pos_label is None and rule is LabelRule.GREATER and found:
        pos_label = found[-1]
    elif pos_label is None:
        if not ({*found} <= {0, 1} or {*found} <= {-1, 1}):
            raise _unclear_positive(batch, found)
        pos_label = 1
    elif len(found) == 2 and pos_label not in found and not takes_any:
        if batch.labels.ndim == 2:
            raise _unclear_positive(batch, found)
        raise ValueError(
            f"pos_label={pos_label!r} is not a valid label: y_true holds {listing(found)}. "
            "Pass one of those."
        )

    positive = batch.label_code(pos_label)
    negatives = [code for code in codes if code != positive]
    if len(negatives) <= 1:
        return batch.roles(positive, negatives[0] if negatives else None)
    labels = batch.labels
    none = positive is None
    return batch.roles_given(
        batch.backend.xp.zeros(len(labels), bool) if none else labels == positive
    )


def distinct_labels(batch: Batch) -> list[Any]:
    """The kept rows' sorted label codes. Two are found in two passes; only more take a sort."""
    labels, kept = batch.labels.reshape(-1), batch.kept().reshape(-1)
    unseen = kept
    codes: list[Any] = []
    for _ in range(3):
        index = int(unseen.argmax())
        if not unseen[index]:
            return sorted(codes)
        codes.append(labels[index].item())
        unseen = unseen & (labels != codes[-1])
    return list(batch.backend.to_host(batch.backend.xp.unique(labels[kept])).tolist())


def _unclear_positive(batch: Batch, found: list[Any]) -> ValueError:
    fix = "Name it with pos_label=, or use" if batch.labels.ndim == 1 else "An indicator matrix has"
    return ValueError(
        f"y_true holds {listing(found)}, so the positive class is unclear. "
        f"{fix} labels in {{0, 1}} or {{-1, 1}}."
    )


def _too_many_labels(batch: Batch, rule: LabelRule) -> ValueError:
    to_host = batch.backend.to_host
    codes, counts = np.unique(to_host(batch.labels)[to_host(batch.kept())], return_counts=True)
    found = batch.labels_of(codes)
    rarest = counts.argmin()
    fix = {
        LabelRule.STRICT: "Fix the stray labels, or drop them with ignore_index= or mask=.",
        LabelRule.GREATER: "Drop stray labels with ignore_index= or mask=; for multi-class input, "
        "pass one score column per class.",
        LabelRule.AGAINST_REST: "Drop stray labels with ignore_index= or mask=, or rank one class "
        "against the rest with pos_label=.",
    }[rule]
    return ValueError(
        f"y_true must be binary, but holds {len(found)} labels: {listing(found)} (the rarest, "
        f"{found[rarest]!r}, in {counts[rarest]} of {counts.sum()} rows). {fix}"
    )
