"""Work on the caller's device, in the caller's stream and out of the caller's memory pool."""

from __future__ import annotations

import contextlib
import functools
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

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
        if stack and stack[-1].context is self:
            stack.append(_Entry(self, stack[-1].callers_stream, None))
            return
        undo = contextlib.ExitStack()
        try:
            if cupy.cuda.runtime.getDevice() != self.number:
                undo.enter_context(on_device(self.number))
            callers_stream = cupy.cuda.get_current_stream()
            if self.library != "cupy":
                self._choose_stream_and_pool(callers_stream, undo)
        except BaseException as error:
            undo.close()
            self._report_memory(error)
            raise
        stack.append(_Entry(self, callers_stream, undo))

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if undo := _entered.stack.pop().undo:
            undo.close()
        if error is not None:
            self._report_memory(error)

    def _choose_stream_and_pool(self, callers_stream: Any, undo: contextlib.ExitStack) -> None:
        # PyTorch's cache usually fills the card, and only PyTorch can allocate from it.
        if _started_torch():
            if (stream := torch_stream(self.number, callers_stream)) is not callers_stream:
                stream.use()
                undo.callback(callers_stream.use)
            allocate = _torch_allocator(self.number)
        else:
            pool = _own_pool(self.number)
            undo.callback(pool.trim)
            allocate = pool.allocate
        undo.enter_context(cupy.cuda.using_allocator(allocate))

    def _report_memory(self, error: BaseException) -> None:
        """Raise ``GpuMemoryError`` if ``error`` is any of the ways of saying "out of memory"."""
        if _is_out_of_memory(error) and not isinstance(error, GpuMemoryError):
            raise GpuMemoryError(
                f"{self.name}: {str(error).rstrip('.')}. Ranking takes 8 to 60 bytes a row beside "
                'the input. Free GPU memory, or pass device="cpu".'
            ) from None


@contextlib.contextmanager
def on_device(number: int) -> Iterator[None]:
    """Like ``cupy.cuda.Device``, but it starts no context on the GPU that was current before.

    Since CUDA 12, selecting a GPU starts a context there, which takes memory or fails. So a thread
    that had no context, whose GPU 0 was only a default, stays on ``number``. PyTorch knows which
    GPUs have a context, and remembers its own current device either way.
    """
    runtime = cupy.cuda.runtime
    with contextlib.ExitStack() as undo:
        if (previous := runtime.getDevice()) != number:
            if torch := _started_torch():
                undo.enter_context(torch.cuda.device(number))
            elif has_context():
                undo.callback(runtime.setDevice, previous)
            runtime.setDevice(number)
        yield


def has_context() -> bool:
    """Whether any library has made a GPU current in this thread. Asking does not start CUDA."""
    try:
        return bool(cupy.cuda.driver.ctxGetCurrent())
    except RuntimeError:  # there is no driver, it has not been started, or this is a forked child
        return False


def callers_stream() -> Any:
    """The stream that was CuPy's current one before the innermost context chose its own."""
    return _entered.stack[-1].callers_stream


def torch_stream(number: int, likely: Any) -> Any:
    """PyTorch's current stream as CuPy's. If ``likely`` is that stream, it is returned itself."""
    handle = raw_stream_getter()(number)
    return likely if handle == likely.ptr else cupy.cuda.Stream.from_external(_StreamHandle(handle))


def _started_torch() -> Any:
    """PyTorch if it has started CUDA, or else None."""
    torch = sys.modules.get("torch")
    return torch if torch is not None and torch.cuda.is_initialized() else None


def _is_out_of_memory(error: BaseException) -> bool:
    if isinstance(error, cupy.cuda.runtime.CUDARuntimeError | cupy.cuda.driver.CUDADriverError):
        return bool(error.status == _OUT_OF_MEMORY)  # for a context, a kernel or pinned memory
    if (torch := _started_torch()) and isinstance(error, torch.cuda.OutOfMemoryError):
        return True
    # Thrust, which sorts for CuPy, passes CUDA's message on without its status.
    from_thrust = isinstance(error, RuntimeError) and "cudaErrorMemoryAllocation" in str(error)
    return from_thrust or isinstance(error, MemoryError)


def out_of_memory(size: int) -> MemoryError:
    return MemoryError(f"Out of memory allocating {size:,} bytes")


def borrow(address: int, size: int, owner: object, number: int) -> Any:
    """A CuPy pointer to memory that is not CuPy's, which keeps ``owner`` alive."""
    return cupy.cuda.MemoryPointer(cupy.cuda.UnownedMemory(address, size, owner, number), 0)


@functools.cache
def _torch_allocator(number: int) -> Callable[[int], Any]:
    torch = sys.modules["torch"]
    device = torch.device("cuda", number)

    def allocate(size: int) -> Any:
        try:
            block = torch.empty(size, dtype=torch.uint8, device=device)
        except torch.cuda.OutOfMemoryError:
            raise out_of_memory(size) from None
        return borrow(block.data_ptr(), size, block, number)

    return allocate


class _OwnPool:
    """Keeps freed blocks for reuse during a call, and gives them back to the card after it.

    CuPy's default pool would keep them for good, and emptying it would disturb the user's cache.
    """

    def __init__(self, number: int) -> None:
        self._number, self._pool = number, cupy.cuda.MemoryPool()

    def allocate(self, size: int) -> Any:
        lease = _Lease(self, self._pool.malloc(size))
        return borrow(lease.block.ptr, size, lease, self._number)

    def trim(self) -> None:
        _entered.is_trimming = True  # or a lease freed in here would trim again, and deadlock
        try:
            with on_device(self._number):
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


class _StreamHandle(int):
    """A raw handle, in the protocol that ``Stream.from_external`` reads."""

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, int(self)


class _Entry(NamedTuple):
    context: DeviceContext
    callers_stream: Any
    undo: contextlib.ExitStack | None  # None if the same context was already entered


class _Entered(threading.local):
    def __init__(self) -> None:
        self.is_trimming = False
        self.stack: list[_Entry] = []


_entered = _Entered()
