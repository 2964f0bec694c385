"""What every public function of labels and scores is wrapped in."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import Any, ParamSpec, TypeVar

from gpuauc._backends.types import GpuMemoryError
from gpuauc._inputs.libraries import origin_of
from gpuauc._torch import untraced

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


def entry_point(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Hide it from ``torch.compile``, and use the CPU if the GPU that "auto" chose fills up."""

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Result:
        try:
            return function(*args, **kwargs)
        except GpuMemoryError:
            if kwargs.get("device", "auto") != "auto" or _any_on_gpu(*args, *kwargs.values()):
                raise
        kwargs["device"] = "cpu"
        return function(*args, **kwargs)

    return untraced(call)


def without_moving(device: object, *arrays: Any) -> object:
    """``device`` for a result that must not depend on whether "auto" finds a GPU free."""
    return "cpu" if device == "auto" and not _any_on_gpu(*arrays) else device


def _any_on_gpu(*values: Any) -> bool:
    return any(
        _any_on_gpu(*value.values())
        if isinstance(value, Mapping)
        else origin_of(value).gpu is not None
        for value in values
    )
