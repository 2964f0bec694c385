"""One thread pool. NumPy's sorts and ufuncs release the GIL, so threads scale."""

from __future__ import annotations

import contextlib
import functools
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from gpuauc._backends import tuning

Item = TypeVar("Item")
Result = TypeVar("Result")

_this_thread = threading.local()


def thread_count() -> int:
    """The threads that this call may use: one inside the pool, which must not wait on itself."""
    if hasattr(_this_thread, "is_worker"):
        return 1
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    requested = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    limit = int(requested) if requested.isdecimal() else 0
    return min(cores or 1, limit or tuning.CPU_MAX_THREADS, tuning.CPU_MAX_THREADS)


@functools.cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(
        tuning.CPU_MAX_THREADS, "gpuauc", lambda: setattr(_this_thread, "is_worker", True)
    )


if hasattr(os, "register_at_fork"):  # a child has the pool but not its threads
    os.register_at_fork(after_in_child=_pool.cache_clear)


def thread_map(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Apply ``function`` to each item. Items start in order, so one may wait for an earlier one."""
    threads = min(thread_count(), len(items)) if len(items) > 1 else 1
    if threads == 1:
        return [function(item) for item in items]

    results: list[Any] = [None] * len(items)
    unclaimed, lock = iter(range(len(items))), threading.Lock()

    def claim() -> int | None:
        with lock:
            return next(unclaimed, None)

    def work() -> None:
        for index in iter(claim, None):
            results[index] = function(items[index])

    try:
        workers: list[Future[None]] = []
        with contextlib.suppress(RuntimeError):  # no threads to be had, as at interpreter exit
            workers.extend(_pool().submit(work) for _ in range(threads))
        for worker in workers:
            worker.result()
        work()
    finally:  # after an error or Ctrl-C, leave the workers nothing to start
        for _ in iter(claim, None):
            pass
    return results
