"""Where a benchmark runs: its device, its clock and its memory."""

import os
import platform
import time
import tracemalloc
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch


def simd_extensions():
    """Those that NumPy uses here, beyond its baseline."""
    return np.show_config(mode="dicts")["SIMD Extensions"].get("found", [])


@dataclass(frozen=True)
class Machine:
    device: str  # the product's device=
    scale: float = 1.0  # shrinks the data, and the time spent repeating calls
    emulated: bool = False  # CUDA workloads on host tensors: a rehearsal, not a measurement

    @property
    def has_gpu(self):
        return self.device == "cuda" and not self.emulated

    @property
    def tensor_device(self):
        return "cuda" if self.has_gpu else "cpu"

    def scaled(self, count, least=200):
        return max(min(count, least), round(count * self.scale))

    def describe(self):
        processor = platform.machine()
        if (cpuinfo := Path("/proc/cpuinfo")).exists():
            models = (line for line in cpuinfo.read_text().splitlines() if "model name" in line)
            processor = next(models, processor).split(":")[-1].strip()
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        simd = " ".join(simd_extensions()) or "its baseline"
        host = f"{processor}, {cores} cores, NumPy with {simd}"
        if self.emulated:
            return f"emulated CUDA on {host}"
        return f"{torch.cuda.get_device_name()}; {host}" if self.has_gpu else host

    def timed(self, call):
        """The seconds that ``call`` takes, its queued GPU work included, and its result."""
        self._synchronize()
        start = time.perf_counter()
        result = call()
        self._synchronize()
        return time.perf_counter() - start, result

    def _synchronize(self):
        if self.has_gpu:
            torch.cuda.synchronize()

    def release(self):
        """Empty the GPU memory pools, which cannot use each other's free blocks."""
        if self.has_gpu:
            import cupy

            torch.cuda.empty_cache()
            cupy.get_default_memory_pool().free_all_blocks()

    def traced(self, call):
        """The most extra bytes in use during ``call``, those left after it, and its result."""
        peak, held, result = _trace_gpu(call) if self.has_gpu else _trace_host(call)
        if not peak:
            raise RuntimeError("no allocation was seen, so the call used an untraced allocator")
        return peak, held, result


def _trace_host(call):
    tracemalloc.start()  # NumPy reports its buffers, from every thread
    try:
        result = call()
        held, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    return peak, held, result


def _trace_gpu(call):
    """Scratch may come from PyTorch's allocator or from a CuPy pool, so count both."""
    import cupy

    class PoolUse(cupy.cuda.MemoryHook):
        name = "PoolUse"
        used = peak = 0

        def malloc_postprocess(self, **block):
            self.used += block["mem_size"]
            self.peak = max(self.peak, self.used)

        def free_postprocess(self, **block):
            self.used -= block["mem_size"]

    pool, use = cupy.get_default_memory_pool(), PoolUse()
    pool.free_all_blocks()
    torch.cuda.reset_peak_memory_stats()
    in_torch, in_pool = torch.cuda.memory_allocated(), pool.total_bytes()
    with use:
        result = call()
    peak = use.peak + torch.cuda.max_memory_allocated() - in_torch
    held = max(use.used, pool.total_bytes() - in_pool) + torch.cuda.memory_allocated() - in_torch
    return peak, held, result
