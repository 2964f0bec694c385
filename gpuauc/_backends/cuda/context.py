"""Work on the caller's device, in the caller's stream and out of the caller's memory pool."""

from __future__ import annotations

import functools
import sys
import threading
from collections.abc import Callable
from typing import Any

import cupy

from gpuauc._backends.types import GpuMemoryError
from gpuauc._torch import raw_stream_getter

_OUT_OF_MEMORY = 2  # the status in both of CUDA's APIs


class DeviceContext:
    """A reentrant, thread-safe context for one GPU and the library that the input came from."""

    def __init__(self, number: int, library: str) -> None:
        self.number, self.library = number, library
        self.name = f"cuda:{number}"

    def __enter__(self) -> None:
        stack = _entered.stack
        if stack and stack[-1][0] is self:
            stack.append((self, []))
            return
        undo: list[Callable[[], object]] = []
        try:
            self._switch(undo)
        except BaseException as error:
            _unwind(undo)
            self._report_memory(error)
            raise
        stack.append((self, undo))

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        _unwind(_entered.stack.pop()[1])
        self._report_memory(error)

    def _report_memory(self, error: object) -> None:
        """Raise ``GpuMemoryError`` if ``error`` is any of the ways of saying "out of memory"."""
        from_cuda = cupy.cuda.runtime.CUDARuntimeError, cupy.cuda.driver.CUDADriverError
        is_memory = isinstance(error, MemoryError) or (
            isinstance(error, from_cuda) and error.status == _OUT_OF_MEMORY
        )
        if is_memory and not isinstance(error, GpuMemoryError):
            raise GpuMemoryError(
                f"{self.name}: {str(error).rstrip('.')}. Ranking takes 8 to 60 bytes a row beside "
                'the input. Free GPU memory, or pass device="cpu".'
            ) from None

    def _switch(self, undo: list[Callable[[], object]]) -> None:
        runtime = cupy.cuda.runtime
        if (previous := runtime.getDevice()) != self.number:
            runtime.setDevice(self.number)
            undo.append(lambda: runtime.setDevice(previous))
        if self.library == "cupy":
            return

        # One library's pool cannot use another's free blocks, and a model usually fills the card.
        torch = sys.modules.get("torch")
        if torch is not None and torch.cuda.is_initialized():
            stream = cupy.cuda.get_current_stream()
            if (pointer := raw_stream_getter()(self.number)) != stream.ptr:
                cupy.cuda.Stream.from_external(_StreamHandle(pointer)).use()
                undo.append(stream.use)
            allocate = _torch_allocator(self.number)
        else:
            pool = _own_pool(self.number)
            undo.append(pool.trim)
            allocate = pool.allocate
        using = cupy.cuda.using_allocator(allocate)
        using.__enter__()
        undo.append(lambda: using.__exit__(None, None, None))


def out_of_memory(size: int) -> MemoryError:
    return MemoryError(f"Out of memory allocating {size:,} bytes")


def borrow(tensor: Any, size: int, number: int) -> Any:
    """A CuPy pointer to a PyTorch tensor's memory, which keeps the tensor alive."""
    return _pointer(tensor.data_ptr(), size, tensor, number)


@functools.cache
def _torch_allocator(number: int) -> Callable[[int], Any]:
    torch = sys.modules["torch"]
    device = torch.device("cuda", number)

    def allocate(size: int) -> Any:
        try:
            return borrow(torch.empty(size, dtype=torch.uint8, device=device), size, number)
        except torch.cuda.OutOfMemoryError:
            raise out_of_memory(size) from None

    return allocate


class _OwnPool:
    """Caches only during a call. Emptying CuPy's default pool would disturb the user's cache."""

    def __init__(self, number: int) -> None:
        self._number, self._pool = number, cupy.cuda.MemoryPool()

    def allocate(self, size: int) -> Any:
        lease = _Lease(self, self._pool.malloc(size))
        return _pointer(lease.block.ptr, size, lease, self._number)

    def trim(self) -> None:
        _entered.is_trimming = True  # a lease collected meanwhile must not take the pool's lock
        try:
            with cupy.cuda.Device(self._number):
                self._pool.free_all_blocks()
        finally:
            _entered.is_trimming = False


class _Lease:
    """A block that goes back to the card even if it outlives the call."""

    def __init__(self, pool: _OwnPool, block: Any) -> None:
        self.pool, self.block = pool, block

    def __del__(self, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        del self.block
        if not (is_finalizing() or _entered.stack or _entered.is_trimming):
            self.pool.trim()


_own_pool = functools.cache(_OwnPool)


def _pointer(address: int, size: int, owner: object, number: int) -> Any:
    return cupy.cuda.MemoryPointer(cupy.cuda.UnownedMemory(address, size, owner, number), 0)


def _unwind(undo: list[Callable[[], object]]) -> None:
    for step in reversed(undo):
        step()


class _StreamHandle(int):
    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, int(self)


class _Entered(threading.local):
    def __init__(self) -> None:
        self.is_trimming = False
        self.stack: list[tuple[DeviceContext, list[Callable[[], object]]]] = []


_entered = _Entered()
