"""Read the files, batch by batch, into one checked array for each column."""

from argparse import Namespace
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from gpuauc.cli import cells
from gpuauc.cli.arguments import count_classes
from gpuauc.cli.columns import Column, Keys, Names, Weights, common_dtype
from gpuauc.cli.delimited import Csv
from gpuauc.cli.errors import InputError, explained
from gpuauc.cli.files import find_files
from gpuauc.cli.labels import Label, Labels
from gpuauc.cli.tables import Batches, Json, NumPy, Parquet, Table, database, loosely

BATCH_ROWS, BATCH_CELLS = 2**18, 2**21
OPTIONAL = {"weight": Weights, "group": Names, "cluster": Names, "slice": Names}
NOT_A_LIST = "Name its column with --score or, for numbers like 0,5, pass --decimal-comma."


@dataclass(frozen=True)
class Predictions:
    labels: NDArray[Any]  # 0 and 1, or positions in `classes`
    scores: dict[str, NDArray[Any]]  # by model; a matrix if there are classes
    classes: list[Label]  # empty for one score a row
    n_ignored: int
    n_missing: int
    weights: NDArray[Any] | None = None
    groups: NDArray[Any] | None = None
    clusters: NDArray[Any] | None = None
    slices: NDArray[Any] | None = None  # positions in `slice_names`
    slice_names: Any = None


def read(options: Namespace, scratch: Path, progress: Callable[[str], None]) -> Predictions:
    reader = Reader(options, scratch, progress, label := Labels(options.label))
    scores = {name: Column(name) for names in options.models.values() for name in names}
    if options.bare_lists:
        scores["1"].expected = "number. If it is a header, name it with --score."
    given = {role: name for role in OPTIONAL if (name := getattr(options, role)) is not None}
    extras = {f"{role}s": OPTIONAL[role](name) for role, name in given.items()}
    if options.labels_from:
        dropped = reader.read_joined([label, *extras.values()], scores)
    else:
        dropped = reader.read([label] * (not options.positives) + [*extras.values()], scores)
    database.cache_clear()  # DuckDB and Arrow keep memory that the ranking can use
    pa.default_memory_pool().release_unused()
    n_ignored = int(np.count_nonzero(label.values == -cells.IGNORED))
    n_missing = int(np.count_nonzero(dropped)) - n_ignored
    if dropped.all():
        skipped = f"{n_ignored:,} were ignored and {n_missing:,} have a missing value"
        raise InputError(f"there are no rows to evaluate: {skipped}")
    for column in (label, *extras.values(), *scores.values()) if dropped.any() else ():
        column.values = column.values[~dropped]
    models = {model: [scores[n].values for n in names] for model, names in options.models.items()}
    stacked = {m: np.array(s, common_dtype(s)).T if s[1:] else s[0] for m, s in models.items()}
    arrays = {role: column.values for role, column in extras.items()}
    arrays["slice_names"] = getattr(extras.get("slices"), "names", None)
    return Predictions(label.values, stacked, label.classes, n_ignored, n_missing, **arrays)


@dataclass
class Reader:
    options: Namespace
    scratch: Path
    progress: Callable[[str], None]
    label: Labels

    def read(self, others: Sequence[Column], scores: dict[str, Column]) -> NDArray[np.bool]:
        """Give each column its values from the predictions, and return the rows to drop."""
        columns, models = [*others, *scores.values()], self.options.models.values()
        tables = self.open(self.options.files, [column.name for column in columns])
        for name in (names[0] for names in models if len(names) == 1):
            widths = (table.read([name], 64, list_width) for table in tables)
            scores[name].width = next((width for width in widths if width is not None), 0)
        counts = {scores[names[0]].width or len(names) for names in models}
        self.label.expect(self.options, count_classes(self.options, counts))
        return self.fill(tables, columns)

    def read_joined(self, others: Sequence[Column], scores: dict[str, Column]) -> NDArray[np.bool]:
        """As ``read``, but the file of labels gives whichever other columns it has."""
        file, key = self.options.labels_from, self.options.key
        truth = self.open([file], [self.label.name, *key])
        scored, labelled = list(map(Keys, key)), list(map(Keys, key))
        known = [c for c in others if loosely(c.name) in map(loosely, truth[0].names)]
        dropped = self.read([*scored, *(c for c in others if c not in known)], scores)
        unlabelled = self.fill(truth, [*known, *labelled])
        order = match(key_text(scored), key_text(labelled), file)
        for column in known:
            column.values = column.values[order]
        return dropped | unlabelled.take(order)

    def open(self, arguments: Sequence[str], wanted: Sequence[str]) -> list[Table]:
        """Every file is opened before any is read, so that a bad last shard is refused at once."""
        csv = partial(Csv, wanted=wanted, options=self.options, scratch=self.scratch)
        formats: dict[str, Any] = {"csv": csv, "json": Json, "numpy": NumPy, "parquet": Parquet}
        tables = []
        for file in find_files(arguments, self.options.encoding, self.scratch):
            with explained(file.name):
                tables.append(table := formats[file.format](file))
            if self.options.bare_lists and table.names != ["1"]:
                raise InputError(f"{file.name} is not a bare list of scores. {NOT_A_LIST}")
            table.locate(wanted)
            table.decimal_comma |= self.options.decimal_comma
        return tables

    def fill(self, tables: Sequence[Table], columns: Sequence[Column]) -> NDArray[np.bool]:
        size = min(BATCH_ROWS, 1 + BATCH_CELLS // sum(column.width or 1 for column in columns))
        names, batches = [column.name for column in columns], []
        for table in tables:
            batches += table.read(names, size, partial(self.convert, table, columns))
        if not batches:
            raise InputError(f"{tables[0].file.name} has no rows to evaluate")
        for column in list(batches[0][0]):
            column.join([values.pop(column) for values, _ in batches])
        return np.concatenate([dropped for _, dropped in batches])

    def convert(self, table: Table, columns: Sequence[Column], batches: Batches) -> list[Any]:
        """Each batch's values and dropped rows. Stops at the first cell that nothing excuses."""
        converted, start = [], 0
        for batch in batches:
            values: dict[Column, Any] = {}
            dropped = ignored = np.zeros(len(batch[0]), bool)
            if self.options.positives:
                is_positive = table.file.argument in self.options.positives
                values[self.label] = np.full(len(dropped), is_positive, np.int8)
            for column, raw in zip(columns, batch, strict=True):  # the label comes first
                values[column], states = column.convert(raw, table)
                if states.any():
                    ignored, dropped = ignored | (states == cells.IGNORED), dropped | (states > 0)
                    excused = cells.MISSING if self.options.drop_missing else cells.SOUND
                    if (faulty := np.flatnonzero((states > excused) & ~ignored)).size:
                        cell = str(raw[row]) if raw[row := faulty[0]].is_valid else ""
                        problem = column.describe(cell, states[row], table)
                        where = f"{table.file.name}, data row {start + row + 1}"
                        raise InputError(f"{where}, column {column.name!r}: {problem}")
            converted.append((values, dropped))
            start += len(dropped)
            self.progress(f"Reading {table.file.name}: {start:,} rows")
        return converted


def list_width(batches: Batches) -> int | None:
    """The length of a column's first list, 0 if it holds no lists, or None if no cell can tell."""
    for [batch] in batches:
        for cell, items in zip(batch.to_pylist(), cells.to_lists(batch), strict=True):
            if (text := str(cell).strip().lower()) not in (*cells.MISSING_NUMBERS, "[]"):
                return len(items) if text.startswith("[") else 0
    return None


def key_text(parts: Sequence[Keys]) -> pa.Array:
    return pc.binary_join_element_wise(*(part.names.take(part.values) for part in parts), "\t")


def match(scored: pa.Array, labelled: pa.Array, label_file: str) -> NDArray[Any]:
    """For each key of the predictions, its row among the labels."""
    for keys, others, name in (scored, labelled, "the predictions"), (labelled, scored, label_file):
        repeated = keys.filter(cells.to_numpy(pc.index_in(keys, keys)) != np.arange(len(keys)))
        absent = others.filter(pc.invert(pc.is_in(others, keys)))
        if faulty := repeated.unique() or absent:
            problem = f"repeated in {name}" if repeated else f"missing from {name}"
            more = f", and so are {len(faulty) - 1:,} more" * (len(faulty) > 1)
            raise InputError(f"the key {faulty[0].as_py()!r:.60} is {problem}{more}")
    return cells.to_numpy(pc.index_in(scored, labelled))
