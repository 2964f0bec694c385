"""Checks on keyword options."""

from __future__ import annotations

import numbers
from collections.abc import Sequence

import numpy as np


def check_choice(name: str, value: object, allowed: Sequence[object], context: str = "") -> None:
    if not (value is None or isinstance(value, str | bool | np.bool_)) or value not in allowed:
        choices = ", ".join(map(repr, allowed))
        raise ValueError(f"{name} must be one of {choices}{context}, not {value!r}.")


def check_max_fpr(max_fpr: object) -> None:
    if max_fpr is not None and not (isinstance(max_fpr, numbers.Real) and 0 < float(max_fpr) <= 1):
        raise ValueError(f"max_fpr must be None or a rate in (0, 1], not {max_fpr!r}.")
