"""Checks on keyword options."""

from __future__ import annotations

import math
import numbers
from collections.abc import Iterable, Mapping, Sequence, Set
from typing import Any, NamedTuple

import numpy as np


class LabelOptions(NamedTuple):
    """The keywords that say how labels and score columns are to be read."""

    pos_label: Any = None
    ignore_index: Any = None
    softmax: bool | None = None
    class_axis: int | None = None
    labels: tuple[Any, ...] | None = None  # the class of each score column

    @property
    def positive(self) -> Any:
        return 1 if self.pos_label is None else self.pos_label


def read_label_options(
    pos_label: Any = None,
    ignore_index: Any = None,
    softmax: Any = None,
    class_axis: Any = None,
    labels: Any = None,
) -> LabelOptions:
    return LabelOptions(
        None if pos_label is None else _read_label("pos_label", pos_label),
        None if ignore_index is None else _read_label("ignore_index", ignore_index),
        None if softmax is None else read_flag("softmax", softmax),
        None if class_axis is None else read_count("class_axis", class_axis, -64, 63),
        None if labels is None else _read_classes(labels),
    )


def _read_label(name: str, label: Any) -> Any:
    if getattr(label, "ndim", None) == 0:
        label = label.item()
    if not isinstance(label, int | float | str | bytes):
        raise TypeError(f"{name} must be one label, a number or a string, not {label!r}.")
    return label


def _read_classes(given: Any) -> tuple[Any, ...]:
    items = given.to_pylist() if hasattr(given, "to_pylist") else given  # Arrow's are wrapped
    is_ordered = isinstance(items, Iterable) and not isinstance(items, str | bytes | Set | Mapping)
    classes = [_read_label("labels", item) for item in items] if is_ordered else []
    classes = [int(x) if isinstance(x, int | float) and x % 1 == 0 else x for x in classes]
    are_alike = any(all(isinstance(x, kind) for x in classes) for kind in (int, str, bytes))
    if not (are_alike and len({*classes}) == len(classes) >= 2):
        raise ValueError(
            "labels must list the class of each score column, in the columns' order: two or more "
            f"different integers, or strings. It is {given!r:.200}."
        )
    return tuple(classes)


def read_flag(name: str, value: object) -> bool:
    check_choice(name, value, (True, False))
    return bool(value)


def check_choice(name: str, value: object, allowed: Sequence[object], context: str = "") -> None:
    if not (value is None or isinstance(value, (str, bool, np.bool_))) or value not in allowed:
        choices = ", ".join(map(repr, allowed))
        raise ValueError(f"{name} must be one of {choices}{context}, not {value!r}.")


def check_max_fpr(max_fpr: object) -> None:
    if max_fpr is not None and not (isinstance(max_fpr, numbers.Real) and 0 < float(max_fpr) <= 1):
        raise ValueError(f"max_fpr must be None or a rate in (0, 1], not {max_fpr!r}.")


def read_number(name: str, value: Any) -> float:
    """A Python int or float, from one of those or from any library's scalar."""
    number = value.item() if getattr(value, "ndim", None) == 0 else value
    if not isinstance(number, numbers.Real):
        raise TypeError(f"{name} must be a number, not {value!r}.")
    return int(number) if isinstance(number, numbers.Integral) else float(number)


def read_rate(name: str, value: object, *, open_ends: bool = False) -> float:
    rate = read_number(name, value)
    if not (0 < rate < 1 if open_ends else 0 <= rate <= 1):
        allowed = "(0, 1)" if open_ends else "[0, 1]"
        hint = f" For {rate:g}%, pass {rate / 100:g}." if 1 < rate < 100 else ""
        raise ValueError(f"{name} must be in {allowed}, not {value!r}.{hint}")
    return float(rate)


def read_range(name: str, value: Any) -> tuple[float, float]:
    wanted = f"{name} must be a pair (low, high) with 0 <= low < high <= 1, not {value!r}."
    try:
        low, high = (read_number(name, bound) for bound in value)
    except (TypeError, ValueError):
        raise ValueError(wanted) from None
    if not 0 <= low < high <= 1:
        raise ValueError(wanted)
    return float(low), float(high)


def read_count(name: str, value: object, least: int, most: float = math.inf) -> int:
    count = read_number(name, value)
    if count % 1 != 0 or isinstance(value, bool) or not least <= count <= most:
        allowed = f"from {least} to {most:,}" if most < math.inf else f"of at least {least}"
        raise ValueError(f"{name} must be an integer {allowed}, not {value!r}.")
    return int(count)


def read_rng(rng: Any) -> np.random.Generator:
    try:
        return np.random.default_rng(rng)
    except (TypeError, ValueError) as error:
        raise type(error)(
            f"rng must be None, a non-negative integer or a numpy.random.Generator, not {rng!r}."
        ) from None
