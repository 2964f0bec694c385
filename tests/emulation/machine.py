"""The emulated card: its devices, memory, streams and counters."""

import contextlib
import ctypes
import itertools
import threading
import weakref
from collections import Counter

import numpy as np
from cupy.cuda.memory import OutOfMemoryError
from cupy.cuda.runtime import CUDARuntimeError

POISON = 0x7F  # repeated, it is a huge number in every dtype
ATTRIBUTES = {
    "MultiProcessorCount": 4,
    "MaxSharedMemoryPerBlock": 48 * 1024,
    "MaxSharedMemoryPerBlockOptin": 227 * 1024,
    "MaxSharedMemoryPerMultiprocessor": 228 * 1024,
    "MaxThreadsPerBlock": 1024,
    "MaxThreadsPerMultiProcessor": 2048,
    "WarpSize": 32,
}
OUT_OF_MEMORY, INVALID_DEVICE = 2, 101


class Machine:
    def __init__(self):
        self.device_count = 1
        self.compute_capability = "90"
        self.contexts = set()  # the devices that CUDA has been started on
        self.full_devices = set()  # those with no room for a context
        self.capacity = 16 << 30  # bytes; an allocation past it raises OutOfMemoryError
        self.allocated = 0  # bytes in live arrays
        self.peak = 0
        self.reserved = 0  # bytes that pools hold, in use or not
        self.syncs = 0  # times that the host waited for the device
        self.launches = 0
        self.finished = Counter()  # for each stream, the kernels that the host has waited for
        self.downloaded = 0  # bytes copied to the host
        self.compiled = []  # (source, options, name) of every kernel asked for
        self.blocks = {}  # address -> Memory, for every live allocation
        self.lock = threading.RLock()  # reentrant, as the collector may free an array at any time


class ThreadState(threading.local):
    device = 0
    has_context = False
    allocator = None
    stream = None


gpu = Machine()
current = ThreadState()


def synchronize():
    get_current_stream().synchronize()


def get_device():
    return current.device


def set_device(device):
    if not 0 <= device < gpu.device_count:
        raise CUDARuntimeError(INVALID_DEVICE)
    if device in gpu.full_devices - gpu.contexts:
        raise CUDARuntimeError(OUT_OF_MEMORY)
    gpu.contexts.add(device)  # at once, since CUDA 12
    current.device, current.has_context = device, True


def current_context():
    return 1 + current.device if current.has_context else 0


class Device:
    attributes = ATTRIBUTES

    def __init__(self, device=None):
        self.id = current.device if device is None else int(device)
        self._previous = []

    def __int__(self):
        return self.id

    def __eq__(self, other):
        return isinstance(other, Device) and self.id == other.id

    def __repr__(self):
        return f"<CUDA Device {self.id}>"

    def __enter__(self):
        self._previous.append(current.device)
        return self.use()

    def __exit__(self, *exception):
        set_device(self._previous.pop())

    def use(self):
        set_device(self.id)
        return self

    def synchronize(self):
        synchronize()

    @property
    def compute_capability(self):
        with self:
            return gpu.compute_capability

    @property
    def mem_info(self):
        set_device(current.device)
        return gpu.capacity - gpu.reserved, gpu.capacity


class Memory:
    """One allocation, charged to its pool for as long as it lives."""

    def __init__(self, pool, size):
        set_device(current.device)
        self.ptr, self.size, self.device_id = 0, size, current.device
        weakref.finalize(self, pool._charge, -pool._reserve(size))


class UnownedMemory:
    def __init__(self, ptr, size, owner, device_id):
        self.ptr, self.size, self.device_id, self._owner = ptr, size, device_id, owner


class MemoryPointer:
    """An allocator only accounts for memory, so its address is 0: real ones come from NumPy."""

    def __init__(self, mem, offset):
        self.mem, self.offset, self.device_id = mem, offset, mem.device_id
        self.ptr = mem.ptr + offset


class MemoryPool:
    """Like CuPy's, it gives memory back only in ``free_all_blocks``, not by being dropped."""

    def __init__(self, allocator=None):
        self._used = self._total = self._limit = 0

    def malloc(self, size):
        return MemoryPointer(Memory(self, size), 0)

    def _reserve(self, size):
        size = -(-size // 512) * 512
        with gpu.lock:
            over_limit = self._limit and self._used + size > self._limit
            if size and (over_limit or gpu.allocated + size > gpu.capacity):
                raise OutOfMemoryError(size, self._used, self._limit)
            self._charge(size)
        return size

    def _charge(self, size):
        with gpu.lock:
            self._used += size
            self._hold(max(self._total, self._used))
            gpu.allocated += size
            gpu.peak = max(gpu.peak, gpu.allocated)

    def _hold(self, total):
        gpu.reserved += total - self._total
        self._total = total

    def used_bytes(self):
        return self._used

    def total_bytes(self):
        return self._total

    def free_bytes(self):
        return self._total - self._used

    def free_all_blocks(self, stream=None):
        with gpu.lock:
            self._hold(self._used)

    def set_limit(self, size=None, fraction=None):
        self._limit = size or int((fraction or 0) * gpu.capacity)

    def get_limit(self):
        return self._limit


default_pool = MemoryPool()


def get_allocator():
    return current.allocator or default_pool.malloc


@contextlib.contextmanager
def using_allocator(allocator=None):
    previous, current.allocator = current.allocator, allocator or MemoryPool().malloc
    try:
        yield
    finally:
        current.allocator = previous


def owner_of(values):
    while isinstance(values.base, np.ndarray):
        values = values.base
    return values


def pointer_to(values):
    block = owner_of(values)
    pointer = MemoryPointer(memory_of(block), values.ctypes.data - block.ctypes.data)
    pointer.block = block  # to keep it alive
    pointer.ptr = values.ctypes.data if block.nbytes else 0
    return pointer


def buffer_at(pointer):
    """The allocation around a pointer, which it keeps alive, and the pointer's offset."""
    start = max(address for address in gpu.blocks.copy() if address <= pointer.ptr)
    buffer = (ctypes.c_char * gpu.blocks[start].size).from_address(start)
    buffer.pointer = pointer
    return np.frombuffer(buffer, np.uint8), pointer.ptr - start


def memory_of(values):
    """The allocation behind a NumPy array, which becomes device memory if it is not yet."""
    values = owner_of(values)
    address = values.ctypes.data
    if address not in gpu.blocks:
        gpu.blocks[address] = get_allocator()(values.nbytes).mem
        weakref.finalize(values, gpu.blocks.pop, address)
    return gpu.blocks[address]


class Event:
    def __init__(self, block=False, disable_timing=False, interprocess=False):
        self.after = Counter()

    def record(self, stream=None):
        self.after = (stream or get_current_stream()).after.copy()

    def synchronize(self):
        gpu.syncs += 1
        gpu.finished |= self.after


class Stream:
    """Work is done as it is submitted, but a stream tracks what a real one would be sure of.

    ``after`` counts, for each stream, the kernels that end before this stream's next one starts.
    """

    def __init__(self, null=False, non_blocking=False, ptds=False):
        self.ptr = 0 if null else next(_handles)
        self.after = Counter()
        self._previous = []
        _streams[self.ptr] = self

    @staticmethod
    def from_external(stream):
        return _streams[stream.__cuda_stream__()[1]]

    @property
    def done(self):
        return self.after <= gpu.finished

    def note_launch(self):
        self.after[self.ptr] += 1

    def use(self):
        current.stream = self

    def __enter__(self):
        self._previous.append(current.stream)
        current.stream = self
        return self

    def __exit__(self, *exception):
        current.stream = self._previous.pop()

    def record(self, event=None):
        event = event or Event()
        event.record(self)
        return event

    def wait_event(self, event):
        self.after |= event.after

    def synchronize(self):
        self.record().synchronize()


_handles, _streams = itertools.count(16, 16), weakref.WeakValueDictionary()
Stream.null = Stream(null=True)


def get_current_stream(device_id=-1):
    return current.stream or Stream.null


def alloc_pinned_memory(size):
    return bytearray([POISON]) * size
