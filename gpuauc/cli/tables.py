"""Each format as a DuckDB relation that holds just the wanted columns, in the wanted order.

Text formats give text cells, so nothing is rounded to a type guessed from the first rows. Columns
are addressed by position (``#1``): no name, label or path is ever part of a query.
"""

import re
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
from duckdb import DuckDBPyConnection as Connection
from duckdb import DuckDBPyRelation as Relation

from gpuauc.cli.delimited import Csv
from gpuauc.cli.errors import InputError
from gpuauc.cli.files import File
from gpuauc.cli.headers import locate, select

T = TypeVar("T")

KEY_RECORDS = 10_000  # how many JSON records are searched for the keys


def connect() -> Connection:
    """An in-memory database that downloads nothing and leaves no files behind."""
    return duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "enable_external_file_cache": False,
            "temp_directory": "",
        }
    )


class Table:
    """The wanted columns of one file."""

    def __init__(
        self, db: Connection, file: File, wanted: Sequence[str], options: Namespace, scratch: Path
    ) -> None:
        self.name = file.name
        self._csv = None
        with explained(file):
            if file.format == "parquet":
                self._relation = open_parquet(db, file, wanted)
            elif file.format == "json":
                self._relation = open_json(db, file, wanted)
            else:
                self._csv = Csv(db, file, wanted, options, scratch)
                self._relation = self._csv.open()
        self._file = file

    def read(self, reader: Callable[[Relation], T]) -> T:
        """Run ``reader``, and run it again on a tidied copy if strict CSV parsing fails."""
        with explained(self._file):
            try:
                return reader(self._relation)
            except (duckdb.InvalidInputException, OSError):
                if self._csv is None or self._csv.is_copy:
                    raise
            self._relation = self._csv.open(tidy=True)
            return reader(self._relation)


def open_parquet(db: Connection, file: File, wanted: Sequence[str]) -> Relation:
    with file.path.open("rb") as stream:
        names = pq.read_schema(stream).names  # DuckDB renames those that differ only in case
    positions = locate(wanted, names, file)
    return select(db.read_parquet(file.pattern, hive_partitioning=False), positions)


def open_json(db: Connection, file: File, wanted: Sequence[str]) -> Relation:
    def read(columns: dict[str, str], records: str) -> Relation:
        return db.read_json(
            file.pattern,
            columns=columns,
            records=records,
            format="auto",
            compression=file.compression or "uncompressed",
            hive_partitioning=False,
        )

    first = read({"record": "JSON"}, "false").limit(KEY_RECORDS)
    keys = list(dict.fromkeys(key for (key,) in first.project("unnest(json_keys(#1))").fetchall()))
    found = [keys[position] for position in locate(wanted, keys, file)]
    columns = dict.fromkeys(found, "VARCHAR")
    return select(read(columns, "true"), [list(columns).index(key) for key in found])


@contextmanager
def explained(file: File) -> Iterator[None]:
    """Reword a reader's error, without its advice about options that the command lacks."""
    try:
        yield
    except UnicodeError as error:
        raise InputError(
            f"{file.name} is not text in the expected encoding ({error}). Give its --encoding, "
            "such as cp1252 or utf-16, or save it as CSV, TSV, JSON Lines (gzipped or not) "
            "or Parquet."
        ) from None
    except (duckdb.Error, pa.ArrowException, OSError) as error:
        cause = re.split(r"\n\s*(?:Possible |Try )", str(error))[0]
        cause = re.sub(r"^[\w ]+ Error: ", "", cause).replace(str(file.path.absolute()), file.name)
        lines = [f"{line.strip():.200}" for line in cause.splitlines() if line.strip()]
        del lines[2:-1]  # an unterminated quote makes the rest of the file one "line"
        if "unterminated quote" in cause:
            lines.append("If the file does not quote its cells, pass --no-quotes.")
        raise InputError(f"cannot read {file.name}: " + "\n  ".join(lines)) from None
