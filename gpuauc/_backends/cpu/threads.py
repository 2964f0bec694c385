"""Run a function over items in threads. NumPy releases the GIL inside its sorts and ufuncs.

A thread must take the GIL back after every NumPy call, and waiting for it can cost 50 µs. So work
that goes through here should consist of few, long calls.
"""

from __future__ import annotations

import concurrent.futures
import contextlib
import functools
import os
import queue
import threading
import types
import weakref
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from gpuauc._backends import tuning
from gpuauc._backends.cpu.scratch import reusing_scratch

Item = TypeVar("Item")
Result = TypeVar("Result")

_SECONDS_TO_NOTICE_FAILURE = 0.02


def thread_count() -> int:
    """How many threads a map may use here. A map inside another map gets one."""
    if _this_thread.map is not None:
        return 1
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    requested = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    limit = int(requested) if requested.isdecimal() else 0
    return min(cores or 1, limit or tuning.CPU_MAX_THREADS, tuning.CPU_MAX_THREADS)


def thread_map(
    function: Callable[[Item], Result], items: Sequence[Item], most_threads: int | None = None
) -> list[Result]:
    """Apply ``function`` to each item. Items start in order, so one may wait for an earlier one."""
    most_threads = min(most_threads or tuning.CPU_MAP_THREADS, len(items))
    n_threads = min(thread_count(), most_threads) if most_threads > 1 else 1
    if n_threads == 1:
        return reusing_scratch(_in_turn, function, items)
    return _Map(function, items, n_threads).run()


def map_blocks(function: Callable[[Item], Result], blocks: Sequence[Item]) -> list[Result]:
    """``thread_map`` for a pass over rows, where each thread must be worth its scratch."""
    affordable = max(2, len(blocks) // tuning.CPU_THREAD_BLOCKS)
    return thread_map(function, blocks, min(affordable, tuning.CPU_MAP_THREADS))


def _in_turn(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    return [function(item) for item in items]


def receive(inbox: queue.SimpleQueue[Result]) -> Result:
    """Wait for a value from an earlier item of this map. Give up if any item fails."""
    while _this_thread.map is None or not _this_thread.map.has_failed:
        with contextlib.suppress(queue.Empty):
            return inbox.get(timeout=_SECONDS_TO_NOTICE_FAILURE)
    raise RuntimeError("another item failed")  # the map raises that item's error, not this one


class _Map:
    """The caller and some of the pool's threads take items from one queue.

    ``Executor.map`` would wake the caller once per item, and fail when the pool has no thread to
    give. Here the caller then does all the work.
    """

    def __init__(self, function: Callable[..., Any], items: Sequence[Any], n_threads: int) -> None:
        self.has_failed = False
        self._errors: list[Exception] = []
        self._function, self._items = function, items
        self._results: list[Any] = [None] * len(items)
        self._queue = deque([*range(len(items)), *[None] * n_threads])  # None stops a thread
        # A helper holds its lock while it works. Futures would not do: ``submit`` can queue a task
        # and then raise, which leaves a helper that nobody waits for.
        self._locks = [threading.Lock() for _ in range(n_threads - 1)]

    def run(self) -> list[Any]:
        try:
            with contextlib.suppress(RuntimeError):  # no room for a thread, or Python is exiting
                pool = _pool(thread_count() - 1)
                for lock in self._locks:  # a weak reference, so that a queued task keeps no arrays
                    pool.submit(_help, weakref.ref(self), lock)
            reusing_scratch(self.work)
        except BaseException:  # such as Ctrl-C
            self.has_failed = True
            raise
        finally:
            for lock in self._locks:
                lock.acquire()  # waits for a helper that is working, and shuts out a late one
        if self._errors:
            raise self._errors.pop()  # keeping it would make a reference cycle through the arrays
        return self._results

    def work(self) -> None:
        try:
            _this_thread.map = self
            while not self.has_failed and (index := self._queue.popleft()) is not None:
                self._results[index] = self._function(self._items[index])
        except Exception as error:
            if not self.has_failed:
                self._errors, self.has_failed = [error], True
        finally:
            _this_thread.map = None


def _help(reference: Callable[[], Any], lock: threading.Lock) -> None:
    if lock.acquire(blocking=False):
        try:
            reusing_scratch(reference().work)  # alive, as its caller waits for the lock
        finally:
            lock.release()


class _ThisThread(threading.local):
    map: _Map | None = None


_this_thread = _ThisThread()


@functools.lru_cache(maxsize=1)
def _pool(n_threads: int) -> Any:
    pool: Any = concurrent.futures.ThreadPoolExecutor(n_threads, "gpuauc")
    # Ctrl-C in ``submit`` can leave this semaphore locked, which hangs every later call. It only
    # counts idle threads, to avoid starting one more, so the pool can do without it.
    pool._idle_semaphore = types.SimpleNamespace(acquire=lambda **_: False, release=lambda: None)
    return pool


if hasattr(os, "register_at_fork"):  # a forked child inherits the pool but not its threads
    os.register_at_fork(after_in_child=_pool.cache_clear)
