"""Check each batch, by itself and against the earlier ones.

Reading a value from a GPU makes the host wait, which an update must not. So there, bad values are
only counted, in an array on the GPU, and the error comes with the next result.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from gpuauc._backends.keys import Array
from gpuauc._backends.protocol import Backend
from gpuauc._backends.row_store import Fault, LabelCodes
from gpuauc._backends.types import DROPPED, NEGATIVE, POSITIVE, SUSPECT, Rows
from gpuauc._inputs import errors
from gpuauc._inputs.batch import Batch
from gpuauc._inputs.classes import (
    SUM_TOLERANCE,
    ClassColumns,
    as_integers,
    misses_one,
    not_probabilities_error,
)
from gpuauc._inputs.errors import find_fault
from gpuauc._inputs.labels import binary_roles, find_negatives, negative_among
from gpuauc._ranking.columns import Matrix
from gpuauc._streams.options import Options
from gpuauc._streams.widening import EXACT_INTEGERS

_INT64 = np.iinfo(np.int64)


class BatchChecker:
    """What the batches so far have shown. A batch that is refused leaves no trace here."""

    def __init__(self, options: Options) -> None:
        self.options, self._positive = options, options.label_options.positive
        self.negative: Any = None
        self.n_not_summing = 0
        self.fault: str | None = None
        self._fault_counts: Array | None = None
        self._columns = ClassColumns(options.labels or range(options.num_classes or 0))

    def checked(self, batch: Batch) -> Rows | Matrix:
        if batch.task == "multiclass":
            classes = self._classes(batch)
            return Matrix(batch.backend, batch.format, batch.scores, classes, None, batch.weights)
        return batch.rows(self.roles(batch))

    def roles(self, batch: Batch, *, at_once: bool = False) -> Array:
        """Of binary or multilabel input. ``at_once`` raises now, even if a GPU must be awaited."""
        is_later = self.checks_later(batch) and not at_once
        return self._roles_later(batch) if is_later else self._roles(batch)

    def checks_later(self, batch: Batch) -> bool:
        """Whether a bad value in the batch would raise only at the next result."""
        can_wait = batch.backend.is_asynchronous and batch.names is None
        return can_wait and _is_small_integer(self._positive)

    def codes(self, backend: Backend) -> LabelCodes | None:
        """The labels for a `RowStore`, which checks them itself, if they are plain integers."""
        labels = positive, negative, ignored = (
            self._positive,
            self.negative,
            self.options.ignore_index,
        )
        if not all(label is None or _is_small_integer(label) for label in labels):
            return None
        if ignored is not None and ignored in (positive, negative):
            return None
        negative, ignored = (None if label is None else int(label) for label in labels[1:])
        counts = self._fault_counts_on(backend) if backend.is_asynchronous else None
        return LabelCodes(int(positive), negative, ignored, counts)

    def negative_beside(self, *labels: Any) -> Any:
        """The one label, of these and of earlier batches, that is not positive."""
        return negative_among([self.negative, *labels], self.options.pos_label, self.options.task)

    def expect(self, negative: Any) -> None:
        """Hold later batches to the negative label by which two score columns were told apart."""
        if negative is not None:
            self.negative = self.negative_beside(negative)

    def learn(self, negative: Any, fault: str | None, n_not_summing: int) -> None:
        """Add what another accumulator's batches have shown."""
        n_not_summing += self.n_not_summing
        self.negative, self.fault, self.n_not_summing = negative, self.fault or fault, n_not_summing

    def read_fault_counts(self, backend: Backend) -> None:
        """Wait for the GPU, and keep the first fault for good. Earlier ``codes`` become void."""
        if self._fault_counts is None:
            return
        counts = backend.to_host(self._fault_counts).tolist()
        lowest, highest = counts[Fault.LOWEST_NEGATIVE], counts[Fault.HIGHEST_NEGATIVE]
        message = next(self._messages(counts), None)
        if message is None and lowest <= highest:
            try:
                self.negative = self.negative_beside(lowest, highest)
            except ValueError as error:
                message = str(error)
        if message:
            note = "A GPU found this in an earlier batch; reset() starts again."
            self.fault = self.fault or f"{message} {note}"
        # Last, and in one step, so that after Ctrl-C the counts are simply read again.
        n_not_summing = self.n_not_summing + counts[Fault.ROWS_NOT_SUMMING_TO_ONE]
        self.n_not_summing, self._fault_counts = n_not_summing, None

    def _roles(self, batch: Batch) -> Array:
        roles = binary_roles(batch, negatives := [self.negative])
        if roles.max() >= SUSPECT:  # perhaps only because the negative label is new
            roles = binary_roles(batch, negatives := find_negatives(batch, self.negative))
        is_nan = errors.is_nan(batch)
        if roles.max() >= SUSPECT or (is_nan.any() and (is_nan & (roles != DROPPED)).any()):
            raise find_fault(batch)
        (self.negative,) = negatives
        return roles

    def _roles_later(self, batch: Batch) -> Array:
        xp = batch.backend.xp
        labels, is_whole = as_integers(batch.labels)
        roles = batch.roles_given(is_whole & (labels == int(self._positive)))
        is_negative = roles == NEGATIVE
        faults = {
            Fault.STRAY_LABELS: is_negative & ~is_whole,
            Fault.NAN_SCORES: errors.is_nan(batch) & (roles != DROPPED),
            Fault.BAD_WEIGHTS_OR_MASK: roles == SUSPECT,
        }
        counts = self._count(batch.backend, faults)
        # There is one negative label if the lowest is the highest.
        low, high = int(Fault.LOWEST_NEGATIVE), int(Fault.HIGHEST_NEGATIVE)
        counts[low] = xp.minimum(counts[low], xp.where(is_negative, labels, counts[low]).min())
        counts[high] = xp.maximum(counts[high], xp.where(is_negative, labels, counts[high]).max())
        # Drop the bad rows, or compacting would trip over them before the counts are read.
        is_bad = faults[Fault.NAN_SCORES] | faults[Fault.BAD_WEIGHTS_OR_MASK]
        return xp.where(is_bad, np.uint8(DROPPED), roles)

    def _classes(self, batch: Batch) -> Array:
        """Each row's column as int32, and -1 for a row that is dropped or bad."""
        backend, softmax = batch.backend, self.options.softmax
        columns, roles = self._columns.assign(batch)
        is_sound = is_kept = roles == POSITIVE
        sums, _ = backend.row_sums(batch.scores, batch.format, SUM_TOLERANCE)
        faults = {
            Fault.STRAY_LABELS: roles == NEGATIVE,
            Fault.BAD_WEIGHTS_OR_MASK: roles == SUSPECT,
        }
        # A row with a finite sum holds no NaN or infinity.
        if batch.format.infinity and (backend.is_asynchronous or not np.isfinite(sums).all()):
            faults[Fault.NAN_SCORES] = errors.is_nan(batch).any(axis=1) & is_kept
            is_sound = is_sound & ~faults[Fault.NAN_SCORES]
            if softmax:
                faults[Fault.ROWS_WITHOUT_SOFTMAX] = errors.has_no_softmax(batch) & is_kept
                is_sound = is_sound & ~faults[Fault.ROWS_WITHOUT_SOFTMAX]
        if softmax is None:
            faults[Fault.ROWS_NOT_SUMMING_TO_ONE] = is_kept & misses_one(sums)
        if backend.is_asynchronous:
            self._count(backend, faults)
        elif any(rows.any() for rows in faults.values()):
            error = self._columns.stray_error(batch, roles)
            if error is None and softmax is None:
                raise not_probabilities_error(batch, faults[Fault.ROWS_NOT_SUMMING_TO_ONE], sums)
            raise find_fault(batch, error)
        return backend.xp.where(is_sound, columns, -1).astype(np.int32)

    def _count(self, backend: Backend, faults: dict[Fault, Array]) -> Array:
        counts = self._fault_counts_on(backend)
        for fault, rows in faults.items():
            count = counts[int(fault)]  # a view
            count += rows.sum()
        return counts

    def _fault_counts_on(self, backend: Backend) -> Array:
        if self._fault_counts is None:
            counts = backend.xp.zeros(len(Fault), np.int64)
            counts[int(Fault.LOWEST_NEGATIVE)].fill(_INT64.max)
            counts[int(Fault.HIGHEST_NEGATIVE)].fill(_INT64.min)
            self._fault_counts = counts
        return self._fault_counts

    def _messages(self, counts: list[int]) -> Iterator[str]:
        unit = "cells" if self.options.num_labels else "rows"
        if count := counts[Fault.BAD_WEIGHTS_OR_MASK]:
            found = "NaN, negative or infinite, or mask is neither 0 nor 1,"
            yield errors.BAD_WEIGHT.format(found=found, where=f"{count} {unit}")
        if (count := counts[Fault.STRAY_LABELS]) and self.options.num_classes:
            yield self._columns.stray_message(f"{count} rows")
        elif count:
            found = "NaN, fractional or infinite"
            yield errors.NOT_A_CLASS.format(found=found, where=f"{count} {unit}")
        if count := counts[Fault.NAN_SCORES]:
            yield errors.NAN_SCORE.format(scores="y_score", where=f"{count} {unit}")
        if count := counts[Fault.ROWS_WITHOUT_SOFTMAX]:
            yield errors.NO_SOFTMAX.format(scores="y_score", where=f"{count} rows")


def _is_small_integer(label: Any) -> bool:
    return isinstance(label, int | float) and label % 1 == 0 and abs(label) < EXACT_INTEGERS
