"""One thread pool. NumPy's sorts and ufuncs release the GIL, so threads scale."""

from __future__ import annotations

import contextlib
import functools
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from gpuauc._backends import tuning

Item = TypeVar("Item")
Result = TypeVar("Result")

_this_thread = threading.local()


def thread_count() -> int:
    """The threads that this call may use: one inside another map."""
    if hasattr(_this_thread, "is_worker"):
        return 1
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    requested = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    limit = int(requested) if requested.isdecimal() else 0
    return min(cores or 1, limit or tuning.CPU_MAX_THREADS, tuning.CPU_MAX_THREADS)


@functools.cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(tuning.CPU_MAX_THREADS, "gpuauc")


if hasattr(os, "register_at_fork"):  # a child has the pool but not its threads
    os.register_at_fork(after_in_child=_pool.cache_clear)


def thread_map(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Apply ``function`` to each item. Items start in order, so one may wait for an earlier one."""
    threads = min(thread_count(), len(items)) if len(items) > 1 else 1
    if threads == 1:
        return [function(item) for item in items]

    results: list[Any] = [None] * len(items)
    errors: list[Exception] = []
    unclaimed, progress = iter(range(len(items))), threading.Condition()
    running, is_cancelled = 0, False

    def work() -> None:
        nonlocal running
        with progress:
            running += 1
        try:
            while not (errors or is_cancelled) and (index := claim()) is not None:
                results[index] = function(items[index])
        except Exception as error:
            errors.append(error)
        finally:
            with progress:
                running -= 1
                progress.notify()

    def claim() -> int | None:
        with progress:
            return next(unclaimed, None)

    # The caller works too, so the call ends even if the pool is busy or has no threads to give.
    try:
        with contextlib.suppress(RuntimeError):
            for _ in range(threads - 1):
                _pool().submit(_as_worker, work)
        _as_worker(work)
        with progress:
            progress.wait_for(lambda: not running)
    finally:
        is_cancelled = True  # Ctrl-C
    if errors:
        raise errors.pop(0)
    return results


def _as_worker(work: Callable[[], None]) -> None:
    _this_thread.is_worker = True
    try:
        work()
    finally:
        del _this_thread.is_worker
