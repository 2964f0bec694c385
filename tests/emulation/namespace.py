"""The stand-in's modules. They offer only names that the installed CuPy has."""

import functools
import types

import cupy as real_cupy
import numpy as np

from tests.emulation import machine
from tests.emulation.arrays import (
    call_numpy,
    flush,
    index_to_numpy,
    names,
    ndarray,
    poisoned,
    unwrap,
    upload,
    wrap,
)
from tests.emulation.kernels import RawKernel, RawModule

# Every other function wants device arrays for its first argument.
CONSTRUCTORS = names("zeros ones full arange linspace logspace geomspace eye identity tri")
ABOUT_TYPES = names("result_type can_cast shape ndim size")
# The dtypes for which CUDA has the atomic operation behind ``ufunc.at``.
SCATTER_DTYPES = {
    "add": "ilqILQefd",
    "subtract": "iI",
    **dict.fromkeys(("maximum", "minimum"), "ilqILQfd"),
    **dict.fromkeys(("bitwise_and", "bitwise_or", "bitwise_xor"), "ilqILQ"),
}


class Ufunc:
    def __init__(self, name):
        self.__name__ = name
        self._numpy = getattr(np, name)

    def __call__(self, *operands, out=None, dtype=None, casting="same_kind"):
        inputs, outputs = operands[: self._numpy.nin], operands[self._numpy.nin :]
        if out is not None:
            outputs = out if isinstance(out, tuple) else (out,)
        with np.errstate(all="ignore"):
            inputs = [flush(unwrap(operand)) for operand in inputs]
            result = self._numpy(*inputs, *map(unwrap, outputs), dtype=dtype, casting=casting)
            flushed = flush(result)
        if len(outputs) != 1:
            return wrap(flushed)
        if flushed is not result:
            result[...] = flushed
        return outputs[0]

    def _require(self, method, supported):
        if self.__name__ not in supported:
            raise NotImplementedError(f"`cupy_{self.__name__}.{method}` is not supported yet")

    def at(self, a, indices, b=None):
        self._require("at", SCATTER_DTYPES)
        if a.dtype.char not in SCATTER_DTYPES[self.__name__]:
            raise TypeError(f"cupy.{self.__name__}.at does not support {a.dtype}")
        values = np.asarray(flush(unwrap(b))).astype(a.dtype)
        self._numpy.at(unwrap(a), index_to_numpy(indices), values)

    def reduce(self, array, axis=0, dtype=None, out=None, keepdims=False):
        self._require("reduce", ("add", "multiply"))
        return (array.sum if self.__name__ == "add" else array.prod)(axis, dtype, out, keepdims)

    def accumulate(self, array, axis=0, dtype=None, out=None):
        self._require("accumulate", ("add", "multiply"))
        return (array.cumsum if self.__name__ == "add" else array.cumprod)(axis, dtype, out)

    def reduceat(self, array, indices, axis=0, dtype=None):
        """As differences of one cumulative sum, which is how CuPy loses precision."""
        self._require("reduceat", ("add",))
        values = np.moveaxis(flush(unwrap(array)), axis, 0)
        starts = unwrap(asarray(indices))
        stops = np.maximum(np.append(starts[1:], len(values)), starts + 1)
        running = np.insert(values.cumsum(0, dtype), 0, 0, axis=0)
        return wrap(np.moveaxis(running[stops] - running[starts], 0, axis))

    def outer(self, a, b):
        return self(a.reshape(a.shape + (1,) * b.ndim), b)


def array(obj, dtype=None, copy=True, order="K", *, blocking=False):
    if isinstance(obj, ndarray):
        if obj.device.id != machine.get_device():
            obj, copy = upload(obj._values), False
        return obj.astype(dtype or obj.dtype, order or "K", copy=bool(copy))
    if isinstance(obj, list | tuple) and obj and all(isinstance(x, ndarray) for x in obj):
        obj = [unwrap(item) for item in obj]
    if copy is False:
        raise ValueError("Unable to avoid copy while creating an array as requested.")
    host = np.array(obj, dtype, order=order or "K")
    return wrap(host.astype(host.dtype.newbyteorder("="), copy=False))


def asarray(a, dtype=None, order=None, *, copy=None, blocking=False):
    return array(a, dtype, copy, order)


def asnumpy(a, stream=None, order="C", out=None, *, blocking=True):
    return a.get(stream, order, out, blocking) if isinstance(a, ndarray) else np.asarray(a)


def from_dlpack(array, *, copy=None):
    """Where a real library gives a capsule, a stand-in for it gives an emulated array."""
    if array.__dlpack_device__()[0] != 2:  # kDLCUDA
        raise TypeError("CPU arrays cannot be directly imported to CuPy.")
    return (array if isinstance(array, ndarray) else array.__dlpack__()).view()


def empty_like(prototype, dtype=None, order="K", subok=None, shape=None):
    shape = prototype.shape if shape is None else shape
    return poisoned(shape, dtype or unwrap(prototype).dtype)


def where(condition, x=None, y=None):
    if x is None and y is None:
        return condition.nonzero()
    if not isinstance(condition, ndarray):
        raise TypeError("cupy.where needs a device array for its condition")
    x, y = unwrap(x), unwrap(y)
    dtype = np.result_type(x, y)  # a Python integer that does not fit is an error, not wrapped
    x, y = (np.asarray(v if np.result_type(v) == dtype else flush(v), dtype) for v in (x, y))
    return wrap(np.where(unwrap(condition), x, y))


def gemm(transa, transb, a, b, out):
    assert a.ndim == b.ndim == 2
    assert a.dtype == b.dtype == out.dtype
    if a.dtype.char not in "fd":
        raise TypeError("invalid dtype")
    a, b = ({"N": unwrap(x), "T": unwrap(x).T}[trans] for x, trans in ((a, transa), (b, transb)))
    assert out.shape == (len(a), b.shape[1])
    unwrap(out)[...] = a @ b
    return out


def _function(name):
    function, real = getattr(np, name), getattr(real_cupy, name)
    if name in ABOUT_TYPES:
        return lambda *args: function(*(getattr(arg, "_values", arg) for arg in args))

    def emulated(*args, **kwargs):
        if name not in CONSTRUCTORS and not isinstance(args[0], ndarray | list | tuple):
            raise TypeError(f"cupy.{name} needs a device array, not {type(args[0])}")
        if name == "lexsort" and not isinstance(args[0], ndarray):
            raise TypeError("cupy.lexsort needs its keys stacked in one array")
        result = call_numpy(name, function, real, args, kwargs)
        return upload(result) if isinstance(result, int | float) else result

    return emulated


@functools.cache
def _numpy_like(name):
    real = getattr(real_cupy, name)
    if name.startswith("_") or not hasattr(np, name) or isinstance(real, types.ModuleType):
        raise AttributeError(f"cupy.{name} is not emulated")
    if real is getattr(np, name) or not callable(real):
        return real
    return Ufunc(name) if isinstance(getattr(np, name), np.ufunc) else _function(name)


class Generator:
    """CuPy's draws differ from NumPy's for one seed, and so do these."""

    def __init__(self, seed=None):
        np.random.SeedSequence(seed)  # CuPy's first step, which refuses NumPy's Generator
        self._numpy = np.random.Generator(np.random.Philox(seed))

    def __getattr__(self, name):
        real = getattr(real_cupy.random.Generator, name)

        def draw(*args, **kwargs):
            function = getattr(self._numpy, name)
            result = call_numpy(
                name, lambda _, *a, **k: function(*a, **k), real, (self, *args), kwargs
            )
            return upload(result) if isinstance(result, int | float) else result

        return draw


def _module(real, fallback=None, **members):
    module = types.ModuleType(real.__name__)
    module.__spec__ = real.__spec__
    for name, member in members.items():
        assert hasattr(real, name), f"{real.__name__} has no {name}"
        setattr(module, name, member)
    if fallback:
        module.__getattr__ = fallback
    return module


runtime = _module(
    real_cupy.cuda.runtime,
    CUDARuntimeError=machine.CUDARuntimeError,
    deviceSynchronize=machine.synchronize,
    getDevice=machine.get_device,
    getDeviceCount=lambda: machine.gpu.device_count,
    getDeviceProperties=lambda device: {"name": b"Emulated GPU"},
    memGetInfo=lambda: machine.Device().mem_info,
    setDevice=machine.set_device,
)
driver = _module(
    real_cupy.cuda.driver,
    CUDADriverError=real_cupy.cuda.driver.CUDADriverError,
    ctxGetCurrent=machine.current_context,
)
memory = _module(
    real_cupy.cuda.memory, MemoryPool=machine.MemoryPool, OutOfMemoryError=machine.OutOfMemoryError
)
cuda = _module(
    real_cupy.cuda,
    Device=machine.Device,
    Event=machine.Event,
    MemoryPool=machine.MemoryPool,
    MemoryPointer=machine.MemoryPointer,
    Stream=machine.Stream,
    UnownedMemory=machine.UnownedMemory,
    alloc_pinned_memory=machine.alloc_pinned_memory,
    driver=driver,
    get_allocator=machine.get_allocator,
    get_current_stream=machine.get_current_stream,
    get_device_id=machine.get_device,
    is_available=lambda: True,
    memory=memory,
    nvrtc=real_cupy.cuda.nvrtc,
    runtime=runtime,
    using_allocator=machine.using_allocator,
)
random = _module(real_cupy.random, Generator=Generator, default_rng=Generator)
cupy = _module(
    real_cupy,
    _numpy_like,
    RawKernel=RawKernel,
    RawModule=RawModule,
    __version__=real_cupy.__version__,
    _environment=real_cupy._environment,  # which the real NVRTC binding logs through
    array=array,
    asanyarray=asarray,
    asarray=asarray,
    asnumpy=asnumpy,
    cuda=cuda,
    empty=poisoned,
    empty_like=empty_like,
    from_dlpack=from_dlpack,
    get_default_memory_pool=lambda: machine.default_pool,
    is_available=lambda: True,
    ndarray=ndarray,
    random=random,
    where=where,
)

cublas = types.ModuleType("cupy.cublas")  # the real one cannot be imported without cuBLAS
cublas.gemm = gemm

MODULES = {
    "cupy": cupy,
    "cupy.cublas": cublas,
    "cupy.cuda": cuda,
    "cupy.cuda.memory": memory,
    "cupy.cuda.runtime": runtime,
    "cupy.random": random,
}
