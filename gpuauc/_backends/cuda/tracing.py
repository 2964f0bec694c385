"""Turn a formula, written once in NumPy's terms, into a C expression."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from gpuauc._backends.types import Height, Neighbours, Standing

_TEMPLATES: dict[Callable[..., Any], str] = {
    np.add: "({} + {})",
    np.subtract: "({} - {})",
    np.multiply: "({} * {})",
    np.divide: "({} / {})",
    np.negative: "(-{})",
    np.less: "({} < {})",
    np.less_equal: "({} <= {})",
    np.greater: "({} > {})",
    np.greater_equal: "({} >= {})",
    np.equal: "({} == {})",
    np.not_equal: "({} != {})",
    np.bitwise_or: "({} | {})",
    np.minimum: "minimum({}, {})",
    np.maximum: "maximum({}, {})",
    np.where: "({} ? {} : {})",
}


class _Expression(NDArrayOperatorsMixin):
    def __init__(self, code: str) -> None:
        self.code = code

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any) -> _Expression:
        return _Expression(_TEMPLATES[ufunc].format(*map(_code, inputs)))

    def __array_function__(
        self, function: Any, types: Any, inputs: Any, options: Any
    ) -> _Expression:
        return self.__array_ufunc__(function, "__call__", *inputs)


def _code(value: Any) -> str:
    return value.code if isinstance(value, _Expression) else f"Value({value})"


@functools.cache
def trace(height: Height, n_parameters: int) -> str:
    """The height in the names that sums.cu and standings.cu give their variables."""
    parameters = (_Expression(f"parameters.at[{i}]") for i in range(n_parameters))
    return _code(height(Standing(*map(_Expression, Standing._fields)), *parameters))


@functools.cache
def trace_columns(columns: Callable[..., Any]) -> list[str]:
    """A curve's columns, in the names of points.cu."""
    return [*map(_code, columns(*map(_Expression, ("tp", "fp", "pos_total", "neg_total"))))]


@functools.cache
def trace_rule(rule: Callable[[Neighbours], Any]) -> str:
    return _code(rule(Neighbours(*map(_Expression, Neighbours._fields))))
