"""Choose the backend for a call."""

from __future__ import annotations

import contextlib
import functools
import importlib
import re
from typing import Any, NamedTuple

from gpuauc._backends import tuning
from gpuauc._backends.cpu import CPU
from gpuauc._backends.protocol import Backend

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
    """Say whether ``device="cuda"`` works here, by computing a small AUC on the GPU.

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
        return _roomy_gpu(cells) if cells >= tuning.GPU_AUTO_CELLS and _has_gpu() else CPU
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


@functools.cache
def _cuda() -> Any:
    return importlib.import_module("gpuauc._backends.cuda")


@functools.cache
def _has_gpu() -> bool:
    return gpu_status().usable


def _roomy_gpu(cells: int) -> Backend:
    """The current GPU if any method is sure to fit there, or else the CPU."""
    with contextlib.suppress(RuntimeError, MemoryError):  # CUDA does not survive a fork
        if _cuda().free_bytes() >= _MOST_BYTES_PER_CELL * cells:
            return select_backend("cuda")
    return CPU


def _explain(error: Exception) -> str:
    reason = f"{type(error).__name__}: {str(error).strip()}".rstrip(".")
    return (
        f"No usable GPU ({reason}). It takes an NVIDIA card, its driver, and CuPy 14.1 or later "
        'with NVRTC: install gpuauc with the extra "cuda12" or "cuda13", to match the CUDA '
        'version that nvidia-smi shows. Or pass device="cpu".'
    )
