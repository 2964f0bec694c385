"""Warnings that point at the user's own line."""

from __future__ import annotations

import inspect
import warnings

_INNER_MODULES = ("gpuauc.", "torch._dynamo.")  # ``untraced`` calls through the second


class UndefinedMetricWarning(UserWarning):
    """A metric has no value for this input, such as ROC AUC with one class."""


def warn(message: str, category: type[Warning] = UndefinedMetricWarning) -> None:
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith(_INNER_MODULES):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
