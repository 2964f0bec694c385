"""From the FILE arguments to files on disk, each with its format."""

import glob
import io
import re
import shutil
import sys
import warnings
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import NamedTemporaryFile

import pyarrow as pa
import pyarrow.parquet as pq

from gpuauc.cli.errors import InputError, explained

SUFFIXES = {".csv": "csv", ".tsv": "csv", ".parquet": "parquet", ".jsonl": "json", ".json": "json"}
SIGNATURES = {"parquet": rb"PAR1", "numpy": rb"\x93NUMPY|PK\x03\x04.{26}[^\0]*\.npy"}
BINARY = rb"\0\0|^(PK\x03\x04|PAR1|BZh.1AY|\x28\xb5\x2f\xfd)"  # zip, Parquet, bzip2, zstd
EMPTY = (b"", b"[]", b'""')  # what pandas and others write for no rows and no columns


@dataclass(frozen=True)
class File:
    name: str  # as the user knows it
    argument: str  # the name or glob that gave it
    path: Path
    compression: str | None
    format: str = "csv"

    @property
    def pattern(self) -> str:
        """The path for DuckDB, which would expand ``[1]`` and ``~`` in a plain one."""
        return glob.escape(str(self.path.absolute()))

    def open(self) -> pa.NativeFile:
        return pa.input_stream(self.path.open("rb"), self.compression)

    def start(self, size: int) -> bytes:
        with self.open() as stream:
            return bytes(stream.read(size))

    def lines(self, encoding: str = "utf-8-sig") -> Iterator[str]:
        with io.TextIOWrapper(self.open(), encoding) as text:
            yield from text

    def rewritten(self, lines: Iterable[str], scratch: Path) -> "File":
        with NamedTemporaryFile("w", encoding="utf-8", dir=scratch, delete=False) as copy:
            copy.writelines(lines)
        return replace(self, path=Path(copy.name), compression=None)


def find_files(arguments: Sequence[str], encoding: str, scratch: Path) -> list[File]:
    """The files that are not empty. A job may leave an empty shard, so that is only a warning."""
    files: dict[Path, File] = {}
    for argument, name in ((a, name) for a in arguments for name in expand(a)):
        path = Path(name)
        if (key := path if name == "-" else path.resolve()) in files:
            raise InputError(f"{name} is given twice, which would count its rows twice")
        if name == "-" or not path.is_file():  # a pipe can be read only once
            pipe = sys.stdin.buffer if name == "-" else path.open("rb")
            with pipe, NamedTemporaryFile(dir=scratch, delete=False) as copy:
                shutil.copyfileobj(pipe, copy)
            path, name = Path(copy.name), "standard input" if name == "-" else name
        with path.open("rb") as raw, explained(name):
            # Not zstd: DuckDB reads a truncated one as if it were whole.
            file = File(name, argument, path, "gzip" if raw.read(2) == b"\x1f\x8b" else None)
            files[key] = identify(file, encoding, scratch)
    if len(empty := [f.name for f in files.values() if f.format == "empty"]) == len(files):
        raise InputError(f"{empty[0]} is empty")
    if empty:
        warnings.warn(f"skipped as empty: {', '.join(empty)}", stacklevel=1)
    return [file for file in files.values() if file.format != "empty"]


def expand(argument: str) -> list[str]:
    if argument != "-" and Path(argument).is_dir():
        raise InputError(f"{argument} is a folder. Name its files, as in {Path(argument)}/*")
    if argument == "-" or Path(argument).exists():
        return [argument]
    matches = glob.glob(argument, recursive=True)  # noqa: PTH207 (the pattern may be absolute)
    if names := sorted(name for name in matches if not Path(name).is_dir()):
        return names
    raise InputError(f"{argument}: no such file")


def identify(file: File, encoding: str, scratch: Path) -> File:
    """Take the format from the file's signature or name. Text ends up as UTF-8."""
    start = file.start(4096)
    for kind, signature in SIGNATURES.items():
        if re.match(signature, start, re.DOTALL) and not file.compression:
            empty = kind == "parquet" and not pq.read_metadata(file.path).num_rows
            return replace(file, format="empty" if empty else kind)
    wide = encoding.startswith(("utf-16", "utf-32")) or start[:2] in (b"\xff\xfe", b"\xfe\xff")
    if re.search(BINARY, start) and not wide:
        raise InputError(
            f"{file.name} is in a format that gpuauc does not read, such as a workbook or an "
            "archive. Unpack it, or save it as CSV, JSON Lines, Parquet or .npz."
        )
    if encoding != "utf-8":
        return identify(file.rewritten(file.lines(encoding), scratch), "utf-8", scratch)
    text = start.removeprefix("\ufeff".encode()).strip()
    if text in EMPTY and len(start) < 4096:
        return replace(file, format="empty")
    suffix = Path(file.name.lower().removesuffix(".gz")).suffix
    kind = SUFFIXES.get(suffix, "json" if re.match(rb"(\[\s*)?\{", text) else "csv")
    if kind == "json" and text.startswith(b"["):  # DuckDB accepts an array cut after a comma
        with file.open() as stream:
            end = b"".join(deque(iter(lambda: stream.read(2**20), b""), maxlen=2))
        if not end.rstrip().endswith(b"]"):
            raise InputError(f"{file.name} is truncated: its array does not end in ]")
    return replace(file, format=kind)
