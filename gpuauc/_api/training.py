"""What a PyTorch program around the call changes. PyTorch counts only if it is already imported."""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


def is_one_of_many_ranks() -> bool:
    dist = sys.modules.get("torch.distributed")
    return bool(
        dist and dist.is_available() and dist.is_initialized() and dist.get_world_size() > 1
    )


def untraced(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Make a public function run as written inside ``torch.compile``.

    It would rewrite our NumPy calls as PyTorch's, which has no arithmetic on unsigned keys. Asking
    ``is_dynamo_compiling`` is not enough: a call with no tensor is skipped, but not its callees.
    """
    disabled: Callable[Parameters, Result] | None = None

    @functools.wraps(function)
    def call(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        nonlocal disabled
        if disabled is None:
            disabled = _hidden_from_compiler(function)
        return (disabled or function)(*args, **kwargs)

    return call


def untraced_methods(cls: type[Result]) -> type[Result]:
    """The same for every public method of a class, and its ``repr``."""
    for name, member in list(vars(cls).items()):
        if inspect.isfunction(member) and (name == "__repr__" or not name.startswith("_")):
            setattr(cls, name, untraced(member))
    return cls


def _hidden_from_compiler(function: Any) -> Any:
    """None until the compiler is loaded, which takes seconds."""
    is_loaded = "torch._dynamo" in sys.modules
    return sys.modules["torch"].compiler.disable(function) if is_loaded else None


# The mark that ``disable`` leaves. Tracing ``sys.modules`` fails where it holds a lazy module.
vars(_hidden_from_compiler)["_torchdynamo_disable"] = True
