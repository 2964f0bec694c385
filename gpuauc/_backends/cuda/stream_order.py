"""Keep the calls on one accumulator in order, even if each comes in another CUDA stream."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

import cupy


class StreamOrder:
    """A context around each call. It queues streams behind each other; the host does not wait."""

    def __init__(self) -> None:
        self._last: Any = None
        self._earlier: dict[int, Any] = {}

    def __enter__(self) -> None:
        last, current = self._last, cupy.cuda.get_current_stream()
        if last is not None and last.ptr != current.ptr:
            current.wait_event(last.record())
            self._earlier[last.ptr] = last
            self._earlier.pop(current.ptr, None)
        self._last = current

    def __exit__(self, *exception: object) -> None:
        # A pool hands a freed block straight back to the stream that allocated it. That stream
        # must not overwrite the block while this call's kernels may still be reading it.
        for stream in self._earlier.values():
            stream.wait_event(self._last.record())

    def __del__(self, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        if self._earlier and not is_finalizing():  # the accumulator's memory is about to be freed
            self._last.synchronize()
