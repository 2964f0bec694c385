"""Turn a formula, written once in NumPy's terms, into a C expression.

The formula is called on stand-ins for its arrays, which write down each operation. Whatever C would
compute differently from NumPy raises ``TypeError``.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable
from numbers import Integral
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from gpuauc._backends.types import Height, Neighbours, Standing

_ARITHMETIC: dict[Callable[..., Any], str] = {
    np.add: "({} + {})",
    np.subtract: "({} - {})",
    np.multiply: "({} * {})",
    np.divide: "({} / {})",
    np.negative: "(-{})",
    np.log: "log({})",
    np.minimum: "minimum({}, {})",
    np.maximum: "maximum({}, {})",
}
_CONDITIONS: dict[Callable[..., Any], str] = {
    np.less: "({} < {})",
    np.less_equal: "({} <= {})",
    np.greater: "({} > {})",
    np.greater_equal: "({} >= {})",
    np.equal: "({} == {})",
    np.not_equal: "({} != {})",
}
_LOGIC: dict[Callable[..., Any], str] = {np.bitwise_or: "({} | {})", np.bitwise_and: "({} & {})"}


class _Expression(NDArrayOperatorsMixin):
    def __init__(self, code: str, on_integers: bool, is_bool: bool = False) -> None:
        self.code, self.on_integers, self.is_bool = code, on_integers, is_bool

    def __bool__(self) -> bool:
        raise _refusal("if, and, or, min or max", "Use np.where, &, |, np.minimum or np.maximum.")

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> _Expression:
        if method != "__call__" or options:
            raise _refusal(f"{ufunc.__name__} in place, with options or as a reduction")
        are_bools = all(map(_is_bool, inputs))
        if ufunc is np.divide and self.on_integers:
            raise _refusal("division of counts, which C rounds down", "Multiply the other side.")
        if ufunc is np.log and self.on_integers:
            raise _refusal("the logarithm of a count")
        if ufunc in _ARITHMETIC and are_bools:  # True + True is True in NumPy, and 2 in C
            raise _refusal("arithmetic on conditions alone", "Use np.where, & or |.")
        if ufunc in _ARITHMETIC:
            return self._apply(_ARITHMETIC[ufunc], inputs, is_bool=False)
        if ufunc in _CONDITIONS or (ufunc in _LOGIC and are_bools):
            return self._apply((_CONDITIONS | _LOGIC)[ufunc], inputs, is_bool=True)
        raise _refusal(f"{ufunc.__name__} here")

    def __array_function__(
        self, function: Any, types: Any, inputs: Any, options: Any
    ) -> _Expression:
        if function is not np.where or len(inputs) != 3:
            raise _refusal(f"{function.__name__} here")
        return self._apply("({} ? {} : {})", inputs, is_bool=all(map(_is_bool, inputs[1:])))

    def _apply(self, template: str, inputs: Iterable[Any], is_bool: bool) -> _Expression:
        code = template.format(*(_code(value, self.on_integers) for value in inputs))
        return _Expression(code, self.on_integers, is_bool)


def _is_bool(value: Any) -> bool:
    return isinstance(value, _Expression) and value.is_bool


def _code(value: Any, on_integers: bool) -> str:
    if isinstance(value, _Expression):
        return value.code
    if isinstance(value, Integral) and not isinstance(value, bool) and abs(int(value)) < 2**63:
        return f"Value({int(value)})"
    if isinstance(value, float | np.floating) and math.isfinite(value) and not on_integers:
        return f"Value({float(value)})"
    raise _refusal(f"the constant {value!r} here")


def _refusal(what: str, advice: str = "") -> TypeError:
    return TypeError(f"A formula for a GPU cannot use {what}. {advice}".strip())


def _variables(names: Iterable[str], on_integers: bool = False) -> list[_Expression]:
    return [_Expression(name, on_integers) for name in names]


@functools.cache
def trace(height: Height, n_parameters: int, exact: bool = False) -> str:
    """The height in the names that sums.cu and standings.cu give their variables."""
    parameters = _variables((f"parameters.at[{i}]" for i in range(n_parameters)), exact)
    return _code(height(Standing(*_variables(Standing._fields, exact)), *parameters), exact)


@functools.cache
def trace_columns(columns: Callable[..., Any]) -> list[str]:
    """A curve's columns, in the names of points.cu."""
    variables = _variables(("tp", "fp", "pos_total", "neg_total"))
    return [_code(column, on_integers=False) for column in columns(*variables)]


@functools.cache
def trace_rule(rule: Callable[[Neighbours], Any]) -> str:
    """Which points a curve keeps. points.cu leaves the counts as integers for this."""
    neighbours = Neighbours(*_variables(Neighbours._fields, on_integers=True))
    return _code(rule(neighbours), on_integers=True)
