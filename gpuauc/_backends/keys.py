"""Score formats and their keys.

A key is an unsigned integer as wide as its score. The highest score has the lowest key, so sorted
keys run in the order of a ROC curve, and equal scores (-0.0 and 0.0 too) have equal keys. With
``zero`` the key of the score 0, a key is ``zero - score`` for an integer and
``zero - sign * magnitude bits`` for a float.
"""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = Any  # NumPy's or CuPy's, whichever the backend holds


class ScoreFormat:
    """How the scores of one dtype are stored and ordered. There is one instance per dtype."""

    def __init__(self, name: str, storage: str, infinity: int | None = None) -> None:
        self.name = name
        self.storage = np.dtype(storage)  # bfloat16 is stored as its bits, 8-bit types as int16
        self.bits = 8 * self.storage.itemsize
        self.key_dtype = np.dtype(f"u{self.storage.itemsize}")
        self.signed_dtype = np.dtype(f"i{self.storage.itemsize}")
        self.infinity = infinity  # the bits of +inf; greater magnitudes are NaN
        self.mantissa_bits = (infinity & -infinity).bit_length() - 1 if infinity else 0
        self.sign_bit = 1 << self.bits - 1
        is_unsigned = infinity is None and self.storage.kind == "u"
        self.zero_key = 2 * self.sign_bit - 1 if is_unsigned else self.sign_bit - 1

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[Any, ...]:
        return score_format, (self.name,)  # unpickles to the one instance

    def decode(self, keys: Array) -> Array:
        """Turn keys back into scores in their storage dtype."""
        bits = self.key_dtype.type(self.zero_key) - keys
        if self.infinity is not None:  # from two's complement to a float's sign and magnitude
            magnitude = abs(bits.view(self.signed_dtype)).view(self.key_dtype)
            bits &= self.key_dtype.type(self.sign_bit)
            bits |= magnitude
        return bits.view(self.storage)

    def presentable(self, scores: Array) -> Array:
        """Stored scores in the user's dtype; bfloat16, which NumPy lacks, as float32."""
        if self is BFLOAT16:
            return (scores.astype(np.uint32) << np.uint32(16)).view(np.float32)
        return scores.astype(self.name, copy=False)

    def score_of(self, key: int) -> float:
        """The exact Python number that one key stands for."""
        score: float = self.presentable(self.decode(np.array([key], self.key_dtype))).item()
        return score


BFLOAT16 = ScoreFormat("bfloat16", "uint16", infinity=0x7F80)
FLOAT16 = ScoreFormat("float16", "float16", infinity=0x7C00)
FLOAT32 = ScoreFormat("float32", "float32", infinity=0xFF << 23)
FLOAT64 = ScoreFormat("float64", "float64", infinity=0x7FF << 52)

_NATIVE = [
    FLOAT16,
    FLOAT32,
    FLOAT64,
    *(ScoreFormat(name, "int16") for name in ("bool", "int8", "uint8")),
    *(ScoreFormat(f"{kind}{n}", f"{kind}{n}") for kind in ("int", "uint") for n in (16, 32, 64)),
]
FORMAT_OF_DTYPE = {np.dtype(format.name): format for format in _NATIVE}


def score_format(name: str) -> ScoreFormat:
    """The format with this dtype name."""
    return BFLOAT16 if name == BFLOAT16.name else FORMAT_OF_DTYPE[np.dtype(name)]
