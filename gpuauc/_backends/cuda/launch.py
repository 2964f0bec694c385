"""Compile the kernels in ``kernels/`` on first use, and launch them."""

from __future__ import annotations

import functools
from importlib import resources
from typing import Any

import cupy
import numpy as np

from gpuauc._backends.keys import Array, ScoreFormat

THREADS = 256  # as in common.cuh
WARPS = THREADS // 32

# What a file needs before it, beside common.cuh.
_INCLUDES = {"points": ["scores.cu", "traced.cuh"], "standings": ["traced.cuh"]}


class Kernel:
    """Call it with a number of blocks and its arguments. A Python int goes as an ``i64``."""

    def __init__(self, function: Any) -> None:
        self.function = function
        self._cards_asked: set[Card] = set()

    def __call__(
        self, blocks: int, *arguments: Any, threads: int = THREADS, shared: int = 0
    ) -> None:
        # A kernel gets over 48 kB of shared memory only if it asks, once on each card.
        if shared and card() not in self._cards_asked:
            self.function.max_dynamic_shared_size_bytes = card().shared_bytes
            self._cards_asked.add(card())
        if blocks:
            self.function((blocks,), (threads,), arguments, shared_mem=shared)


@functools.cache
def kernel(file: str, name: str, format: ScoreFormat | None = None, **defines: object) -> Kernel:
    """A kernel from ``kernels/<file>.cu``, specialised by a score format and ``#define``s."""
    if format is not None:
        defines |= {
            "KEY": c_type(format.key_dtype),
            "ZERO_KEY": f"Key({format.zero_key}ull)",
            "INFINITY_BITS": f"Key({format.infinity or 0}ull)",
        }
        if format.infinity is None:
            defines["NUMBER"] = c_type(format.storage)
        else:
            defines["MANTISSA_BITS"] = format.mantissa_bits
    folder = resources.files(__package__) / "kernels"
    lines = [
        f"#define {key} {+value if isinstance(value, bool) else value}"
        for key, value in defines.items()
    ]
    sources = "common.cuh", *_INCLUDES.get(file, ()), f"{file}.cu"
    lines += [(folder / source).read_text("utf-8") for source in sources]
    module = cupy.RawModule(code="\n".join(lines), options=("--std=c++17",))
    return Kernel(module.get_function(name))


class Card:
    def __init__(self, number: int) -> None:
        attributes = cupy.cuda.Device(number).attributes
        self.multiprocessors: int = attributes["MultiProcessorCount"]
        self.shared_bytes: int = attributes["MaxSharedMemoryPerBlockOptin"]


_card = functools.cache(Card)


def card() -> Card:
    """The limits of the current device."""
    return _card(cupy.cuda.runtime.getDevice())


def blocks_for(items: int, per_block: int = THREADS) -> int:
    return -(-items // per_block)


def c_type(dtype: np.dtype[Any]) -> str:
    return "double" if dtype == np.float64 else f"{dtype.kind}{8 * dtype.itemsize}"


def strides(array: Array) -> list[int]:
    """In elements."""
    return [stride // array.itemsize for stride in array.strides]


def contiguous(array: Array) -> Array:
    """None, for an optional argument, passes through."""
    return array if array is None or array.flags.c_contiguous else cupy.ascontiguousarray(array)


def struct(*fields: Array | int | None, dtype: Any = np.int64) -> Array:
    """A C struct of 64-bit fields, to pass by value. The caller keeps its arrays alive."""
    values = [field.data.ptr if isinstance(field, cupy.ndarray) else field or 0 for field in fields]
    return np.array(values, dtype).view(f"V{8 * len(fields)}")
