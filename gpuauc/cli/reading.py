"""Stream the files, batch by batch, into one checked array for each column."""

import re
from argparse import Namespace
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pyarrow as pa
from duckdb import DuckDBPyRelation as Relation
from numpy.typing import NDArray

from gpuauc.cli import cells
from gpuauc.cli.buffers import Identifiers, Numbers, common_dtype
from gpuauc.cli.errors import InputError
from gpuauc.cli.files import find_files
from gpuauc.cli.labels import IGNORED, MISSING, Label, Labels
from gpuauc.cli.tables import Table, connect

BATCH_CELLS = 2**18
TEXT_ROLES = ("group", "cluster")


@dataclass(frozen=True)
class Predictions:
    labels: NDArray[Any]  # 0 and 1, or positions in `classes`
    scores: dict[str, NDArray[Any]]  # by model; a matrix if there are classes
    classes: list[Label | None] | None
    weights: NDArray[Any] | None
    groups: NDArray[Any] | None
    clusters: NDArray[Any] | None
    n_ignored: int
    n_missing: int

    def counted_labels(self) -> NDArray[Any]:
        """As in the library, a row of weight zero is not counted."""
        return self.labels if self.weights is None else self.labels[self.weights > 0]


@dataclass(frozen=True)
class Column:
    name: str
    role: str  # "score", "weight", "group" or "cluster"
    width: int = 0  # of a list column

    def sql(self, cell: str, sql_type: str, decimal_comma: bool) -> tuple[str, str]:
        if self.width:
            return cells.number_lists(cell, sql_type, self.width)
        if self.role in TEXT_ROLES:
            return cells.identifiers(cell)
        convert = cells.weights if self.role == "weight" else cells.numbers
        return convert(cell, sql_type, decimal_comma)


def read(options: Namespace, progress: Callable[[str], None]) -> Predictions:
    score_names = list(dict.fromkeys(name for names in options.models.values() for name in names))
    others = [
        Column(name, role)
        for role in ("weight", "group", "cluster")
        if (name := getattr(options, role)) is not None
    ]
    wanted = [options.label, *score_names, *(column.name for column in others)]
    with TemporaryDirectory(prefix="gpuauc-") as folder, connect() as db:
        # Every file is opened first, so that a bad last shard is refused at once.
        files = find_files(options.files, Path(folder))
        tables = [Table(db, file, wanted, options, Path(folder)) for file in files]
        widths = {name: find_width(tables, i) for i, name in enumerate(score_names, start=1)}
        columns = [Column(name, "score", width) for name, width in widths.items()] + others
        labels = Labels(
            options, count_classes(options, widths), next(iter(options.models.values()))
        )
        reader = Reader(options, columns, labels, progress)
        for table in tables:
            table.read(partial(reader.read, table.name, reader.counts))
    labels.finish()

    n_rows, n_ignored, n_missing = reader.counts
    if not n_rows:
        skipped = f": {n_ignored:,} were ignored and {n_missing:,} have a missing value"
        raise InputError("there are no rows to evaluate" + skipped * bool(n_ignored + n_missing))
    codes, *values = (buffer.finish() for buffer in reader.buffers)
    arrays = dict(zip(columns, values, strict=True))
    scores = {column.name: arrays[column] for column in columns if column.role == "score"}
    by_role = {column.role: arrays[column] for column in others}
    return Predictions(
        labels=codes,
        scores={
            model: side_by_side([scores[name] for name in names])
            for model, names in options.models.items()
        },
        classes=labels.classes,
        weights=by_role.get("weight"),
        groups=by_role.get("group"),
        clusters=by_role.get("cluster"),
        n_ignored=n_ignored,
        n_missing=n_missing,
    )


def side_by_side(columns: list[NDArray[Any]]) -> NDArray[Any]:
    common_dtype(columns)  # refuses what stacking would round
    return columns[0] if len(columns) == 1 else np.column_stack(columns)


def find_width(tables: Sequence[Table], position: int) -> int:
    """The length of a column's first list, or 0 if it holds plain numbers."""

    def first(relation: Relation) -> list[tuple[int]]:
        width = cells.list_width(f"w{position}", str(relation.types[position]))
        return list(relation.project(f"{width} AS n").filter("n IS NOT NULL").limit(1).fetchall())

    return next((width for table in tables for (width,) in table.read(first)), 0)


def count_classes(options: Namespace, widths: dict[str, int]) -> int | None:
    """How many scores a row has, or None for one; refuses options that do not apply."""
    counts = {sum(widths[name] or 1 for name in names) for names in options.models.values()}
    if len(counts) > 1:
        raise InputError("every --score and --class-scores must have the same number of classes")
    for model, names in options.models.items():
        if len(set(names)) < len(names):
            raise InputError(f"--class-scores {model} names a column twice")
    count = counts.pop()
    if count == 1:
        kind, unused = "one score a row", ["classes", "softmax", "skip_absent"]
    else:
        kind, unused = "multi-class scores", ["pos_label", "group", "cluster", "fpr"]
    for option in unused:
        if getattr(options, option) is not None:
            raise InputError(f"--{option.replace('_', '-')} does not apply to {kind}")
    return None if count == 1 else count


class Reader:
    """Checks batches and collects their rows: the labels, then each column."""

    def __init__(
        self,
        options: Namespace,
        columns: Sequence[Column],
        labels: Labels,
        progress: Callable[[str], None],
    ) -> None:
        self.options, self.columns, self.labels, self.progress = options, columns, labels, progress
        self.counts = (0, 0, 0)  # rows kept, ignored and missing
        self.buffers: list[Numbers | Identifiers] = [Numbers()]
        self.buffers += [
            Identifiers() if column.role in TEXT_ROLES else Numbers(column.width)
            for column in columns
        ]

    def read(self, name: str, counts_before: tuple[int, int, int], relation: Relation) -> None:
        """Read one file, after undoing any failed attempt at it."""
        self.counts = counts_before
        for buffer in self.buffers:
            buffer.truncate(self.counts[0])
        types = [str(sql_type) for sql_type in relation.types]
        query = [cells.labels("w0", types[0])]
        for i, column in enumerate(self.columns, start=1):
            query += column.sql(f"w{i}", types[i], self.options.decimal_comma)
        rows = max(1024, BATCH_CELLS // sum(column.width or 1 for column in self.columns))
        start = 0
        for batch in relation.project(", ".join(query)).to_arrow_reader(rows):
            self.add(batch.columns, partial(describe_row, name, start))
            start += len(batch)
            self.progress(f"Reading {name}: {start:,} rows")

    def add(self, arrays: list[pa.Array], where: Callable[[int], str]) -> None:
        labels = self.labels.encode(arrays[0], where)
        values, faults = arrays[1::2], arrays[2::2]
        ignored, missing = labels == IGNORED, labels == MISSING
        self.refuse_missing(missing, self.options.label, where)
        for column, fault in zip(self.columns, faults, strict=True):
            if fault.null_count == len(fault):
                continue
            texts = fault.to_numpy(zero_copy_only=False)
            faulty = fault.is_valid().to_numpy(zero_copy_only=False) & ~ignored
            if (bad := faulty & (texts != "")).any():
                row = int(bad.argmax())
                problem = describe_fault(texts[row], column, self.options.decimal_comma)
                raise InputError(f"{where(row)}, column {column.name!r}: {problem}")
            self.refuse_missing(faulty, column.name, where)
            missing |= faulty
        if (dropped := ignored | missing).any():
            labels, values = labels[~dropped], [array.filter(~dropped) for array in values]
        if len(labels):
            for buffer, rows in zip(self.buffers, [labels, *values], strict=True):
                buffer.append(rows)
        added = np.array([len(labels), np.count_nonzero(ignored), np.count_nonzero(missing)])
        self.counts = tuple((added + self.counts).tolist())

    def refuse_missing(
        self, missing: NDArray[np.bool], name: str, where: Callable[[int], str]
    ) -> None:
        if not self.options.drop_missing and missing.any():
            raise InputError(
                f"{where(int(missing.argmax()))}, column {name!r}: the value is missing or NaN. "
                "To skip such rows, pass --drop-missing."
            )


def describe_row(name: str, start: int, row: int) -> str:
    return f"{name}, data row {start + row + 1}"


def describe_fault(text: str, column: Column, decimal_comma: bool) -> str:
    shown = repr(text) if len(text) <= 60 else f"{text[:60]!r}..."
    if column.width:
        return f"found {shown} where a list of {column.width} numbers belongs"
    if decimal_comma and "." in text:
        return f"{shown} has a point, which --decimal-comma does not allow"
    if not decimal_comma and re.fullmatch(r"\s*[-+]?\d*,\d+([eE][-+]?\d+)?\s*", text):
        return f"{shown} is not a number. If that is a decimal comma, pass --decimal-comma."
    if re.fullmatch(r"\s*[-+]?[0-9]{16,}\s*", text):
        return f"float64 would round {shown}. Store such integers in Parquet, which keeps them."
    if column.role == "weight":
        return f"{shown} is not a weight: a finite number, zero or more"
    return f"{shown} is not a number"
