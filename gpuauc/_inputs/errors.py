"""The wording of errors about values, and the search on the host for the value at fault."""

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

# A function fills in ``where`` with the first bad value, and a stream on a GPU with a count.
BAD_MASK = (
    "mask is neither 0 nor 1 in {where}. "
    "True or 1 keeps a row; pass other factors as sample_weight."
)
BAD_WEIGHT = (
    "sample_weight is {found} in {where}. "
    "Weights must be finite and non-negative; zero drops a row."
)
TOO_HEAVY = (
    "sample_weight adds up to more than the limit of 8.9e307. Divide all weights by one number: "
    "scaling changes no rate or area."
)
NOT_A_CLASS = "y_true is {found} in {where}. Labels are classes, and they come first."
PADDING = "y_true is -100 in {where}. If that marks padding, pass ignore_index=-100."
STRAY_CLASS = (
    "y_true is not one of {classes} in {where}. Name the class of each score column with labels=, "
    "fix those rows, or drop them with mask=. If -100 marks padding, pass ignore_index=-100."
)
NAN_SCORE = (
    "{scores} is NaN or missing in {where}. NaN has no rank: fix those scores, or drop their rows "
    "with mask=."
)
NO_SOFTMAX = (
    "{scores} has no softmax in {where}: all the logits are -inf, or several are +inf. Drop those "
    "rows with mask=, or rank the columns as given with softmax=False."
)
NOT_TWO_PROBABILITIES = (
    "{scores} has two columns, but they do not sum to 1 in {where}. For logits or "
    "log-probabilities, pass softmax=True."
)
NOT_PROBABILITIES = (
    "{scores} must be probabilities, but does not sum to 1 in {where}. For logits pass "
    "softmax=True; to rank the columns as given, softmax=False."
)


def find_fault(batch: Batch, otherwise: ValueError | None = None) -> ValueError:
    """The first thing wrong with the batch's values, or ``otherwise``."""
    fallback = ValueError("The input changed during the call, or a bool is neither 0 nor 1.")
    return next(_faults(batch), otherwise or fallback)


def no_rows_error(batch: Batch) -> ValueError:
    if not batch.scores.size:
        return ValueError(f"y_true and {batch.score_name} are empty. Pass at least one row.")
    causes = {
        "mask": batch.keep,
        "ignore_index": batch.options.ignore_index,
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
            yield ValueError(BAD_MASK.format(where=located(is_bad, mask)))
    weights = None if batch.weights is None else to_host(batch.weights)
    if weights is not None:
        yield from _weight_faults(weights, kept if kept.ndim == weights.ndim else kept.any(axis=1))

    scores = CPU.widen(to_host(batch.scores), batch.format)
    yield from _label_faults(batch, to_host(batch.labels), scores, kept)
    is_bad = np.isnan(scores) & (kept if kept.ndim == scores.ndim else kept[..., np.newaxis])
    if is_bad.ndim > max(kept.ndim, 2):  # the class axis has been moved, so name the row
        is_bad = is_bad.any(axis=-1)
    if is_bad.any():
        yield ValueError(NAN_SCORE.format(scores=batch.score_name, where=located(is_bad)))
    has_logits = batch.options.softmax and batch.scores.ndim == 2
    if has_logits and (is_bad := to_host(has_no_softmax(batch)) & kept).any():
        yield ValueError(NO_SOFTMAX.format(scores=batch.score_name, where=located(is_bad)))
    if weights is not None:
        yield from _total_weight_faults(weights, kept, scores.shape)


def _weight_faults(weights: Array, kept: Array) -> Iterator[ValueError]:
    for found, is_bad in (
        ("NaN or missing", np.isnan(weights)),
        ("negative", weights < 0),
        ("infinite", np.isinf(weights)),
    ):
        if (is_bad := is_bad & kept).any():
            yield ValueError(BAD_WEIGHT.format(found=found, where=located(is_bad, weights)))


def _total_weight_faults(
    weights: Array, kept: Array, shape: tuple[int, ...]
) -> Iterator[ValueError]:
    """The micro average counts a row's weight once for each column."""
    with np.errstate(over="ignore"):
        total = np.broadcast_to(weights.T, shape[::-1]).sum(dtype=np.float64, where=kept.T)
        if np.isinf(2 * total):
            yield ValueError(TOO_HEAVY)


def _label_faults(batch: Batch, labels: Array, scores: Array, kept: Array) -> Iterator[ValueError]:
    is_missing = np.isnan(labels) if batch.names is None else labels == MISSING
    if (is_bad := is_missing & kept).any():
        yield ValueError(
            f"y_true is NaN or missing in {located(is_bad)}. "
            "Label those rows, or drop them with mask=."
        )
    if labels.dtype.kind == "f" and (is_bad := kept & ~is_whole(labels)).any():
        message = NOT_A_CLASS.format(found="fractional or huge", where=located(is_bad, labels))
        yield ValueError(
            f"{message} {batch.score_name} holds only labels, so the arguments look swapped."
            if np.isin(scores, (-1, 0, 1)).all()
            else f"{message} Threshold soft labels first."
        )
    padding = batch.label_code(PADDING_LABEL)
    if padding is not None and (is_bad := (labels == padding) & kept).any():
        yield ValueError(PADDING.format(where=located(is_bad)))


def is_nan(batch: Batch) -> Array:
    """Which scores are NaN, told from their bits: neither backend can compare bfloat16."""
    format, as_key = batch.format, batch.format.key_dtype.type
    magnitudes = batch.scores.view(format.key_dtype) & as_key(format.zero_key)
    return magnitudes > as_key(format.infinity or format.zero_key)


def has_no_softmax(batch: Batch) -> Array:
    """Which rows of logits are all -inf, or hold +inf twice."""
    format, as_key = batch.format, batch.format.key_dtype.type
    if format.infinity is None:
        return batch.backend.xp.zeros(len(batch.scores), bool)
    bits = batch.scores.view(format.key_dtype)
    is_empty = (bits == as_key(format.sign_bit | format.infinity)).all(axis=1)
    return is_empty | ((bits == as_key(format.infinity)).sum(axis=1) > 1)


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
