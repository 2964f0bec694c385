"""A device array that wraps a NumPy array, and the rules for calling NumPy on its behalf."""

import functools
import inspect
import re
import sys

import cupy as real_cupy
import numpy as np

from tests.emulation.machine import (
    POISON,
    Device,
    buffer_at,
    current,
    get_allocator,
    gpu,
    memory_of,
    pointer_to,
    synchronize,
)

DTYPE_CODES = "?bhilqBHILQeEfdFD"  # E is the bfloat16 of ml_dtypes
SCALARS = (bool, int, float, complex, np.number, np.bool_)
SMALLEST_NORMAL = np.finfo(np.float32).smallest_normal


def names(text):
    return frozenset(text.split())


# These touch no data, so they work on an array of any device.
VIEWS = names("view transpose swapaxes moveaxis squeeze expand_dims broadcast_to split flip")
# These do no float arithmetic, so float32 subnormals survive them.
MOVES = VIEWS | names(
    "reshape ravel flatten copy ascontiguousarray asfortranarray atleast_1d atleast_2d take repeat "
    "tile roll concatenate stack hstack vstack column_stack append where take_along_axis compress "
    "sort argsort fill diagonal"
)
# CuPy reads a result back in these, mostly to learn the size of the output.
SYNCS = names(
    "nonzero flatnonzero argwhere bincount unique unique_values unique_counts unique_inverse "
    "compress extract histogram delete trim_zeros union1d intersect1d setdiff1d"
)
# CuPy reads these parameters on the host, and fails on a device array.
HOST_PARAMETERS = names("shape newshape axis axes size reps num indices_or_sections kth")
# CuPy uploads what it is given for these parameters.
UPLOADED = {"take": {"indices"}, "diff": {"prepend", "append"}, "append": {"values"}}
# These take a list of numbers. Elsewhere CuPy does not convert one to an array as NumPy does.
LIST_PARAMETERS = HOST_PARAMETERS | names("repeats q pad_width source destination shift")
SORT_SCRATCH = {"sort": 1, "argsort": 4}  # in sizes of the input


def check_dtype(dtype):
    if dtype.char not in DTYPE_CODES or not dtype.isnative:
        raise ValueError(f"Unsupported dtype {dtype}")


def wrap(result):
    """NumPy's result as CuPy's, in which even a scalar is a device array."""
    if isinstance(result, tuple | list):
        return (tuple if isinstance(result, tuple) else list)(map(wrap, result))
    if not isinstance(result, np.ndarray | np.generic):
        return result
    array = object.__new__(ndarray)
    array._values = np.asarray(result)
    check_dtype(array._values.dtype)
    array._memory = memory_of(array._values)
    return array


def unwrap(operand):
    """A device array's values or a scalar. Like CuPy's ufuncs, this refuses all else."""
    if isinstance(operand, ndarray):
        if operand._memory.device_id != current.device:
            raise ValueError(
                f"The device where the array resides ({operand._memory.device_id}) is different "
                f"from the current device ({current.device})"
            )
        return operand._values
    if isinstance(operand, SCALARS):
        return operand
    raise TypeError(f"Unsupported type {type(operand)}")


def flush(values):
    """Float32 subnormals as zero, which is how CuPy's kernels read and write them."""
    if getattr(values, "dtype", None) != np.float32:
        return values
    subnormal = (np.abs(values) < SMALLEST_NORMAL) & (values != 0)
    return (
        np.where(subnormal, np.copysign(np.float32(0), values), values)
        if subnormal.any()
        else values
    )


def poisoned(shape, dtype=float, order="C"):
    values = np.empty(shape, dtype, order)
    values.reshape(-1, order="A").view(np.uint8).fill(POISON)
    return wrap(values)


@functools.cache
def signature_of(real):
    """A real CuPy callable's signature. Cython's is in the first line of its docstring."""
    try:
        return inspect.signature(real)
    except ValueError:
        declared = re.search(r"\((.*)\)", real.__doc__.partition("\n")[0])[1]
    untyped = re.sub(r"\b\w+ (?=\w)", "", declared)
    return inspect.signature(eval(f"lambda {untyped}: None", {"numpy": np}))


def call_numpy(name, function, real, args, kwargs):
    """Call NumPy's ``function``, if CuPy's ``real`` would take these arguments."""
    bound = signature_of(real).bind(*args, **kwargs)
    given = bound.arguments
    if name in SORT_SCRATCH:
        if given.get("kind") not in (None, "stable"):
            raise ValueError("kind can only be None or 'stable'")
        try:
            get_allocator()(SORT_SCRATCH[name] * args[0].nbytes)
        except MemoryError:
            raise MemoryError("std::bad_alloc") from None  # Thrust's, which has no size
        given["kind"] = "stable"
    if name == "searchsorted" and not isinstance(given["v"], ndarray | int | float):
        raise NotImplementedError("Only python scalars or ndarrays are supported for v")
    if name == "bincount" and given.get("minlength") is None:
        given.pop("minlength", None)
    if name in SYNCS or isinstance(given.get("repeats"), ndarray):
        synchronize()

    out = given.get("out")
    for parameter, value in given.items():
        if parameter not in UPLOADED.get(name, ()) or isinstance(value, ndarray):
            given[parameter] = _to_numpy(name, parameter, value)
    with np.errstate(all="ignore"):  # a GPU warns of nothing
        result = function(*bound.args, **bound.kwargs)
    if out is not None:
        return out
    return wrap(result if name in MOVES else flush(result))


def _to_numpy(name, parameter, value):
    if isinstance(value, tuple | list):
        if parameter not in LIST_PARAMETERS and not all(isinstance(v, ndarray) for v in value):
            raise TypeError(f"cupy.{name} needs device arrays for {parameter!r}")
        return type(value)(_to_numpy(name, parameter, item) for item in value)
    if isinstance(value, np.ndarray):
        raise TypeError(f"cupy.{name} was given a host array for {parameter!r}")
    if not isinstance(value, ndarray):
        return value
    if parameter in HOST_PARAMETERS:
        raise TypeError(f"cupy.{name} needs host integers for {parameter!r}")
    if name in VIEWS:
        return value._values
    return unwrap(value) if name in MOVES or parameter == "out" else flush(unwrap(value))


def index_to_numpy(index):
    """An index as a tuple for NumPy. CuPy uploads a host index, so that is allowed."""
    items = []
    for item in index if isinstance(index, tuple) else (index,):
        if isinstance(item, slice):
            parts = item.start, item.stop, item.step
            item = slice(*(int(p) if isinstance(p, ndarray) else p for p in parts))
        elif isinstance(item, ndarray):
            item = unwrap(item)
        if isinstance(item, np.ndarray) and item.dtype == bool:
            synchronize()
        items.append(item)
    # With an ellipsis NumPy gives a 0-d view for an integer index, as CuPy does.
    return tuple(items) if any(item is ... for item in items) else (*items, ...)


class ndarray:
    __module__ = "cupy"
    __slots__ = ("__weakref__", "_memory", "_values")
    __array_priority__ = 100
    __hash__ = None

    def __new__(cls, shape, dtype=float, memptr=None, strides=None, order="C"):
        if memptr is None:
            return poisoned(shape, dtype, order)
        if not np.prod(shape):
            return poisoned(shape, dtype, order)
        return wrap(np.ndarray(shape, dtype, *buffer_at(memptr), strides, order))

    @property
    def device(self):
        return Device(self._memory.device_id)

    @property
    def data(self):
        return pointer_to(self._values)

    @property
    def flags(self):
        flags = self._values.flags
        return Flags(flags.c_contiguous, flags.f_contiguous, flags.owndata)

    @property
    def base(self):
        return wrap(self._values.base)

    @property
    def T(self):
        return wrap(self._values.T)

    def __len__(self):
        return len(self._values)

    def __iter__(self):
        return (self[i] for i in range(len(self)))

    def __getitem__(self, index):
        return wrap(self._values[index_to_numpy(index)])

    def __setitem__(self, index, value):
        index, values = index_to_numpy(index), unwrap(value)
        if getattr(values, "dtype", self.dtype) != self.dtype:
            values = flush(values)
        first = index[0]
        if len(index) == 2 and isinstance(first, np.ndarray) and first.dtype != bool and first.ndim:
            # A GPU keeps any one of the values for a repeated index, so do not keep the last.
            values = np.broadcast_to(values, first.shape + self.shape[1:])[::-1]
            index = first[::-1]
        with np.errstate(all="ignore"):
            unwrap(self)[index] = values

    def astype(self, dtype, order="K", casting=None, subok=None, copy=True):
        if casting is not None or subok is not None:
            raise TypeError("casting and subok are not supported yet")
        if self.dtype == dtype:
            values = unwrap(self).astype(dtype, order, copy=copy)
            return self if values is self._values else wrap(values)
        with np.errstate(all="ignore"):
            return wrap(flush(flush(unwrap(self)).astype(dtype, order)))

    def sort(self, axis=-1, kind=None):
        if not self.flags.c_contiguous:
            raise NotImplementedError("Sorting non-contiguous array is not supported.")
        call_numpy("sort", np.ndarray.sort, real_cupy.ndarray.sort, (self, axis, kind), {})

    # Between host and device

    def get(self, stream=None, order="C", out=None, blocking=True):
        gpu.downloaded += self.nbytes
        with self.device:  # as in CuPy, which starts a context on the device that it returns to
            if blocking:
                synchronize()
        if out is None:
            return np.array(self._values, order=order)
        self._check_matches(out)
        out[...] = self._values
        return out

    def set(self, arr, stream=None):
        self._check_matches(arr)
        if not (self.flags.c_contiguous or self.flags.f_contiguous):
            raise RuntimeError("Cannot set to non-contiguous array")
        self._values[...] = arr

    def _check_matches(self, host):
        if not isinstance(host, np.ndarray) or host.dtype != self.dtype:
            raise TypeError(f"A copy needs a numpy.ndarray of {self.dtype}")
        if host.shape != self.shape:
            raise ValueError(f"Shape mismatch: {self.shape} and {host.shape}")

    def item(self):
        return self.get().item()

    def tolist(self):
        return self.get().tolist()

    def tobytes(self, order="C"):
        return self.get().tobytes(order)

    def __bool__(self):
        return bool(self.get())

    def __int__(self):
        return int(self.get())

    def __float__(self):
        return float(self.get())

    def __repr__(self):
        return repr(self.get())

    def __str__(self):
        return str(self.get())

    def __format__(self, spec):
        return format(self.get(), spec)

    def __reduce__(self):
        return upload, (self.get(),)

    # Protocols

    def __array__(self, dtype=None, copy=None):
        raise TypeError(
            "Implicit conversion to a NumPy array is not allowed. "
            "Please use `.get()` to construct a NumPy array explicitly."
        )

    def __array_ufunc__(self, ufunc, method, *inputs, **kwargs):
        if ufunc.__name__ in COMPARISONS.values():  # NumPy passes its scalars as 0-d arrays
            inputs = [x[()] if isinstance(x, np.ndarray) and not x.ndim else x for x in inputs]
        return getattr(getattr(sys.modules["cupy"], ufunc.__name__), method)(*inputs, **kwargs)

    def __array_function__(self, function, types, args, kwargs):
        own = getattr(sys.modules["cupy"], function.__name__, function)
        return NotImplemented if own is function else own(*args, **kwargs)

    def __dlpack_device__(self):
        return 2, self._memory.device_id  # kDLCUDA

    def __dlpack__(self, **options):
        raise BufferError("An emulated array cannot be given to another library")

    @property
    def __cuda_array_interface__(self):
        return {**self._values.__array_interface__, "stream": 1}


Flags = real_cupy._core.flags.Flags


def upload(host):
    return wrap(np.array(host))


def _method(name):
    def method(*args, **kwargs):
        real = getattr(real_cupy.ndarray, name)
        return call_numpy(name, getattr(np.ndarray, name), real, args, kwargs)

    return method


def _operator(ufunc_name, order):
    def method(self, *other):
        if other and not isinstance(other[0], (ndarray, np.ndarray, list, *SCALARS)):
            return NotImplemented
        return order(getattr(sys.modules["cupy"], ufunc_name), self, *other)

    return method


METHODS = names(
    "all any argmax argmin argsort clip compress copy cumprod cumsum diagonal dot fill flatten max "
    "mean min nonzero prod ravel repeat reshape round searchsorted squeeze std sum swapaxes take "
    "trace transpose var view"
)
COMPARISONS = {
    "eq": "equal", "ne": "not_equal", "lt": "less", "le": "less_equal", "gt": "greater",
    "ge": "greater_equal",
}  # fmt: skip
UNARY = {"neg": "negative", "pos": "positive", "abs": "absolute", "invert": "invert"}
BINARY = {
    "add": "add", "sub": "subtract", "mul": "multiply", "truediv": "divide", "mod": "remainder",
    "floordiv": "floor_divide", "pow": "power", "lshift": "left_shift", "rshift": "right_shift",
    "and": "bitwise_and", "or": "bitwise_or", "xor": "bitwise_xor", "matmul": "matmul",
    "divmod": "divmod",
}  # fmt: skip

for _name in ("shape", "dtype", "ndim", "size", "strides", "itemsize", "nbytes"):
    setattr(ndarray, _name, property(lambda self, name=_name: getattr(self._values, name)))
for _name in METHODS:
    setattr(ndarray, _name, _method(_name))
for _name, _ufunc in (COMPARISONS | UNARY | BINARY).items():
    setattr(ndarray, f"__{_name}__", _operator(_ufunc, lambda f, *operands: f(*operands)))
for _name, _ufunc in BINARY.items():
    setattr(ndarray, f"__r{_name}__", _operator(_ufunc, lambda f, a, b: f(b, a)))
    setattr(ndarray, f"__i{_name}__", _operator(_ufunc, lambda f, a, b: f(a, b, out=a)))
