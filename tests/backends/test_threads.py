"""The CPU backend's thread pool, with a failure placed in the caller or in a helper."""

import gc
import os
import queue
import threading
import time
import weakref

import numpy as np
import pytest

from gpuauc._backends.cpu.threads import map_blocks, receive, thread_count, thread_map


@pytest.fixture(autouse=True)
def four_cores(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(4), raising=False)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)


def test_every_thread_works_and_nested_maps_use_one():
    everyone = threading.Barrier(4, timeout=60)

    def meet(item):
        everyone.wait()
        return item, thread_count()

    assert thread_map(meet, "abcd") == [("a", 1), ("b", 1), ("c", 1), ("d", 1)]
    assert thread_count() == 4


@pytest.mark.parametrize(("n_blocks", "expected"), [(3, 2), (30, 3), (99, 4)])
def test_short_calls_get_fewer_threads(monkeypatch, n_blocks, expected):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(16))
    everyone = threading.Barrier(expected, timeout=60)

    def meet(index):
        if index < expected:
            everyone.wait()
        time.sleep(0.001)  # so that any further thread would get a block
        return threading.get_ident()

    assert len(set(map_blocks(meet, range(n_blocks)))) == expected


def test_an_item_receives_from_the_one_before_however_slow():
    inboxes = [queue.SimpleQueue() for _ in range(21)]
    inboxes[0].put(0)

    def add(index):
        time.sleep(0.1 if index == 0 else 0)
        inboxes[index + 1].put(total := receive(inboxes[index]) + index)
        return total

    assert thread_map(add, range(20)) == np.arange(20).cumsum().tolist()


@pytest.mark.parametrize(
    ("error", "in_caller"), [(MemoryError, True), (MemoryError, False), (KeyboardInterrupt, True)]
)
def test_a_failure_releases_those_waiting_and_ends_the_map(error, in_caller):
    caller, everyone, late = threading.get_ident(), threading.Barrier(4), queue.SimpleQueue()
    started, ended, first = [], [], threading.Lock()

    def fail_or_wait(index):
        started.append(index)
        try:
            everyone.wait(60)
            if (threading.get_ident() == caller) == in_caller and first.acquire(blocking=False):
                raise error
            receive(late)
        finally:
            ended.append(index)

    rescue = threading.Timer(60, lambda: [late.put(None) for _ in range(100)])  # never hang
    rescue.daemon = True
    rescue.start()
    with pytest.raises(error):
        thread_map(fail_or_wait, range(100))
    rescue.cancel()
    assert late.empty()
    assert sorted(started) == sorted(ended) == [0, 1, 2, 3]


def test_the_caller_does_the_work_when_no_thread_can_start(monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(7))  # a pool with no threads yet
    monkeypatch.setattr(threading.Thread, "start", refuse)
    assert thread_map(str, range(3)) == ["0", "1", "2"]


@pytest.mark.parametrize("function", [len, float], ids=["returns", "raises"])
def test_no_array_outlives_the_map(function):
    gc.disable()
    try:
        for _ in range(200):
            items = [np.zeros(2)] * 8
            array = weakref.ref(items[0])
            try:
                thread_map(function, items)
            except TypeError:
                assert function is float
            del items
            assert array() is None
    finally:
        gc.enable()
