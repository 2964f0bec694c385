"""Choose the backend for a call."""

from __future__ import annotations

import contextlib
import functools
import importlib
import re
import sys
from typing import Any, NamedTuple

from gpuauc._backends import tuning
from gpuauc._backends.cpu import CPU
from gpuauc._backends.protocol import Backend
from gpuauc._backends.types import UnsuitableGpuError

_MOST_BYTES_PER_CELL = 128  # input, scratch and results


class Origin(NamedTuple):
    """Where the user's arrays lie."""

    library: str = "numpy"  # or "torch", "cupy", "jax"
    gpu: int | None = None


HOST = Origin()


class GpuStatus(NamedTuple):
    """Whether a GPU can be used, with its name or else the reason and the remedy."""

    usable: bool
    description: str


def gpu_status() -> GpuStatus:
    """Say whether ``device="cuda"`` works here, by running a sort and a small AUC on the GPU.

    Returns
    -------
    GpuStatus
        ``usable``, and a ``description`` that names the card or says what to install.
    """
    try:
        cuda = _cuda()
        cuda.backend(cuda.current_device(), HOST.library)
        return GpuStatus(True, cuda.describe(cuda.current_device()))
    except Exception as error:  # CuPy's failures share no narrower base
        return GpuStatus(False, _explain(error))


def select_backend(device: object, origin: Origin = HOST, cells: int = 0) -> Backend:
    """The backend that ``device`` names for ``cells`` scores that lie at ``origin``."""
    name = str(device)  # a torch.device too
    if name == "cpu":
        return CPU
    if name == "auto" and origin.gpu is None:
        return _roomy_gpu(cells) if _repays_moving(cells) else CPU
    if name not in ("auto", "cuda") and not re.fullmatch(r"cuda:\d+", name):
        raise ValueError(f'device must be "auto", "cpu", "cuda" or "cuda:N", not {device!r}.')
    number = int(name.removeprefix("cuda:")) if ":" in name else origin.gpu
    try:
        cuda = _cuda()
        gpu: Backend = cuda.backend(
            cuda.current_device() if number is None else number, origin.library
        )
    except MemoryError:
        raise
    except Exception as error:
        raise RuntimeError(f"device={device!r} cannot be used. {_explain(error)}") from error
    return gpu


def on_gpu(number: int) -> contextlib.AbstractContextManager[None]:
    """Make a GPU current for CuPy, without starting CUDA on any other."""
    context: contextlib.AbstractContextManager[None] = _cuda().on_device(number)
    return context


@functools.cache
def _cuda() -> Any:
    return importlib.import_module("gpuauc._backends.cuda")


def _repays_moving(cells: int) -> bool:
    """Starting CUDA takes time and some of the card's memory, in every process."""
    if cells < tuning.GPU_AUTO_CELLS:
        return False
    if cells >= tuning.GPU_START_CELLS:
        return _has_cupy()
    torch = sys.modules.get("torch")
    may_use_gpu = "cupy" in sys.modules or (torch is not None and torch.cuda.is_initialized())
    return may_use_gpu and _has_cupy() and _cuda().has_context()


def _roomy_gpu(cells: int) -> Backend:
    """The current GPU if it works and any method is sure to fit there, or else the CPU."""
    with contextlib.suppress(RuntimeError, MemoryError):  # no driver, a forked child, a full card
        cuda = _cuda()
        if _works(cuda.current_device()) and cuda.free_bytes() >= _MOST_BYTES_PER_CELL * cells:
            return select_backend("cuda")
    return CPU


@functools.cache
def _has_cupy() -> bool:
    try:
        _cuda()
    except Exception:  # a broken install can fail in any way
        return False
    return True


@functools.cache
def _works(number: int) -> bool:
    """A failure is slow, so it is remembered. A full card raises, and is tried again later."""
    try:
        select_backend(f"cuda:{number}")
    except RuntimeError:
        return False
    return True


def _explain(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return str(error)
    if isinstance(error, UnsuitableGpuError):
        return f'{error} Or pass device="cpu".'
    reason = f"{type(error).__name__}: {str(error).strip()}".rstrip(".")
    return (
        f"No usable GPU ({reason}). It takes an NVIDIA card, its driver, and CuPy 14.1 or later "
        'with NVRTC: install gpuauc with the extra "cuda13", or with "cuda12" if the card is a '
        'V100, nvidia-smi shows CUDA 12, or PyTorch is built for CUDA 12. Or pass device="cpu".'
    )
