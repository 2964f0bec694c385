"""What a PyTorch program around the call changes. PyTorch counts only if it is already imported."""

from __future__ import annotations

import sys
from typing import Any


def is_one_of_many_ranks() -> bool:
    dist = sys.modules.get("torch.distributed")
    return bool(
        dist and dist.is_available() and dist.is_initialized() and dist.get_world_size() > 1
    )


def tracing_compiler() -> Any:
    """``torch.compiler`` while it traces the caller, which must then ``disable`` it.

    It would rewrite our NumPy calls as PyTorch's, which has no arithmetic on unsigned keys.
    """
    torch = sys.modules.get("torch")
    return torch.compiler if torch and torch.compiler.is_dynamo_compiling() else None
