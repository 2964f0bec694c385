"""From the FILE arguments to files on disk, each with its format."""

import glob
import shutil
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from gpuauc.cli.errors import InputError

FORMATS = {
    ".csv": "csv",
    ".tsv": "tsv",
    ".parquet": "parquet",
    ".jsonl": "json",
    ".ndjson": "json",
    ".json": "json",
}


@dataclass(frozen=True)
class File:
    name: str  # as the user knows it
    path: Path
    format: str
    compression: str | None

    @property
    def pattern(self) -> str:
        """The path for DuckDB, which would expand ``[1]`` and ``~`` in a plain one."""
        return glob.escape(str(self.path.absolute()))


def find_files(arguments: Sequence[str], scratch: Path) -> list[File]:
    files: dict[Path, File] = {}
    for name in (name for argument in arguments for name in expand(argument)):
        path = Path(name)
        key = path if name == "-" else path.resolve()
        if key in files:
            raise InputError(f"{name} is given twice, which would count its rows twice")
        if name == "-" or not path.is_file():
            # A pipe can be read only once, and Parquet is read from its end.
            path = scratch / f"pipe-{len(files)}"
            pipe = sys.stdin.buffer if name == "-" else Path(name).open("rb")  # noqa: SIM115
            with pipe, path.open("wb") as copy:
                shutil.copyfileobj(pipe, copy)
        files[key] = identify("standard input" if name == "-" else name, path)
    return list(files.values())


def expand(argument: str) -> list[str]:
    if argument == "-":
        return [argument]
    if Path(argument).is_dir():
        example = Path(argument, "*.parquet")
        raise InputError(f"{argument} is a folder. Name its files, as in {str(example)!r}.")
    if Path(argument).exists():
        return [argument]
    matches = glob.glob(argument, recursive=True)  # noqa: PTH207 (the pattern may be absolute)
    if names := sorted(name for name in matches if not Path(name).is_dir()):
        return names
    raise InputError(f"{argument}: no such file")


def identify(name: str, path: Path) -> File:
    """Take the format from the file's name or, as for a pipe, from its signature."""
    with path.open("rb") as raw:
        # Not zstd: DuckDB reads a truncated one as if it were whole.
        compression = "gzip" if raw.read(2) == b"\x1f\x8b" else None
    try:
        with pa.input_stream(path.open("rb"), compression) as stream:
            start = stream.read(4)
    except OSError as error:
        raise InputError(f"cannot read {name}: {error}") from None
    if not start:
        raise InputError(f"{name} is empty")
    suffix = Path(name.lower().removesuffix(".gz")).suffix
    unnamed = "json" if start.startswith((b"{", b"[")) else "csv"
    kind = "parquet" if start == b"PAR1" else FORMATS.get(suffix, unnamed)
    if kind == "parquet" and compression:
        raise InputError(f"{name} is a gzipped Parquet file. Decompress it first.")
    if kind == "json" and not compression and ends_in_comma(path):
        raise InputError(f"{name} is truncated: it ends in a comma")
    return File(name, path, kind, compression)


def ends_in_comma(path: Path) -> bool:
    """DuckDB takes an array that is cut off after a comma for a whole one."""
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - 4096))
        return file.read().rstrip().endswith(b",")
