"""The second look: once a backend has met a bad value, find it on the host and say what it is."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from gpuauc._backends.cpu import CPU
from gpuauc._backends.keys import Array
from gpuauc._inputs.batch import Batch
from gpuauc._inputs.strings import MISSING

PADDING_LABEL = -100  # PyTorch's and Hugging Face's
_LISTED = 6


def find_fault(batch: Batch, otherwise: ValueError | None = None) -> ValueError:
    """The first thing wrong with the batch's values, or ``otherwise``."""
    fallback = ValueError("The input changed during the call, or a bool is neither 0 nor 1.")
    return next(_faults(batch), otherwise or fallback)


def no_rows_error(batch: Batch) -> ValueError:
    if not batch.scores.size:
        return ValueError(f"y_true and {batch.score_name} are empty. Pass at least one row.")
    causes = {
        "mask": batch.keep,
        "ignore_index": batch.ignore_index,
        "a sample_weight of zero": batch.weights,
    }
    named = " or ".join(name for name, given in causes.items() if given is not None)
    return ValueError(
        f"The input is empty: all {len(batch.labels)} rows are dropped by {named}. "
        "Keep at least one row; in a mask, True or 1 keeps it."
    )


def listing(values: Sequence[Any]) -> str:
    shown = ", ".join(map(repr, values[:_LISTED]))
    return shown if len(values) <= _LISTED else f"{shown} and {len(values) - _LISTED} more"


def located(is_bad: Array, values: Array | None = None) -> str:
    """Such as "2 of 10 rows (first: 0.5 at index 3)"."""
    index = np.unravel_index(is_bad.argmax(), is_bad.shape)
    where = int(index[0]) if len(index) == 1 else tuple(map(int, index))
    value = "" if values is None else f"{values[index]} "
    unit = "rows" if is_bad.ndim == 1 else "cells"
    return f"{np.count_nonzero(is_bad)} of {is_bad.size} {unit} (first: {value}at index {where})"


def _faults(batch: Batch) -> Iterator[ValueError]:
    to_host = batch.as_given
    kept = to_host(batch.kept())
    if batch.mask is not None:
        mask = to_host(batch.mask)
        if (is_bad := (mask != 0) & (mask != 1)).any():
            yield ValueError(
                f"mask is neither 0 nor 1 in {located(is_bad, mask)}. "
                "True or 1 keeps a row; pass other factors as sample_weight."
            )
    weights = None if batch.weights is None else to_host(batch.weights)
    if weights is not None:
        yield from _weight_faults(weights, kept if kept.ndim == weights.ndim else kept.any(axis=1))

    scores = CPU.widen(to_host(batch.scores), batch.format)
    yield from _label_faults(batch, to_host(batch.labels), scores, kept)
    is_bad = np.isnan(scores) & (kept if kept.ndim == scores.ndim else kept[:, np.newaxis])
    if is_bad.any():
        yield ValueError(
            f"{batch.score_name} is NaN or missing in {located(is_bad)}. "
            "NaN has no rank: fix those scores, or drop their rows with mask=."
        )
    if weights is not None:
        yield from _total_weight_faults(weights, kept, scores.shape)


def _weight_faults(weights: Array, kept: Array) -> Iterator[ValueError]:
    for found, is_bad in (
        ("NaN or missing", np.isnan(weights)),
        ("negative", weights < 0),
        ("infinite", np.isinf(weights)),
    ):
        if (is_bad := is_bad & kept).any():
            yield ValueError(
                f"sample_weight is {found} in {located(is_bad, weights)}. "
                "Weights must be finite and non-negative; zero drops a row."
            )


def _total_weight_faults(
    weights: Array, kept: Array, shape: tuple[int, ...]
) -> Iterator[ValueError]:
    """The micro average counts a row's weight once for each column."""
    with np.errstate(over="ignore"):
        total = np.broadcast_to(weights.T, shape[::-1]).sum(dtype=np.float64, where=kept.T)
        if np.isinf(2 * total):
            yield ValueError(
                "sample_weight adds up to more than the limit of 8.9e307. "
                "Divide it by its maximum: scaling changes no rate or area."
            )


def _label_faults(batch: Batch, labels: Array, scores: Array, kept: Array) -> Iterator[ValueError]:
    is_missing = np.isnan(labels) if batch.names is None else labels == MISSING
    if (is_bad := is_missing & kept).any():
        yield ValueError(
            f"y_true is NaN or missing in {located(is_bad)}. "
            "Label those rows, or drop them with mask=."
        )
    if labels.dtype.kind == "f" and (is_bad := kept & ~is_whole(labels)).any():
        looks_swapped = np.isin(scores, (-1, 0, 1)).all()
        fix = (
            f"{batch.score_name} holds only labels, so the arguments look swapped: y_true is first."
            if looks_swapped
            else "Labels are classes: threshold soft labels first."
        )
        yield ValueError(f"y_true is fractional or huge in {located(is_bad, labels)}. {fix}")
    padding = batch.label_code(PADDING_LABEL)
    if padding is not None and (is_bad := (labels == padding) & kept).any():
        yield ValueError(
            f"y_true is {PADDING_LABEL} in {located(is_bad)}. "
            f"If that marks padding, pass ignore_index={PADDING_LABEL}."
        )


def is_whole(values: Array) -> Array:
    """Whether int64 holds each value, for a Python number or either backend's floats."""
    with np.errstate(invalid="ignore"):
        return (values % 1 == 0) & (abs(values) < 2.0**63)


def are_classes(batch: Batch, codes: Sequence[float]) -> bool:
    """Whether the distinct labels are all fit to be classes."""
    if batch.label_code(PADDING_LABEL) in codes:
        return False
    if batch.names is not None:
        return MISSING not in codes
    return all(is_whole(code) for code in codes if isinstance(code, float))
