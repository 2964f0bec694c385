"""From the column names that the user gave to positions in a file."""

import unicodedata
from collections.abc import Sequence

from duckdb import DuckDBPyRelation as Relation

from gpuauc.cli.errors import InputError, listing
from gpuauc.cli.files import File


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
