"""What data frames say beyond their values: which row is which, and which column is which class."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from os.path import commonprefix
from typing import Any

from gpuauc._inputs.libraries import belongs_to

_TRUTH = {"false": "0", "true": "1"}


def index_of(value: Any) -> Any:
    return value.index if belongs_to(value, "pandas", "Series", "DataFrame") else None


def check_same_order(name: str, index: Any, other_name: str, other: Any) -> None:
    """Rows go by position. That is ambiguous if two indexes hold the same labels in two orders."""
    if len(index) != len(other) or index.nlevels != other.nlevels or index.equals(other):
        return
    # A few labels first, since most indexes that differ are unrelated, and that is quick to see.
    if other.isin(index[:16]).sum() < index[:16].nunique():
        return
    if index.isin(other).all() and other.isin(index).all():
        raise ValueError(
            f"The indexes of {other_name} and {name} hold the same labels in different orders, so "
            f"which rows go together is unclear. To go by position, pass {name}.to_numpy(); to go "
            f"by index, {name}.reindex({other_name}.index)."
        )


def column_names_of(value: Any) -> list[Any] | None:
    """None too for 0, 1, 2, ..., which a frame has when nobody has named its columns."""
    if belongs_to(value, "pandas", "DataFrame") or belongs_to(value, "polars", "DataFrame"):
        names = list(value.columns)
    elif belongs_to(value, "pyarrow", "Table", "RecordBatch"):
        names = value.column_names
    else:
        return None
    return None if [*map(str, names)] == [*map(str, range(len(names)))] else names


def named_columns(names: Sequence[Any] | None, classes: Sequence[Any]) -> list[int] | None:
    """The column of each class, if each has one that is named after it, as "cat" or "p_cat" is."""
    if names is None:
        return None
    for columns, wanted in _spellings(names, classes):
        column_of = {text: column for column, text in enumerate(columns)}
        if len(column_of) == len(names) and len(column_of.keys() & wanted) == len(classes):
            return [column_of[text] for text in wanted]
    return None


def check_order(score_name: str, names: Sequence[Any] | None, classes: Sequence[Any]) -> None:
    """Before the columns are taken in the classes' sorted order: no name may contradict it."""
    column_of = {_plain(label): column for column, label in enumerate(classes)}
    for column, name in enumerate(names or ()):
        if column_of.get(_plain(name), column) != column:
            raise ValueError(
                f"Column {column} of {score_name} is named {name!r}, but that class does not sort "
                "there, and the other names are not the classes'. Name every column after its "
                "class, or list the columns' classes in labels=."
            )


def _spellings(
    names: Sequence[Any], classes: Sequence[Any]
) -> Iterator[tuple[Sequence[Any], Sequence[Any]]]:
    """The names and the classes, from the strictest comparison to the loosest."""
    yield names, classes
    texts, wanted = [*map(_plain, names)], [*map(_plain, classes)]
    yield texts, wanted
    if len(classes) == len(names):
        for start in _shared_lengths(texts):
            for end in _shared_lengths([text[::-1] for text in texts]):
                yield [_plain(text[start : len(text) - end]) for text in texts], wanted


def _shared_lengths(texts: list[str]) -> tuple[int, int]:
    """Of the start that all share: to its last separator ("p_" of p_cat and p_cow), and whole."""
    shared = commonprefix(texts)  # noqa: RUF071 - letter by letter is meant
    return len(re.sub(r"[^\W_]+$", "", shared)), len(shared)


def _plain(name: Any) -> str:
    """One spelling for 1, 1.0, "1" and True, and for "Cat" and b"cat"."""
    text = name.decode(errors="replace") if isinstance(name, bytes) else str(name)
    text = re.sub(r"(?<=\d)\.0$", "", text.strip().casefold())
    return _TRUTH.get(text, text)
