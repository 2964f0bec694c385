"""Files as batches of Arrow columns. Text formats give text, so no type is guessed."""

import json
import math
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any, TypeVar

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from duckdb import ConstantExpression, FunctionExpression, SQLExpression
from numpy.typing import NDArray

from gpuauc.cli.cells import SOUND
from gpuauc.cli.errors import InputError, explained, listing
from gpuauc.cli.files import File

T = TypeVar("T")
Batches = Iterator[list[pa.Array]]

KEY_RECORDS = 10_000  # how many JSON records are searched for the keys


@cache
def database() -> duckdb.DuckDBPyConnection:
    """An in-memory database that downloads nothing and leaves no files behind."""
    off = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    return duckdb.connect(config=off | {"enable_external_file_cache": False, "temp_directory": ""})


def stream(relation: duckdb.DuckDBPyRelation, rows: int) -> Batches:
    """DuckDB's threads parse a few batches ahead while we convert one."""
    database().execute(f"SET streaming_buffer_size = '{64 * rows * len(relation.columns)}B'")
    return (batch.columns for batch in relation.to_arrow_reader(rows))


class Table:
    """One file. Queries refer to its columns by position, so no name is ever part of one."""

    file: File
    names: list[str]
    batches: Callable[[Sequence[int], int], Batches]  # from positions, and rows a batch
    decimal_comma = False
    na_state = SOUND  # of a group called NA, which is a plain name wherever there are real nulls
    advice = ""  # for when a column is not found

    def locate(self, wanted: Sequence[str]) -> list[int]:
        """The position of each wanted column. An exact name wins over a loose one."""
        loose: dict[str, list[int]] = {}
        for position, name in enumerate(self.names):
            loose.setdefault(loosely(name), []).append(position)
        positions = []
        for name in wanted:
            similar = loose.get(loosely(name), [])
            matches = [p for p in similar if self.names[p] == name] or similar
            if len(matches) != 1:
                problem = "several columns that could be" if matches else "no column"
                found = f"Its columns are: {listing(self.names) or 'none'}.{self.advice}"
                raise InputError(f"{self.file.name} has {problem} {name!r}. {found}")
            positions += matches
        return positions

    def read(self, wanted: Sequence[str], rows: int, consume: Callable[[Batches], T]) -> T:
        with explained(self.file.name):
            return consume(self.batches(self.locate(wanted), rows))

    def in_batches(self, columns: list[Any], positions: Sequence[int], rows: int) -> Batches:
        table = pa.table(columns, [self.names[p] for p in positions])  # refuses unequal lengths
        return (batch.columns for batch in table.to_batches(rows))


def named(paths: list[tuple[str, ...]]) -> tuple[list[tuple[str, ...]], list[str]]:
    """The paths that can be named, and their names. A key ``a.b`` hides the field b of a."""
    keys = {path[0] for path in paths}
    paths = [path for path in paths if len(path) == 1 or ".".join(path) not in keys]
    return paths, [".".join(path) for path in paths]


class Parquet(Table):
    def __init__(self, file: File) -> None:
        self.file = file
        self.paths, self.names = named(list(nested_paths(pa.struct(pq.read_schema(file.path)))))

    def batches(self, positions: Sequence[int], rows: int) -> Batches:
        paths = [self.paths[position] for position in positions]
        # Without a buffer, whole row groups are loaded at once.
        with pq.ParquetFile(self.file.path, buffer_size=2**16, pre_buffer=False) as parquet:
            for batch in parquet.iter_batches(rows, columns=[self.names[p] for p in positions]):
                yield [pc.struct_field(batch[k], rest) if rest else batch[k] for k, *rest in paths]


class Json(Table):
    """A record for each row, or one object with a list for each column."""

    def __init__(self, file: File) -> None:
        is_lines = re.search(rb"^\s*\[|\n\s*\{", file.start(2**20))
        # DuckDB reads this much at a time, so lines get a low limit.
        self.file, self.max_record = file, 2**24 if is_lines else 2**30
        records = self.scan({"record": "JSON"}, records="false").limit(KEY_RECORDS)
        shapes = sorted(records.aggregate("json_structure(record), count(*)").fetchall())
        paths = dict.fromkeys(p for s, _ in shapes for p in nested_paths(json.loads(s)))
        self.paths, self.names = named(list(paths))
        self.is_one_record = sum(count for _, count in shapes) == 1

    def batches(self, positions: Sequence[int], rows: int) -> Batches:
        keys = dict.fromkeys((self.paths[position][0] for position in positions), "VARCHAR")
        cells = []
        for key, *rest in (self.paths[position] for position in positions):
            cell = SQLExpression(f"#{list(keys).index(key) + 1}")
            if pointer := "".join("/" + k.replace("~", "~0").replace("/", "~1") for k in rest):
                cell = FunctionExpression("json_extract_string", cell, ConstantExpression(pointer))
            cells.append(cell)
        relation = self.scan(keys, records="true").project(*cells)
        if self.is_one_record:
            lists = (f"""try(from_json(#{i + 1}, '["VARCHAR"]'))""" for i in range(len(cells)))
            columns = relation.project(", ".join(lists)).to_arrow_table().columns
            if not any(column.null_count for column in columns):
                return self.in_batches(list(map(pc.list_flatten, columns)), positions, rows)
        return stream(relation, rows)

    def scan(self, columns: dict[str, str], records: str) -> duckdb.DuckDBPyRelation:
        return database().read_json(
            self.file.pattern,
            columns=columns,
            records=records,
            format="auto",
            compression=self.file.compression or "uncompressed",
            maximum_object_size=self.max_record,
            hive_partitioning=False,
        )


class NumPy(Table):
    """The arrays of an ``.npz`` file. An ``.npy`` file's one array is column 1."""

    def __init__(self, file: File) -> None:
        loaded = np.load(file.path, allow_pickle=False)
        self.arrays = {"1": loaded} if isinstance(loaded, np.ndarray) else loaded
        self.file, self.names = file, list(self.arrays)

    def batches(self, positions: Sequence[int], rows: int) -> Batches:
        columns = [to_arrow(self.arrays[self.names[position]]) for position in positions]
        return self.in_batches(columns, positions, rows)


def to_arrow(array: NDArray[Any]) -> pa.Array:
    """A matrix becomes a column of lists."""
    items = pa.array(array.ravel().astype(array.dtype.newbyteorder("="), copy=False))
    width = math.prod(array.shape[1:])
    return pa.FixedSizeListArray.from_arrays(items, width) if width > 1 else items


def loosely(name: str) -> str:
    """A name without its case, its spacing, or the ``#`` that NumPy puts before a header."""
    words = unicodedata.normalize("NFC", name).casefold().removeprefix("#").replace("_", " ")
    return " ".join(words.split())


def nested_paths(shape: Any) -> Iterator[tuple[str, ...]]:
    """The keys that lead to each field of a JSON object or an Arrow struct, at any depth."""
    fields = [(f.name, f.type) for f in shape] if isinstance(shape, pa.StructType) else []
    for key, inner in shape.items() if isinstance(shape, dict) else fields:
        yield (key,)
        yield from ((key, *path) for path in nested_paths(inner))
