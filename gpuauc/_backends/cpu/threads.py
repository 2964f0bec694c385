"""One thread pool. NumPy's sorts and ufuncs release the GIL, so threads scale.

When memory runs out, any Python call can fail, so no wait here depends on one succeeding in another
thread. That rules out ``ThreadPoolExecutor``: ``Thread.start`` waits forever for a thread that got
a stack and nothing more (CPython gh-140746).
"""

from __future__ import annotations

import _thread
import collections
import contextlib
import functools
import os
import queue
import threading
import weakref
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from gpuauc._backends import tuning

Item = TypeVar("Item")
Result = TypeVar("Result")

_SECONDS_TO_NOTICE_FAILURE = 0.02


def thread_count() -> int:
    """The threads that this call may use: one inside another map."""
    if _this_thread.map is not None:
        return 1
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    requested = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    limit = int(requested) if requested.isdecimal() else 0
    return min(cores or 1, limit or tuning.CPU_MAX_THREADS, tuning.CPU_MAX_THREADS)


def thread_map(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Apply ``function`` to items, started in order: one may ``receive`` from an earlier one."""
    threads = min(thread_count(), len(items)) if len(items) > 1 else 1
    if threads == 1:
        return [function(item) for item in items]
    return _Map(function, items, threads).run()


def receive(inbox: queue.SimpleQueue[Result]) -> Result:
    """Wait for what an earlier item of this map sends, for as long as it can still come."""
    while _this_thread.map is None or not _this_thread.map.has_failed:
        with contextlib.suppress(queue.Empty):
            return inbox.get(timeout=_SECONDS_TO_NOTICE_FAILURE)
    raise RuntimeError("another item failed")  # the map raises that item's error instead


class _Map:
    """The caller works too, so the map ends even if the pool is busy or has no threads to give."""

    def __init__(self, function: Callable[[Any], Any], items: Sequence[Any], threads: int) -> None:
        self.has_failed = False
        self._error: Exception | None = None
        self._function, self._items = function, items
        self._results: list[Any] = [None] * len(items)
        self._unclaimed = collections.deque([*range(len(items)), *[None] * threads])
        self._tickets = [threading.Lock() for _ in range(threads - 1)]

    def run(self) -> list[Any]:
        try:
            _pool().invite(self, self._tickets)
            self.work()
        except BaseException:  # such as Ctrl-C
            self.has_failed = True
            raise
        finally:
            for ticket in self._tickets:
                ticket.acquire()  # waits for the helper that holds it, or shuts a late one out
        if self._error is not None:
            try:
                raise self._error
            finally:
                self._error = None  # its traceback leads back here, and would keep the arrays
        return self._results

    def work(self) -> None:
        try:
            _this_thread.map = self
            while not self.has_failed and (index := self._unclaimed.popleft()) is not None:
                self._results[index] = self._function(self._items[index])
        except Exception as error:
            if not self.has_failed:
                self._error, self.has_failed = error, True
        finally:
            _this_thread.map = None


class _ThisThread(threading.local):
    map: _Map | None = None


_this_thread = _ThisThread()


class _Pool:
    def __init__(self) -> None:
        # A thread holds its seat while it lives, so a free seat means one to start.
        self._seats = [threading.Lock() for _ in range(tuning.CPU_MAX_THREADS)]
        self._invitations: queue.SimpleQueue[tuple[weakref.ref[_Map], threading.Lock]]
        self._invitations = queue.SimpleQueue()

    def invite(self, map: _Map, tickets: list[threading.Lock]) -> None:
        with contextlib.suppress(RuntimeError):  # no room for a thread, or Python is exiting
            for seat, ticket in zip(self._seats, tickets, strict=False):
                if not seat.locked():
                    _thread.start_new_thread(self._serve, (seat,))
                self._invitations.put((weakref.ref(map), ticket))  # a late one keeps no arrays

    def _serve(self, seat: threading.Lock) -> None:
        if seat.acquire(blocking=False):
            try:
                while True:
                    self._help(*self._invitations.get())
            finally:
                seat.release()

    @staticmethod
    def _help(reference: weakref.ref[_Map], ticket: threading.Lock) -> None:
        if ticket.acquire(blocking=False):
            try:
                if map := reference():
                    map.work()
            finally:
                map = None  # so that the caller frees the arrays, before its call returns
                ticket.release()


_pool = functools.cache(_Pool)

if hasattr(os, "register_at_fork"):  # a child has the pool but not its threads
    os.register_at_fork(after_in_child=_pool.cache_clear)
