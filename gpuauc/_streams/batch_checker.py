"""Check batches against each other: at once on a CPU, and at the next result on a GPU."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gpuauc._backends.keys import Array, ScoreFormat
from gpuauc._backends.protocol import Backend
from gpuauc._backends.row_store import Fault, LabelCodes
from gpuauc._backends.types import DROPPED, NEGATIVE, POSITIVE, SUSPECT
from gpuauc._inputs.batch import Batch
from gpuauc._inputs.classes import SUM_TOLERANCE, rows_not_summing_to_one
from gpuauc._inputs.errors import PADDING_LABEL, are_classes, find_fault, listing, located
from gpuauc._inputs.labels import distinct_labels
from gpuauc._streams.classes import ClassColumns, as_integers
from gpuauc._streams.options import Options
from gpuauc._streams.widening import EXACT_INTEGERS

_INT64 = np.iinfo(np.int64)
_PADDING_HINT = f"If {PADDING_LABEL} marks padding, pass ignore_index={PADDING_LABEL}."
_NO_SOFTMAX = (
    "all their logits are -inf, or several are +inf. Drop them with mask=, or rank the columns as "
    "given with softmax=False."
)


class Screen:
    """What the batches so far have shown. A batch that is refused leaves no trace here."""

    def __init__(self, options: Options) -> None:
        self.options = options
        self.negative: Any = None
        self.n_not_summing = 0
        self.fault: str | None = None
        self._fault_counts: Array | None = None
        self._columns = ClassColumns(options.labels, options.num_classes or 0)

    def codes(self, backend: Backend) -> LabelCodes | None:
        """The labels for a collector, if they are all plain integers."""
        positive, ignored = self.options.positive, self.options.ignore_index
        labels = [positive, self.negative, ignored]
        if not all(label is None or _is_small_integer(label) for label in labels):
            return None
        if ignored is not None and ignored in (positive, self.negative):
            return None
        negative, ignored = (None if label is None else int(label) for label in labels[1:])
        fault_counts = None if backend.xp is np else self._ledger_on(backend)
        return LabelCodes(int(positive), negative, ignored, fault_counts)

    def checks_later(self, batch: Batch) -> bool:
        """Whether a bad value in the batch would raise only at the next result."""
        can_wait = batch.backend.xp is not np and batch.names is None
        return can_wait and _is_small_integer(self.options.positive)

    def roles(self, batch: Batch) -> Array:
        """For binary or multilabel input."""
        if self.checks_later(batch):
            return self._roles_checked_later(batch)
        positive, negative = batch.label_code(self.options.positive), self.negative
        roles = batch.roles(positive, batch.label_code(negative))
        if roles.max() >= SUSPECT:
            if not are_classes(batch, codes := distinct_labels(batch)):
                raise find_fault(batch)
            try:
                found = codes if batch.names is None else batch.names[codes].tolist()
                negative = self.negative_among(found)
            except ValueError as error:
                raise find_fault(batch, error) from None
            roles = batch.roles(positive, batch.label_code(negative))
        is_nan = _is_nan(batch.scores, batch.format)
        if roles.max() >= SUSPECT or (is_nan.any() and (is_nan & (roles != DROPPED)).any()):
            raise find_fault(batch)
        self.negative = negative
        return roles

    def classes(self, batch: Batch) -> Array:
        """For multi-class input: each row's column as int32, and -1 for a dropped row."""
        backend = batch.backend
        columns, is_class = self._columns.find(batch)
        roles = _roles_given(batch, is_class)
        is_kept = roles == POSITIVE
        sums, _ = backend.row_sums(batch.scores, batch.format, SUM_TOLERANCE)
        found = {
            Fault.STRAY_LABELS: roles == NEGATIVE,
            Fault.BAD_WEIGHTS_OR_MASK: roles == SUSPECT,
        }
        if batch.format.infinity and not (backend.xp is np and np.isfinite(sums).all()):
            found[Fault.NAN_SCORES] = _is_nan(batch.scores, batch.format).any(axis=1) & is_kept
            if self.options.softmax:
                found[Fault.ROWS_WITHOUT_SOFTMAX] = _has_no_softmax(batch) & is_kept
        if backend.xp is np and any(rows.any() for rows in found.values()):
            raise find_fault(batch, _class_error(batch, found, self.options))
        is_sound = is_kept  # no later step may trip over a bad row before the fault_counts is read
        for finding in found.keys() & {Fault.NAN_SCORES, Fault.ROWS_WITHOUT_SOFTMAX}:
            is_sound = is_sound & ~found[finding]
        if self.options.softmax is None:
            found[Fault.ROWS_NOT_SUMMING_TO_ONE] = is_kept & rows_not_summing_to_one(sums)
        if backend.xp is not np:
            self._note(backend, found)
        elif self.options.softmax is None:
            self.n_not_summing += int(np.count_nonzero(found[Fault.ROWS_NOT_SUMMING_TO_ONE]))
        return backend.xp.where(is_sound, columns, -1).astype(np.int32)

    def negative_among(self, labels: Sequence[Any]) -> Any:
        """The one label, of these and of earlier batches, that is not positive."""
        positive = self.options.positive
        others = [x for x in dict.fromkeys([self.negative, *labels]) if x not in (None, positive)]
        if PADDING_LABEL in others:
            raise ValueError(f"y_true holds {PADDING_LABEL}. {_PADDING_HINT}")
        if len(others) > 1:
            raise ValueError(
                f"y_true holds {listing(others)} beside the positive label {positive!r}, but all "
                "batches together may hold two labels. Check pos_label=, fix the stray labels, or "
                "drop them with ignore_index= or mask=."
            )
        if others and self.options.pos_label is None and others[0] not in (0, -1):
            raise ValueError(
                f"y_true holds {others[0]!r}, so the positive class is unclear. "
                "Name it with pos_label=, or use labels in {0, 1} or {-1, 1}."
            )
        return others[0] if others else None

    def read_ledger(self, backend: Backend) -> None:
        """Wait for the GPU, and keep the first fault for good. Earlier ``codes`` become void."""
        if self._fault_counts is None:
            return
        fault_counts, self._fault_counts = backend.to_host(self._fault_counts).tolist(), None
        self.n_not_summing += fault_counts[Fault.ROWS_NOT_SUMMING_TO_ONE]
        lowest, highest = fault_counts[Fault.LOWEST_NEGATIVE], fault_counts[Fault.HIGHEST_NEGATIVE]
        fault = next(_ledger_faults(fault_counts, self.options), None)
        if fault is None and lowest <= highest:
            try:
                self.negative = self.negative_among([lowest, highest])
            except ValueError as error:
                fault = str(error)
        if fault:
            self.spoil(f"{fault} A GPU found this in an earlier batch")

    def spoil(self, reason: str) -> None:
        """Every result from now on raises the first reason."""
        self.fault = self.fault or f"{reason}; reset() starts again."

    def _roles_checked_later(self, batch: Batch) -> Array:
        backend, xp = batch.backend, batch.backend.xp
        labels, is_whole = as_integers(batch.labels)
        roles = _roles_given(batch, is_whole & (labels == int(self.options.positive)))
        is_negative = roles == NEGATIVE
        found = {
            Fault.STRAY_LABELS: is_negative & ~is_whole,
            Fault.NAN_SCORES: _is_nan(batch.scores, batch.format) & (roles != DROPPED),
            Fault.BAD_WEIGHTS_OR_MASK: roles == SUSPECT,
        }
        fault_counts = self._note(backend, found)
        low, high = int(Fault.LOWEST_NEGATIVE), int(Fault.HIGHEST_NEGATIVE)
        fault_counts[low] = xp.minimum(
            fault_counts[low], xp.where(is_negative, labels, fault_counts[low]).min()
        )
        fault_counts[high] = xp.maximum(
            fault_counts[high], xp.where(is_negative, labels, fault_counts[high]).max()
        )
        # No later step may trip over a bad row before the fault_counts is read.
        is_bad = found[Fault.NAN_SCORES] | found[Fault.BAD_WEIGHTS_OR_MASK]
        return xp.where(is_bad, np.uint8(DROPPED), roles)

    def _note(self, backend: Backend, found: dict[Fault, Array]) -> Array:
        fault_counts = self._ledger_on(backend)
        for finding, rows in found.items():
            count = fault_counts[int(finding)]
            count += rows.sum()
        return fault_counts

    def _ledger_on(self, backend: Backend) -> Array:
        if self._fault_counts is None:
            self._fault_counts = fault_counts = backend.xp.zeros(len(Fault), np.int64)
            fault_counts[int(Fault.LOWEST_NEGATIVE)].fill(_INT64.max)
            fault_counts[int(Fault.HIGHEST_NEGATIVE)].fill(_INT64.min)
        return self._fault_counts


def _ledger_faults(fault_counts: list[int], options: Options) -> Iterator[str]:
    unit = "cells" if options.num_labels else "rows"
    if count := fault_counts[Fault.BAD_WEIGHTS_OR_MASK]:
        yield (
            f"sample_weight is NaN, negative or infinite, or mask is neither 0 nor 1, in {count} "
            f"{unit}. Weights must be finite and non-negative."
        )
    if (count := fault_counts[Fault.STRAY_LABELS]) and options.num_classes:
        yield _stray_classes(options, f"{count} rows")
    elif count:
        yield (
            f"y_true is NaN, fractional or infinite in {count} {unit}. "
            "Labels are classes, and they come first: update(y_true, y_score)."
        )
    if count := fault_counts[Fault.NAN_SCORES]:
        yield (
            f"y_score is NaN in {count} {unit}. "
            "NaN has no rank: fix those scores, or drop their rows with mask=."
        )
    if count := fault_counts[Fault.ROWS_WITHOUT_SOFTMAX]:
        yield f"y_score has {count} rows with no softmax: {_NO_SOFTMAX}"


def _stray_classes(options: Options, where: str) -> str:
    known = listing(options.labels) if options.labels else f"0 to {(options.width or 0) - 1}"
    return (
        f"y_true is not one of {known} in {where}. Name the class of each score column with "
        f"labels=, fix those rows, or drop them with mask=. {_PADDING_HINT}"
    )


def _class_error(batch: Batch, found: dict[Fault, Array], options: Options) -> ValueError | None:
    if (is_stray := found[Fault.STRAY_LABELS]).any():
        given = batch.labels if batch.names is None else np.r_[batch.names, [None]][batch.labels]
        return ValueError(_stray_classes(options, located(is_stray, given)))
    if (rows := found.get(Fault.ROWS_WITHOUT_SOFTMAX)) is not None:
        return ValueError(f"y_score has no softmax in {located(rows)}: {_NO_SOFTMAX}")
    return None


def _roles_given(batch: Batch, is_positive: Array) -> Array:
    keep = batch.keep
    if batch.ignore_index is not None:
        is_kept = batch.kept().view(np.uint8)
        keep = is_kept if keep is None else is_kept * keep
    return replace(batch, labels=is_positive, ignore_index=None, keep=keep).roles(1, 0)


def _is_small_integer(label: Any) -> bool:
    return isinstance(label, int | float) and label % 1 == 0 and abs(label) < EXACT_INTEGERS


def _is_nan(scores: Array, format: ScoreFormat) -> Array:
    as_key = format.key_dtype.type
    magnitudes = scores.view(format.key_dtype) & as_key(format.zero_key)
    return magnitudes > as_key(format.infinity or format.zero_key)


def _has_no_softmax(batch: Batch) -> Array:
    format = batch.format
    assert format.infinity is not None
    bits, as_key = batch.scores.view(format.key_dtype), format.key_dtype.type
    is_empty = (bits == as_key(format.sign_bit | format.infinity)).all(axis=1)
    return is_empty | ((bits == as_key(format.infinity)).sum(axis=1) > 1)
