"""The primitive behind a stream's update: copy unweighted binary rows into a compact store."""

from __future__ import annotations

import enum
import sys
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from gpuauc._backends.keys import Array


class Finding(enum.IntEnum):
    """The places in a ledger: an int64 array where a GPU notes what the host checks later."""

    LOWEST_NEGATIVE = 0  # among the labels that are kept and not positive
    HIGHEST_NEGATIVE = 1
    STRAY_LABELS = 2
    NAN_SCORES = 3
    BAD_WEIGHTS_OR_MASK = 4  # collect.cu knows the places up to here
    ROWS_WITHOUT_SOFTMAX = 5
    ROWS_NOT_SUMMING_TO_ONE = 6


class LabelCodes(NamedTuple):
    """What numeric labels mean. A CPU needs ``negative``; a GPU reports it in ``ledger``."""

    positive: int
    negative: int | None
    ignored: int | None
    ledger: Array | None


class Collector(Protocol):
    """Keeps each class's scores, or counts them in a histogram. Only ``sides`` waits for a GPU."""

    rows: int  # given so far, dropped ones included

    @property
    def nbytes(self) -> int:
        """Of the scores kept, and of the room reserved for more."""

    def add(self, scores: Array, roles: Array) -> None:
        """Collect checked 1-D rows."""

    def take(
        self, labels: Array, scores: Array, codes: LabelCodes, keep: Array | None = None
    ) -> bool:
        """Check and collect arrays of one shape in one pass, or do nothing and return False.

        It declines a label dtype that it has no method for and rows past its limit. A CPU also
        declines bad values, and ``keep``, a mask as ``assign_roles`` takes it.
        """

    def sides(self) -> tuple[list[Array], list[Array]]:
        """The negatives' and the positives' scores, in pieces and in no particular order."""


class Handover:
    """Orders the work on a store that outlives a call, since the next may be in another stream.

    Use it as ``with handover.to(xp):``. The host does not wait.
    """

    def __init__(self) -> None:
        self._last: Any = None
        self._earlier: dict[int, Any] = {}

    def to(self, xp: Any) -> Handover:
        """Queue the current CUDA stream behind the one of the last call."""
        if xp is not np:
            last, current = self._last, xp.cuda.get_current_stream()
            if last is not None and last.ptr != current.ptr:
                current.wait_event(last.record())
                self._earlier[last.ptr] = last
                self._earlier.pop(current.ptr, None)
            self._last = current
        return self

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        # A freed block goes straight back to the stream that allocated it, to be overwritten.
        for stream in self._earlier.values():
            stream.wait_event(self._last.record())

    def __del__(self, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        if self._earlier and not is_finalizing():  # the same for the whole store
            self._last.synchronize()
