"""Every call that relies on PyTorch's internals. PyTorch counts only if it is already imported."""

from __future__ import annotations

import functools
import inspect
import operator
import sys
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


def raw_stream_getter() -> Callable[[int], int]:
    """A function from a GPU's number to the handle of PyTorch's current stream on it.

    Triton calls the same one: ``torch.cuda.current_stream`` takes ten times as long.
    """
    getter: Callable[[int], int] = sys.modules["torch"]._C._cuda_getCurrentRawStream
    return getter


def untraced(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Make a public function run as written inside ``torch.compile``.

    It would rewrite our NumPy calls as PyTorch's, which has no arithmetic on unsigned keys. Asking
    ``is_dynamo_compiling`` is not enough: a call with no tensor is skipped, but not its callees.
    """

    # The compiler traces this much, and its guards miss a change of state, so keep none here.
    @functools.wraps(function)
    def call(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        result: Result = _caller()(function, *args, **kwargs)
        return result

    # It caches by code object, and complains once eight functions have shared one.
    call.__code__ = call.__code__.replace()  # type: ignore[attr-defined]
    return call


def untraced_methods(cls: type[Result]) -> type[Result]:
    """The same for every public method of a class, and its ``repr``."""
    for name, member in list(vars(cls).items()):
        if inspect.isfunction(member) and (name == "__repr__" or not name.startswith("_")):
            setattr(cls, name, untraced(member))
    return cls


def _caller() -> Any:
    """Loading the compiler takes seconds, so that is left to the program."""
    return _hidden_caller() if "torch._dynamo" in sys.modules else operator.call


@functools.cache
def _hidden_caller() -> Any:
    return sys.modules["torch"].compiler.disable(operator.call)


# The mark that ``disable`` leaves. Tracing ``sys.modules`` fails where it holds a lazy module.
vars(_caller)["_torchdynamo_disable"] = True
