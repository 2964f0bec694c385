"""An accumulator's options, and everything else that it passes to another one."""

from __future__ import annotations

import numbers
from dataclasses import dataclass
from typing import Any, NamedTuple

from gpuauc._inputs.batch import Batch, read_label
from gpuauc._inputs.options import check_choice
from gpuauc._streams.binary_state import BinaryState
from gpuauc._streams.matrix_state import MatrixState

MIN_BYTES_PER_COLUMN = 2048


class Options(NamedTuple):
    num_classes: int | None = None
    num_labels: int | None = None
    pos_label: Any = None
    ignore_index: Any = None
    softmax: bool | None = None
    max_bytes: int | None = None
    labels: Any = None  # once read, a tuple; None if the classes are the column numbers

    @property
    def width(self) -> int | None:
        """The score columns; None for binary input."""
        return self.num_classes or self.num_labels

    @property
    def positive(self) -> Any:
        return 1 if self.pos_label is None else self.pos_label


@dataclass(frozen=True, slots=True)
class Snapshot:
    """All of an accumulator but its device."""

    options: Options
    contents: BinaryState | MatrixState | None = None  # None before the first row
    negative: Any = None  # the label that is not positive, once it has been seen
    n_not_summing: int = 0  # multi-class rows that are not probabilities
    fault: str | None = None  # what was wrong with a batch whose update could not raise


def read_options(given: Options) -> Options:
    check_choice("softmax", given.softmax, (None, True, False))
    labels = None if given.labels is None else _class_labels(given.labels, given.num_classes)
    options = Options(
        len(labels) if labels else _whole_number("num_classes", given.num_classes, 2),
        _whole_number("num_labels", given.num_labels, 1),
        None if given.pos_label is None else read_label("pos_label", given.pos_label),
        None if given.ignore_index is None else read_label("ignore_index", given.ignore_index),
        None if given.softmax is None else bool(given.softmax),
        labels=None if labels == tuple(range(len(labels or ()))) else labels,
    )
    if options.num_classes and options.num_labels:
        raise ValueError(
            "Pass num_classes or labels for one class per row, or num_labels for an indicator "
            "matrix, not both."
        )
    if options.softmax and not options.num_classes:
        raise ValueError(
            "softmax=True is for multi-class input, and needs num_classes. "
            "Otherwise leave it out: logits rank as their sigmoids do."
        )
    if options.width and options.pos_label not in (None, 1):
        raise ValueError("pos_label is for binary input, without num_classes or num_labels.")
    least = MIN_BYTES_PER_COLUMN * (options.width or 1)
    return options._replace(max_bytes=_whole_number("max_bytes", given.max_bytes, least))


def check_mergeable(ours: Options, theirs: Options, *, is_exact: bool) -> None:
    """An exact state fits any ``max_bytes``; merged scores need the limit that they came from."""
    differences = {
        "num_classes": ours.num_classes != theirs.num_classes,
        "num_labels": ours.num_labels != theirs.num_labels,
        "labels": ours.labels != theirs.labels,
        "pos_label": ours.positive != theirs.positive,
        "softmax": ours.num_classes and ours.softmax != theirs.softmax,
        "max_bytes": not is_exact and ours.max_bytes != theirs.max_bytes,
    }
    for name, differs in differences.items():
        if differs:
            raise ValueError(
                f"Accumulators with {name}={getattr(ours, name)!r} and "
                f"{name}={getattr(theirs, name)!r} cannot be merged. Create them alike."
            )


def align(batch: Batch, options: Options) -> None:
    """Give the batch the shapes that the options call for."""
    if options.width is None:
        if batch.scores.ndim == 2 and batch.labels.ndim == 1 and batch.scores.shape[1] > 2:
            raise ValueError(
                f"y_score has shape {batch.scores.shape}, but this accumulator is binary. "
                f"Create it with num_classes={batch.scores.shape[1]}, or pass one column."
            )
        batch.flatten(pool=True)
        return
    name = "num_classes" if options.num_classes else "num_labels"
    if batch.scores.shape[1:] != (options.width,):
        raise ValueError(
            f"y_score has shape {batch.scores.shape}, but {name}={options.width}. Pass shape "
            f"(rows, {options.width}); for tokens, reshape(-1, {options.width})."
        )
    batch.align_to_matrix()
    if options.num_labels == 1:  # ``align_to_matrix`` has read (n, 1) as (n,)
        batch.labels = batch.labels.reshape(-1, 1)
        batch.keep = None if batch.keep is None else batch.keep.reshape(-1, 1)
    if batch.labels.ndim != (1 if options.num_classes else 2):
        wanted = "one class per row" if options.num_classes else "one label per cell of y_score"
        raise ValueError(f"y_true has shape {batch.shape}, but {name} calls for {wanted}.")


def _class_labels(given: Any, num_classes: Any) -> tuple[Any, ...]:
    labels = [] if isinstance(given, str) else [read_label("labels", label) for label in given]
    are_whole = all(isinstance(x, int | float) and x % 1 == 0 and abs(x) < 2**53 for x in labels)
    are_alike = are_whole or all(isinstance(label, str) for label in labels)
    if not (are_alike and len({*labels}) == len(labels) >= 2):
        raise ValueError(
            "labels must name the class of each score column, in order: two or more different "
            f"integers, or strings. It is {given!r:.200}."
        )
    if num_classes not in (None, len(labels)):
        raise ValueError(f"labels has {len(labels)} classes, but num_classes={num_classes!r}.")
    return tuple(map(int if are_whole else str, labels))


def _whole_number(name: str, value: Any, least: int) -> int | None:
    if value is None:
        return None
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not (is_number and value % 1 == 0 and value >= least):
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return int(value)
