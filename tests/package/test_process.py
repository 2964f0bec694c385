"""Threads, forks, interrupts and exhausted memory."""

import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import gpuauc
from tests.arrays import CHECKOUT

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs fork, signals and /proc")

PRELUDE = """
import os, signal, sys
import numpy as np
import gpuauc

rng = np.random.default_rng(0)
labels, scores = rng.random(2_000_000) < 0.3, rng.standard_normal(2_000_000, np.float32)

def compute():
    return (
        gpuauc.roc_auc_score(labels, scores, device="cpu"),
        gpuauc.average_precision_score(labels, scores, device="cpu"),
    )

expected = compute()
"""

MEMORY_CAP = """
import resource

def outcome_with_room(kilobytes, is_right):
    unlimited = resource.getrlimit(resource.RLIMIT_DATA)
    with open("/proc/self/status") as status:
        used = next(int(line.split()[1]) for line in status if line.startswith("VmData"))
    resource.setrlimit(resource.RLIMIT_DATA, ((used + kilobytes) << 10, unlimited[1]))
    try:
        return "right" if is_right() else "wrong"
    except MemoryError:
        return "MemoryError"
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, unlimited)
"""


def run_in_a_new_process(script, prelude=PRELUDE, **environment):
    """The script's output. A deadlock ends in a timeout."""
    result = subprocess.run(
        [sys.executable, "-c", prelude + script],
        cwd=CHECKOUT,
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()


@pytest.mark.usefixtures("any_block_size")
def test_eight_threads_at_once(device):
    def compute(seed):
        rng = np.random.default_rng(seed)
        labels, scores = rng.integers(0, 4, 1000), rng.random((1000, 4), np.float32)
        rows = labels > 1, scores[:, 0]
        return [
            gpuauc.roc_auc_score(*rows, device=device),
            gpuauc.roc_auc_score(rows[0], rows[1].astype(np.float16), device=device),
            gpuauc.average_precision_score(*rows, sample_weight=scores[:, 1], device=device),
            gpuauc.roc_auc_score(labels, scores, multi_class="ovr", softmax=True, device=device),
            gpuauc.grouped_roc_auc(*rows, np.arange(1000) % 9, device=device).mean(),
        ]

    def compute_together(seed):
        start.wait()
        return compute(seed)

    start = threading.Barrier(8)
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(compute_together, range(8))) == [compute(seed) for seed in range(8)]


@on_linux
def test_after_fork():
    script = """
if os.fork() == 0:
    signal.alarm(60)
    os._exit(compute() != expected)
print(os.wait()[1], compute() == expected)
"""
    assert run_in_a_new_process(script) == "0 True"


@on_linux
def test_ctrl_c_leaves_the_next_call_right():
    script = """
signal.signal(signal.SIGALRM, signal.default_int_handler)
for delay in (0.001, 0.003, 0.007, 0.015, 0.03):
    try:
        signal.setitimer(signal.ITIMER_REAL, delay)
        while True:
            assert compute() == expected
    except KeyboardInterrupt:
        print(compute() == expected)
"""
    assert run_in_a_new_process(script).split() == ["True"] * 5


def test_ctrl_c_at_any_call_in_a_map_leaves_the_threads_working():
    script = """
import itertools, os, sys, threading
from gpuauc._backends.cpu.threads import thread_map

os.sched_getaffinity = lambda _: range(2)
both = threading.Barrier(2, timeout=30)

def interrupt(frame, event, argument):
    if next(calls) == chosen:
        raise KeyboardInterrupt

for chosen in range(100):
    assert sorted(thread_map(lambda _: both.wait(), "ab")) == [0, 1]
    calls = itertools.count()
    try:
        sys.settrace(interrupt)
        thread_map(str, "ab")
        sys.settrace(None)
    except KeyboardInterrupt:
        continue
    print("finished", chosen > 5)
    break
"""
    assert run_in_a_new_process(script, prelude="", OMP_NUM_THREADS="2") == "finished True"


@on_linux
def test_importing_leaves_the_allocator_as_it_was():
    """Once glibc has freed one large array, it keeps all later ones of that size or less."""
    script = """
import numpy as np
{}

def resident_megabytes():
    with open("/proc/self/statm") as statm:
        return int(statm.read().split()[1]) * os.sysconf("SC_PAGESIZE") >> 20

before = resident_megabytes()
arrays = [np.ones(1 << 20, np.uint8) for _ in range(100)]
del arrays[:-1]
print(resident_megabytes() - before)
"""
    kept = int(run_in_a_new_process(script.format("import gpuauc"), prelude="import os"))
    assert kept <= int(run_in_a_new_process(script.format(""), prelude="import os")) + 2


def test_a_call_while_the_interpreter_exits():
    script = "import atexit; atexit.register(lambda: print(compute() == expected))"
    assert run_in_a_new_process(script) == "True"


def test_one_thread_gives_the_same_bits_and_starts_no_others():
    script = "print(len(sys._current_frames()), expected)"
    n_threads, values = run_in_a_new_process(script, OMP_NUM_THREADS="1").split(maxsplit=1)
    assert n_threads == "1"
    assert values == run_in_a_new_process("print(expected)", OMP_NUM_THREADS="3")


@on_linux
def test_a_memory_cap_gives_the_right_value_or_memory_error():
    script = """
sizes = 0, 1, 2, 4, 8, 16, 32, 64, 512
print(*sorted({outcome_with_room(size << 10, lambda: compute() == expected) for size in sizes}))
"""
    # A fixed threshold stops glibc from keeping freed arrays, which would hide the cap.
    # With two threads the pool is full before the cap: CPython can hang starting one under it.
    outcomes = run_in_a_new_process(
        MEMORY_CAP + script, MALLOC_MMAP_THRESHOLD_="131072", OMP_NUM_THREADS="2"
    )
    assert outcomes == "MemoryError right"
