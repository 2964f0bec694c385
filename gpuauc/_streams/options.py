"""An accumulator's options."""

from __future__ import annotations

from typing import Any, NamedTuple

from gpuauc._inputs.batch import Task
from gpuauc._inputs.labels import negative_among
from gpuauc._inputs.options import LabelOptions, read_count, read_flag, read_label_options
from gpuauc._inputs.shapes import check_options

MIN_BYTES_PER_COLUMN = 2048


class Options(NamedTuple):
    """The keywords of `Accumulator`, checked. Files store them under these names."""

    num_classes: int | None = None
    num_labels: int | None = None
    pos_label: Any = None
    ignore_index: Any = None
    softmax: bool | None = None
    max_bytes: int | None = None
    labels: Any = None  # a tuple; None if the classes are the column numbers
    class_axis: int | None = None
    grouped: bool | None = None  # None for False, so that files and ``repr`` leave it out

    @property
    def task(self) -> Task:
        return "multiclass" if self.num_classes else "multilabel" if self.num_labels else "binary"

    @property
    def n_columns(self) -> int | None:
        """None for binary input."""
        return self.num_classes or self.num_labels

    @property
    def label_options(self) -> LabelOptions:
        return LabelOptions(
            self.pos_label, self.ignore_index, self.softmax, self.class_axis, self.labels
        )


def read_options(given: Options) -> Options:
    read = read_label_options(
        given.pos_label, given.ignore_index, given.softmax, given.class_axis, given.labels
    )
    options = given._replace(
        num_classes=_optional_count("num_classes", given.num_classes, 2),
        num_labels=_optional_count("num_labels", given.num_labels, 1),
        grouped=(given.grouped is not None and read_flag("grouped", given.grouped)) or None,
        **read._asdict(),
    )
    if classes := read.labels:
        if options.num_classes not in (None, len(classes)):
            raise ValueError(
                f"labels has {len(classes)} classes, but num_classes={given.num_classes}."
            )
        are_columns = classes == tuple(range(len(classes)))
        options = options._replace(
            num_classes=len(classes), labels=None if are_columns else classes
        )
    if options.num_classes == 2 and options.pos_label is not None:  # binary, with two columns
        negative_among(classes or (0, 1), options.pos_label, "binary")
        options = options._replace(num_classes=None, labels=classes or (0, 1))
    if options.num_classes and options.num_labels:
        raise ValueError(
            "Pass num_classes or labels for one class per row, or num_labels for an indicator "
            "matrix, not both."
        )
    check_options(read, options.task, has_columns=True)
    if options.grouped:
        _check_groupable(options)
    least = MIN_BYTES_PER_COLUMN * (options.n_columns or 1)
    return options._replace(max_bytes=_optional_count("max_bytes", given.max_bytes, least))


def check_groups_given(options: Options, groups: Any) -> None:
    if options.grouped and groups is None:
        raise ValueError("This Accumulator has grouped=True. Pass each row's key as groups=.")
    if groups is not None:
        check_grouped(options)


def check_grouped(options: Options) -> None:
    if not options.grouped:
        raise ValueError(
            "This Accumulator keeps no groups. Create it with grouped=True, and pass groups= to "
            "update()."
        )


def check_mergeable(ours: Options, theirs: Options, *, is_exact: bool) -> None:
    """Exact rows fit any ``max_bytes``, and any ``softmax`` if none was chosen for them."""
    is_undecided = is_exact and theirs.softmax is None
    # Binary rows are stored after the softmax, and a matrix before it.
    is_other_softmax = ours.softmax != theirs.softmax and not is_undecided
    if not ours.num_classes:
        is_other_softmax = bool(ours.softmax) != bool(theirs.softmax)
    if ours.grouped != theirs.grouped:
        raise ValueError(
            "An Accumulator with grouped=True and one without cannot be merged. Create them alike."
        )
    differences = {
        "num_classes": ours.num_classes != theirs.num_classes,
        "num_labels": ours.num_labels != theirs.num_labels,
        "labels": ours.num_classes and ours.labels != theirs.labels,
        "pos_label": ours.label_options.positive != theirs.label_options.positive,
        "softmax": is_other_softmax,
        "max_bytes": not is_exact and ours.max_bytes != theirs.max_bytes,
    }
    for name, differs in differences.items():
        if differs:
            raise ValueError(
                f"Accumulators with {name}={getattr(ours, name)!r} and "
                f"{name}={getattr(theirs, name)!r} cannot be merged. Create them alike."
            )


def _check_groupable(options: Options) -> None:
    if options.n_columns:
        raise ValueError(
            "grouped=True is for binary input. Keep one Accumulator for each class or label, or "
            "for two score columns leave num_classes out."
        )
    if options.max_bytes is not None:
        raise ValueError(
            "grouped=True must keep every row with its key, so its memory cannot be bounded. "
            "Leave max_bytes out."
        )


def _optional_count(name: str, value: object, least: int) -> int | None:
    return None if value is None else read_count(name, value, least)
