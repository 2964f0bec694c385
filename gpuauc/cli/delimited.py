"""CSV and its relatives: find the header, and have DuckDB read the rows below it as text."""

import csv
import re
from argparse import Namespace
from collections.abc import Callable, Sequence
from itertools import chain, islice
from pathlib import Path

from duckdb import ConstantExpression, SQLExpression

from gpuauc.cli.cells import BAD, MISSING, SOUND
from gpuauc.cli.errors import InputError, ParseError, explained
from gpuauc.cli.files import File
from gpuauc.cli.tables import Batches, T, Table, database, loosely, stream

SEPARATORS = "\t;,| "  # a comma may be decimal, and a space part of a cell, so those come late
HEAD_LINES = 100  # how far down a header may be
CHECKED_CELLS = 8  # how many cells tell a blank row, or a repeated header
NUMERAL = re.compile(r"(?i) *([-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|nan?) *")
DECIMAL_COMMA = re.compile(r"[-+]?(?![1-9]\d{0,2},\d{3}$)\d*,\d")  # 1,234 may be thousands
NO_HEADER = " If it has no header, pass --no-header and count the columns from 1."
UNCLEAR = " If the line with those names is the header, and no row is above it, pass --header."
LONE_ZERO = "starts with 0. If that is pandas' header, pass --score 0; if not, --no-header."
SWALLOWED = "a quoted cell holds whole rows of the table. If it is meant to, pass --quotes."


class Csv(Table):
    """Parsed strictly: DuckDB's sniffer and its lenient modes can lose or shift cells."""

    def __init__(self, file: File, wanted: Sequence[str], options: Namespace, scratch: Path):
        self.file, self.scratch, self.options, self.is_tidy = file, scratch, options, False
        self.has_header = not options.bare_lists if options.header is None else options.header
        self.quote = self.escape = None if options.quotes is False else '"'
        self.na_state = {None: BAD, "name": SOUND, "missing": MISSING}[options.na]
        self.advice = " If it was split wrongly, give --separator." + NO_HEADER * self.has_header
        separators = options.separator or SEPARATORS
        lines = enumerate(islice(file.lines(), HEAD_LINES))
        filled = {n: line for n, line in lines if line.strip("\n " + separators)} or {0: ""}
        head = list(filled.values())
        if self.has_header:
            start, self.separator = self.find_header(head, wanted, separators)
            self.names, *rows = self.split(head[start:], self.separator)
            self.names[:0] = [""] * self.has_row_names(head[start], rows)
        else:
            usable = separators.replace(",", "") if options.decimal_comma else separators
            splitting = (s for s in usable if len(self.split(head[:1], s)[0]) > 1)
            start, self.separator = 0, next(splitting, separators[-1])
            rows = self.split(head, self.separator)
            self.names = [str(n + 1) for n in range(len(rows[0]))]
        positions, first = self.locate(wanted), dict(enumerate(rows[0])) if rows else {}
        self.numeric = {p for p in positions if NUMERAL.fullmatch(first.get(p, ""))}
        cells = [row[p] for row in rows for p in positions[:CHECKED_CELLS] if p < len(row)]
        numerals = [cell.strip() for cell in cells if NUMERAL.fullmatch(cell)]
        self.decimal_comma = any(map(DECIMAL_COMMA.match, numerals)) and "." not in str(numerals)
        if options.header is None:
            self.check_header(head[: start + 1], wanted)
        self.n_titles = list(filled)[start]
        if self.n_titles:
            self.tidy()

    def split(self, lines: list[str], separator: str) -> list[list[str]]:
        if separator == " ":  # NumPy's "# " before a header is no cell
            lines = [single_spaced(line).removeprefix("# " * self.has_header) for line in lines]
        csv.field_size_limit(2**24)
        rows = csv.reader(lines, delimiter=separator, quotechar=self.quote, skipinitialspace=True)
        return list(rows)

    def find_header(self, head: list[str], wanted: Sequence[str], seps: str) -> tuple[int, str]:
        """The first line that names the most wanted columns, and its separator."""
        keys, merits = set(map(loosely, wanted)), {}
        for n, line in enumerate(head):
            for separator in seps[:-1] if set(line) & set(seps[1:-1]) else seps:
                cells, *below = self.split(head[n : n + 2], separator)
                fits = len(cells) > 1 and any(0 <= len(b) - len(cells) <= 1 for b in below)
                named = len(keys.intersection(map(loosely, cells)))
                merits[n, separator] = (named, fits, separator != " ")
        return max(merits, key=merits.__getitem__)

    def check_header(self, lines: list[str], wanted: Sequence[str]) -> None:
        """Refuse to take a row for the header, which is the last line, or for a title above it."""
        *titles, header = (self.split([line], self.separator)[0] for line in lines)
        if self.options.bare_lists and header == ["0"]:
            raise InputError(f"{self.file.name} {LONE_ZERO}")
        as_wide = (row for row in titles if self.numeric and len(row) == len(self.names))
        has_row = any(all(NUMERAL.fullmatch(row[p]) for p in self.numeric) for row in as_wide)
        found = [cell.strip() for cell in chain(*titles, header) if NUMERAL.fullmatch(cell)]
        counts = found == [str(n) for n in range(len(found))]  # as pandas' unnamed columns do
        if self.has_header and (has_row or (all(map(NUMERAL.fullmatch, wanted)) and not counts)):
            raise InputError(f"{self.file.name} has no clear header.{NO_HEADER}{UNCLEAR}")

    def has_row_names(self, header: str, rows: list[list[str]]) -> bool:
        """R starts each row with a name of its own, which has no cell in the header."""
        longer = [row for row in rows if len(row) == len(self.names) + 1]
        # Among commas, one cell too many is more likely an unquoted decimal comma.
        plausible = self.separator != "," or header.startswith('"')
        distinct = len({row[0] for row in longer}) == len(longer) > len(rows) / 2
        return plausible and distinct and any(row[-1] for row in longer)

    def read(self, wanted: Sequence[str], rows: int, consume: Callable[[Batches], T]) -> T:
        """If strict parsing fails, start again on a tidy copy, and then with another escape."""
        try:
            return super().read(wanted, rows, consume)
        except ParseError as error:
            if not self.is_tidy:
                self.tidy()
            elif self.escape == '"' and r"\"" in str(error):  # as Spark and R write a quote
                self.escape = "\\"
            else:
                raise
        return self.read(wanted, rows, consume)

    def batches(self, positions: Sequence[int], rows: int) -> Batches:
        relation = database().read_csv(
            self.file.pattern,
            auto_detect=False,
            header=self.has_header,
            columns={f"c{position}": "VARCHAR" for position in range(len(self.names))},
            sep=self.separator,
            quotechar=self.quote or "",
            escapechar=self.escape or "",
            allow_quoted_nulls=len(self.names) > 1,  # alone, "" is a missing value, not a blank row
            compression=self.file.compression or "none",
            # A high limit makes batches large, which suits many columns and slows few.
            max_line_size=2**24 if self.is_tidy or len(positions) > 100 else 2**21,
            hive_partitioning=False,
        )
        # Spreadsheets leave rows of bare separators, and `cat` of shards repeats the header.
        is_data, could_be_data = SQLExpression("false"), all(map(str.isdecimal, self.names))
        for p in {*positions[:CHECKED_CELLS], *range(len(self.names))[:CHECKED_CELLS]}:
            twins = ["\0"] if could_be_data else [self.names[p], "\ufeff" + self.names[p]]
            is_data |= SQLExpression(f"c{p}").isnotin(*map(ConstantExpression, twins))
        if self.options.quotes is None:
            relation = relation.filter(self.no_swallowed_rows())
        cells = ", ".join(f"c{p} AS w{i}" for i, p in enumerate(positions))
        return stream(relation.filter(is_data).project(cells), rows)

    def no_swallowed_rows(self) -> str:
        """A filter that fails where two stray quotes have made one cell of the rows between them.

        Text may span lines too, but its lines do not have the table's width and numbers.
        """
        columns, sep = range(len(self.names)), rf"\x{{{ord(self.separator):x}}}"
        line = sep.join(r" *[-+]?[.,]?\d" * (p in self.numeric) + rf"[^{sep}\n]*" for p in columns)
        texts = "".join(f", c{p}" for p in columns if p not in self.numeric)
        row = f"chr({ord(self.separator)})" + "".join(f", coalesce(c{p}, '')" for p in columns)
        return f"""CASE WHEN NOT contains(concat(''{texts}), chr(10)) THEN true
            WHEN len(regexp_extract_all(concat_ws({row}), '(?m)^{line}$')) < 2 THEN true
            ELSE error('{SWALLOWED}') END"""

    def tidy(self) -> None:
        """Copy with one kind of line end. Titles become blank lines, so rows keep their numbers."""
        lines = map(single_spaced if self.separator == " " else str, self.file.lines())
        header = islice(lines, self.n_titles, self.n_titles + 1)  # DuckDB skips the very first line
        kept = (s if s.strip() else "\n" for s in chain(header, "\n" * self.n_titles, lines))
        with explained(self.file.name):
            self.file, self.is_tidy = self.file.rewritten(kept, self.scratch), True


def single_spaced(line: str) -> str:
    return " ".join(re.findall(r'".*?"(?!\S)|\S+', line) if '"' in line else line.split()) + "\n"
