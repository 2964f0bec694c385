"""Checks on keyword options."""

from __future__ import annotations

import math
import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np


def check_choice(name: str, value: object, allowed: Sequence[object], context: str = "") -> None:
    if not (value is None or isinstance(value, str | bool | np.bool_)) or value not in allowed:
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
    if not isinstance(count, int) or isinstance(value, bool) or not least <= count <= most:
        allowed = f"from {least} to {most:,}" if most < math.inf else f"of at least {least}"
        raise ValueError(f"{name} must be an integer {allowed}, not {value!r}.")
    return count


def read_rng(rng: Any) -> np.random.Generator:
    try:
        return np.random.default_rng(rng)
    except (TypeError, ValueError) as error:
        raise type(error)(
            f"rng must be None, a non-negative integer or a numpy.random.Generator, not {rng!r}."
        ) from None
