"""What data frames say beyond their values: which row is which, and which column is which class."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from os.path import commonprefix
from typing import Any

from gpuauc._inputs.libraries import belongs_to

_TRUTH = {"false": "0", "true": "1"}
_OF_TWO = dict.fromkeys(("-1", "neg", "negative", "no"), "0") | dict.fromkeys(
    ("pos", "positive", "yes"), "1"
)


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
            f"by index, {name}.reindex({other_name}.index), for which its labels must be unique."
        )


def column_names_of(value: Any) -> list[Any] | None:
    if belongs_to(value, "pandas", "DataFrame") or belongs_to(value, "polars", "DataFrame"):
        return list(value.columns)
    return value.column_names if belongs_to(value, "pyarrow", "Table", "RecordBatch") else None


def match_columns(
    frame_name: str,
    names: Sequence[Any] | None,
    classes: Sequence[Any],
    *,
    is_declared: bool = False,
) -> list[int] | None:
    """Each class's column, if each has one that is named after it, as "cat" or "p_cat" is.

    Otherwise None: the columns go in the order of ``classes``. Unless the user has declared that
    order, no name may contradict it.
    """
    misplaced = None
    for columns, wanted in _spellings(names, classes) if names else ():
        start = _start_of_count(columns)
        if start == 0:  # 0, 1, 2 or column_0, column_1: nobody has named them
            return None
        if len(columns) == 2:
            columns, wanted = ([_OF_TWO.get(x, x) for x in side] for side in (columns, wanted))
        column_of = {text: column for column, text in enumerate(columns)}
        order = [column_of.get(text, -1) for text in wanted]
        if len(column_of) == len(columns) and len({*order} - {-1}) == len(order):
            return order
        if start is not None:  # numbered from 1, say
            return None
        strays = [found for place, found in enumerate(order) if found not in (place, -1)]
        misplaced = strays[0] if strays else misplaced
    if names and misplaced is not None and len(names) == len(classes) and not is_declared:
        raise ValueError(
            f"The column {names[misplaced]!r} of {frame_name} is not where that class belongs in "
            f"{[*classes]!r:.200}, and not all the others are named after a class. Rename the "
            f"columns, or put them in that order and pass {frame_name}.to_numpy()."
        )
    return None


def _spellings(
    names: Sequence[Any], classes: Sequence[Any]
) -> Iterator[tuple[Sequence[Any], Sequence[Any]]]:
    """The names and the classes, from the strictest comparison to the loosest."""
    yield names, classes
    texts, wanted = [*map(_plain, names)], [*map(_plain, classes)]
    yield texts, wanted
    if len(classes) == len(names):
        for stems in _stems(texts):
            yield stems, wanted
        yield next(_stems(texts)), next(_stems(wanted))  # such as p_cat and y_cat


def _stems(texts: list[str]) -> Iterator[list[str]]:
    """The texts without the start and the end that they all share."""
    for start in _shared_lengths(texts):
        for end in _shared_lengths([text[::-1] for text in texts]):
            yield [text[start : len(text) - end] for text in texts]


def _shared_lengths(texts: list[str]) -> tuple[int, int]:
    """Of the start that all share: up to its last space ("p " of p cat and p cow), and whole."""
    shared = commonprefix(texts)  # noqa: RUF071 - letter by letter is meant
    return shared.rfind(" ") + 1, len(shared)


def _start_of_count(names: Sequence[Any]) -> int | None:
    """The first name, if they are numbers that count up from it."""
    if not (first := str(names[0])).isdecimal():
        return None
    counted = range(int(first), int(first) + len(names))
    return int(first) if [*map(str, names)] == [*map(str, counted)] else None


def _plain(name: Any) -> str:
    """One spelling for 1, 1.0, "1" and True, and for "Big cat", "big_cat" and b"big-cat"."""
    text = name.decode(errors="replace") if isinstance(name, bytes) else str(name)
    text = re.sub(r"(?<=\d)\.0$", "", text.strip().casefold())
    text = re.sub(r"(?!-\d)[\W_]", " ", text)  # a minus sign stays
    return _TRUTH.get(text, " ".join(text.split()))
