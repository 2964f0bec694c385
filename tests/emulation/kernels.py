"""Compile CUDA source with g++ and launch its kernels on the CPU."""

import ctypes
import functools
import hashlib
import os
import re
import subprocess
import tempfile
import threading
from pathlib import Path

import numpy as np

from tests.emulation.arrays import ndarray, unwrap
from tests.emulation.machine import ATTRIBUTES, POISON, get_current_stream, gpu

HERE = Path(__file__).parent
FLAGS = ("-std=c++17", "-shared", "-fPIC", "-fno-exceptions", "-fno-strict-aliasing")
SCHEDULER_FLAGS = ("-O2", "-U_FORTIFY_SOURCE", "-fcf-protection=none", f"-DPOISON={POISON}")
KERNEL_FLAGS = (
    "-O1",
    "-w",
    "-fwhole-program",  # compiles only the kernel that was asked for
    "-nostartfiles",  # leaves nothing in .bss but __shared__ variables
    # With these the compiler calls the scheduler about each access; no sanitizer library is used.
    "-fsanitize=kernel-address,alignment,bounds",
    "--param=asan-instrumentation-with-call-threshold=0",
)
DYNAMIC_SHARED = re.compile(r"extern\s+__shared__\s+(?:__align__\(\w+\)\s+)?([^;]+?)\s+(\w+)\[\];")

_one_launch_at_a_time = threading.Lock()


class KernelFault(AssertionError):
    """A launch that would fail, hang or corrupt memory on a GPU."""


@functools.cache
def _cache_folder():
    folder = Path(tempfile.gettempdir()) / f"gpuauc-emulation-{os.getuid()}"
    folder.mkdir(mode=0o700, exist_ok=True)
    if folder.stat().st_uid != os.getuid():  # its libraries get loaded into this process
        raise PermissionError(f"{folder} belongs to another user; set TMPDIR")
    return folder


def _build(source, flags):
    """The path of a shared library made from C++ source."""
    digest = hashlib.sha256(repr((source, FLAGS, flags)).encode()).hexdigest()
    library = _cache_folder() / f"{digest[:32]}.so"
    if not library.exists():
        with tempfile.TemporaryDirectory(dir=library.parent) as folder:
            code, output, binary = (Path(folder) / name for name in ("a.cpp", "a.o", "a.so"))
            code.write_text(source)
            # Linking is a step of its own, or g++ would add its sanitizer library.
            linking = [flag for flag in flags if not flag.startswith("-fsanitize")]
            for step in ([*flags, "-c", code, "-o", output], [*linking, output, "-o", binary]):
                done = subprocess.run(["g++", *FLAGS, *step], capture_output=True, text=True)
                if done.returncode:
                    raise KernelFault(f"g++ failed:\n{done.stderr}")
            binary.replace(library)
    return str(library)


@functools.cache
def _scheduler():
    source = (HERE / "scheduler.cpp").read_text()
    library = ctypes.CDLL(_build(source, SCHEDULER_FLAGS), ctypes.RTLD_GLOBAL)
    library.emulation_launch.restype = ctypes.c_char_p
    library.emulation_launch.argtypes = [ctypes.c_void_p] * 3 + [ctypes.c_size_t] * 5
    return library


class _Parameter(ctypes.Structure):
    _fields_ = (("kind", ctypes.c_char), ("size", ctypes.c_int), ("element_size", ctypes.c_int))


class _Entry(ctypes.Structure):
    _fields_ = (
        ("run", ctypes.c_void_p),
        ("image_begin", ctypes.c_void_p),
        ("shared_begin", ctypes.c_void_p),
        ("shared_end", ctypes.c_void_p),
        ("parameters", ctypes.POINTER(_Parameter)),
        ("parameter_count", ctypes.c_int),
    )


class RawModule:
    def __init__(self, code=None, *, options=()):
        if not isinstance(options, tuple):
            raise TypeError("options must be a tuple")
        self.code, self.options = code, options

    def get_function(self, name):
        gpu.compiled.append((self.code, self.options, name))
        code = DYNAMIC_SHARED.sub(r"\1* const \2 = (\1*)emulation_dynamic_shared;", self.code)
        header = (HERE / "cuda.h").read_text()
        source = f'{header}#line 1 "kernel.cu"\n{code}\nEMULATION_ENTRY({name})\n'
        defines = [option for option in self.options if option.startswith("-D")]
        _scheduler()
        library = ctypes.CDLL(_build(source, (*KERNEL_FLAGS, *defines)))
        return Kernel(name, _Entry.in_dll(library, "emulation_entry"))


def RawKernel(code, name, options=()):
    return RawModule(code, options=options).get_function(name)


class Kernel:
    __slots__ = ("_dynamic_limit", "_entry", "_parameters", "name", "shared_size_bytes")

    def __init__(self, name, entry):
        self.name = name
        self._entry = entry
        self._parameters = [
            (parameter.kind.decode(), parameter.size, parameter.element_size)
            for parameter in entry.parameters[: entry.parameter_count]
        ]
        self.shared_size_bytes = (entry.shared_end - entry.shared_begin) // 64 * 64  # less padding
        self._dynamic_limit = ATTRIBUTES["MaxSharedMemoryPerBlock"] - self.shared_size_bytes

    @property
    def max_dynamic_shared_size_bytes(self):
        return self._dynamic_limit

    @max_dynamic_shared_size_bytes.setter
    def max_dynamic_shared_size_bytes(self, size):
        if size + self.shared_size_bytes > ATTRIBUTES["MaxSharedMemoryPerBlockOptin"]:
            raise KernelFault(f"{self.name}: the card has no {size} bytes of shared memory")
        self._dynamic_limit = size

    def __call__(self, grid, block, args, *, shared_mem=0, stream=None):
        (blocks,), (threads,) = grid, block
        blocks = max(blocks, 1)  # as CuPy does
        if not (blocks < 2**31 and 0 < threads <= 1024 and threads % 32 == 0):
            raise KernelFault(f"{self.name}: cannot launch {blocks} blocks of {threads} threads")
        if shared_mem > self._dynamic_limit:
            raise KernelFault(f"{self.name}: raise max_dynamic_shared_size_bytes to {shared_mem}")
        if len(args) != len(self._parameters):
            raise KernelFault(
                f"{self.name} takes {len(self._parameters)} arguments, not {len(args)}"
            )
        values = [self._pack(position, argument) for position, argument in enumerate(args)]
        pointers = (ctypes.c_char_p * len(values))(*values)
        with _one_launch_at_a_time:
            gpu.launches += 1
            (stream or get_current_stream()).note_launch()
            live = sorted((at, at + memory.size) for at, memory in gpu.blocks.copy().items())
            ranges = np.array(live, np.uint64)
            fault = _scheduler().emulation_launch(
                ctypes.addressof(self._entry),
                pointers,
                ranges.ctypes.data,
                len(ranges),
                blocks,
                threads,
                shared_mem,
                gpu.launches,
            )
        if fault:
            raise KernelFault(f"{self.name}: {fault.decode()}")

    def _pack(self, position, argument):
        """The bytes that CuPy would pass. It converts nothing, so they must fit the parameter."""
        kind, size, element_size = self._parameters[position]
        if argument is None:
            value, fits, given = np.uintp(0), kind == "p", "None"
        elif isinstance(argument, ndarray):
            unwrap(argument)
            value, given = np.uintp(argument.data.ptr), f"an array of {argument.dtype}"
            is_raw = element_size <= 1 or argument.dtype == np.uint8
            fits = kind == "p" and (is_raw or element_size == argument.itemsize)
        else:
            value = np.asarray(argument)
            given = f"{value.size} host {value.dtype}"
            kinds = {"p": "ui", "i": "uib", "f": "f", "s": "V"}[kind]
            fits = value.size == 1 and value.dtype.kind in kinds and value.itemsize == size
        if not fits:
            wanted = {
                "p": f"a pointer to {element_size}-byte elements" if element_size else "a pointer",
                "i": f"a {size}-byte integer",
                "f": f"a {size}-byte float",
                "s": f"a {size}-byte struct",
            }[kind]
            raise KernelFault(f"{self.name}: argument {position} is {given}, not {wanted}")
        return value.tobytes()
