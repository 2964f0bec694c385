"""Each format as a DuckDB relation that holds just the wanted columns, in the wanted order.

Text formats give text cells, so nothing is rounded to a type guessed from the first rows. Columns
are addressed by position (``#1``): no name, label or path is ever part of a query.
"""

import csv
import io
import re
import unicodedata
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import TypeVar

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
from duckdb import ConstantExpression, SQLExpression
from duckdb import DuckDBPyConnection as Connection
from duckdb import DuckDBPyRelation as Relation

from gpuauc.cli.errors import InputError, listing
from gpuauc.cli.files import File
from gpuauc.cli.labels import parse_label

T = TypeVar("T")

SEPARATORS = ",;\t|"  # the header decides, since decimal commas can mislead DuckDB's sniffer
HEADER_LINES = 100  # how far down a header may be
BLANK_CELLS = 8  # how many cells, beside the wanted ones, must be empty for a row to be blank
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


class Csv:
    """A CSV or TSV file, parsed strictly: DuckDB's lenient modes can lose or shift cells."""

    def __init__(
        self, db: Connection, file: File, wanted: Sequence[str], options: Namespace, scratch: Path
    ) -> None:
        self.db, self.file, self.scratch = db, file, scratch
        self.encoding = options.encoding
        self.quote = "" if options.no_quotes else '"'
        self.is_copy = False
        self.title_lines = 0
        if self.encoding != "utf-8":
            self.tidy()
        usual = "\t" if file.format == "tsv" else ","
        sniffed, self.escape = self.sniff(options.separator) or (usual, self.quote)
        separators = [options.separator] if options.separator else [sniffed, usual, *SEPARATORS]
        self.title_lines, self.separator, self.header = self.find_header(wanted, separators)
        self.positions = locate(wanted, self.header, file)
        if self.title_lines:
            self.tidy()

    def sniff(self, separator: str | None) -> tuple[str, str] | None:
        """DuckDB's choice of separator and escape, if it has one."""
        query = f"""
            SELECT Delimiter, Escape FROM sniff_csv(
                $path, compression = $compression, quote = $quote, comment = '', header = false,
                all_varchar = true, null_padding = true{", delim = $sep" if separator else ""})"""
        values = {"path": self.file.pattern, "compression": self.compression, "quote": self.quote}
        try:
            [(found, escape)] = self.db.execute(
                query, values | ({"sep": separator} if separator else {})
            ).fetchall()
        except duckdb.Error:
            return None  # the strict read will name the line
        return found, escape if self.quote and escape == "\\" else self.quote

    def find_header(
        self, wanted: Sequence[str], separators: Sequence[str]
    ) -> tuple[int, str, list[str]]:
        """The first line that names the most wanted columns; failing that, the widest."""
        with self.lines() as lines:
            head = list(islice(lines, HEADER_LINES))
        keys = {loosely(name) for name in wanted}
        candidates = []
        for number, line in enumerate(head):
            for separator in separators:
                cells = csv.reader(
                    [line[: csv.field_size_limit()]],
                    delimiter=separator,
                    quoting=csv.QUOTE_MINIMAL if self.quote else csv.QUOTE_NONE,
                    skipinitialspace=separator != " ",
                )
                candidates.append((number, separator, next(cells)))

        def merit(candidate: tuple[int, str, list[str]]) -> tuple[int, int]:
            named = len(keys.intersection(map(loosely, candidate[2])))
            return named, 0 if named else sum(map(bool, candidate[2]))

        return max(candidates, key=merit, default=(0, separators[0], []))

    def open(self, tidy: bool = False) -> Relation:
        if tidy:
            self.tidy()
        relation = self.db.read_csv(
            self.file.pattern,
            auto_detect=False,
            header=True,
            columns={f"c{position}": "VARCHAR" for position in range(len(self.header))},
            sep=self.separator,
            quotechar=self.quote,
            escapechar=self.escape,
            compression=self.compression,
            max_line_size=2**24 if self.is_copy else 2**21,  # a high limit slows every read
            hive_partitioning=False,
        )
        leading = range(min(len(self.header), BLANK_CELLS))
        # Spreadsheets leave rows of bare separators, and `cat` of shards repeats the header.
        cells = ", ".join(f"c{position}" for position in sorted({*self.positions, *leading}))
        relation = relation.filter(f"coalesce({cells}) IS NOT NULL")
        # A header of numbers, such as pandas' 0 and 1, cannot be told from a row of data.
        if any(isinstance(parse_label(self.header[p]), str) for p in self.positions):
            is_data = SQLExpression("false")
            for position in self.positions:
                cell, name = SQLExpression(f"coalesce(c{position}, '')"), self.header[position]
                twins = [name, "\ufeff" + name] if position == 0 else [name]
                is_data |= cell.isnotin(*map(ConstantExpression, twins))
            relation = relation.filter(is_data)
        return select(relation, self.positions)

    def tidy(self) -> None:
        """Switch to a UTF-8 copy with one kind of line end, and titles and blank lines emptied.

        Lines keep their numbers, for DuckDB's messages.
        """
        with (
            self.lines() as lines,
            NamedTemporaryFile("w", encoding="utf-8", dir=self.scratch, delete=False) as copy,
        ):
            copy.writelines("\n" for _ in islice(lines, self.title_lines))
            copy.writelines("\n" if line.isspace() else line for line in lines)
        self.file = File(self.file.name, Path(copy.name), self.file.format, None)
        self.encoding, self.is_copy = "utf-8", True

    def lines(self) -> io.TextIOWrapper:
        stream = pa.input_stream(self.file.path.open("rb"), self.file.compression)
        return io.TextIOWrapper(stream, "utf-8-sig" if self.encoding == "utf-8" else self.encoding)

    @property
    def compression(self) -> str:
        return self.file.compression or "none"


def select(relation: Relation, positions: Sequence[int]) -> Relation:
    return relation.project(", ".join(f"#{p + 1} AS w{i}" for i, p in enumerate(positions)))


def locate(wanted: Sequence[str], names: Sequence[str], file: File) -> list[int]:
    """The position of each wanted column. An exact name wins over a loose one."""
    exact: dict[str, list[int]] = {}
    loose: dict[str, list[int]] = {}
    for position, name in enumerate(names):
        exact.setdefault(name, []).append(position)
        loose.setdefault(loosely(name), []).append(position)
    positions = []
    for name in wanted:
        matches = exact.get(name) or loose.get(loosely(name))
        if not matches:
            unsplit = file.format in ("csv", "tsv") and loose.keys().isdisjoint(
                map(loosely, wanted)
            )
            raise InputError(
                f"{file.name} has no column {name!r}. Its columns are: {listing(names) or 'none'}."
                + " The file needs a header; if it was split wrongly, give --separator." * unsplit
            )
        if len(matches) > 1:
            twins = listing([names[position] for position in matches])
            raise InputError(f"{file.name} has several columns that could be {name!r}: {twins}")
        positions.append(matches[0])
    return positions


def loosely(name: str) -> str:
    """A name without its case, its spacing, or the ``#`` that NumPy puts before a header."""
    words = unicodedata.normalize("NFC", name).casefold().removeprefix("# ").replace("_", " ")
    return " ".join(words.split())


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
