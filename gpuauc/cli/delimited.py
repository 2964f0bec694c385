"""CSV and TSV: find the header, and read the rows below it as text."""

import csv
import io
from argparse import Namespace
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from tempfile import NamedTemporaryFile

import duckdb
import pyarrow as pa
from duckdb import ConstantExpression, SQLExpression
from duckdb import DuckDBPyConnection as Connection
from duckdb import DuckDBPyRelation as Relation

from gpuauc.cli.files import File
from gpuauc.cli.headers import locate, loosely, select
from gpuauc.cli.labels import parse_label

SEPARATORS = ",;\t|"  # the header decides, since decimal commas can mislead DuckDB's sniffer
HEADER_LINES = 100  # how far down a header may be
BLANK_CELLS = 8  # how many cells, beside the wanted ones, must be empty for a row to be blank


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
        if self.quote and self.separator == "\t":
            relation = relation.filter(no_swallowed_rows(len(self.header)))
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


def no_swallowed_rows(width: int) -> str:
    """A filter that fails on a quoted cell made of whole lines, tabs and all.

    TSV is often written unquoted. Text that opens a quote, and text further down that closes one,
    would then be read as one cell, and the rows between them lost.
    """
    cells = (f"c{column}" for column in range(width))
    tests = " OR ".join(
        f"(contains({cell}, chr(10)) AND len(split({cell}, chr(9))) >= {width})" for cell in cells
    )
    message = (
        "a quoted cell holds whole lines of the table. If the file does not quote its cells, "
        "pass --no-quotes; if it does, save it as CSV or Parquet"
    )
    return f"CASE WHEN {tests} THEN error('{message}') ELSE true END"
