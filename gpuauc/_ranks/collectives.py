"""The collectives of a ``torch.distributed`` group, for either backend's arrays.

A rank that fails between two collectives would leave the others waiting in the second. So for each
one, a rank first makes its buffers and then checks in. One that has failed checks in its error.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from torch.utils.dlpack import from_dlpack

from gpuauc._backends.cpu import CPU
from gpuauc._backends.keys import Array
from gpuauc._backends.protocol import Backend
from gpuauc._ranks import parcels

_HOST = torch.device("cpu")

# gloo fills its results in another thread, where PyTorch 2.4 refuses to write to inference tensors.
_outside_inference_mode = torch.inference_mode(False)


def is_distributed() -> bool:
    return dist.is_available() and dist.is_initialized()


def rank_and_size(group: dist.ProcessGroup | None) -> tuple[int, int]:
    if (rank := dist.get_rank(group)) < 0:
        raise ValueError(f"Rank {dist.get_rank()} is not in this group. Call on its ranks only.")
    return rank, dist.get_world_size(group)


class Ranks:
    """Every rank makes the same calls. Arrays travel as bytes: NCCL lacks most unsigned types."""

    def __init__(self, group: dist.ProcessGroup | None) -> None:
        self._group = group
        self.rank, self.size = rank_and_size(group)
        transports = dist.get_backend_config(group)  # such as "cpu:gloo,cuda:nccl"
        self._has_nccl = "nccl" in transports
        self._device = self._gpu if self._has_nccl and "cpu:" not in transports else _HOST
        self._is_in_step = True  # False once all ranks are raising, or the transport has failed

    # Staying in step

    @_outside_inference_mode
    def check_in(self, values: Sequence[Any] = (), error: Exception | None = None) -> list[Any]:
        """All ranks' small ``values``, joined. If any rank has an ``error``, all raise."""
        news: list[Any] = [(None, ())] * self.size
        ours = None if error is None else (_kind_of(error), str(error))
        with self._communicating():
            has_news = torch.tensor([bool(values or ours)], dtype=torch.int32, device=self._device)
            dist.all_reduce(has_news, dist.ReduceOp.MAX, self._group)
            if has_news.item():
                with torch.cuda.device(-1 if self._device is _HOST else self._device):
                    dist.all_gather_object(news, (ours, values), self._group)
            if error is not None and all(failure == ours for failure, _ in news):
                raise error
            for number, (failure, _) in enumerate(news):
                if failure:
                    raise failure[0](f"On rank {number}: {failure[1]}") from error
        return [value for _, theirs in news for value in theirs]

    def report(self, error: Exception) -> None:
        """Raise on every rank, unless they all know of this error already."""
        if self._is_in_step:
            self.check_in(error=error)

    # Values on the host

    def gather_objects(self, value: Any) -> list[Any]:
        """Every rank's small value."""
        return self.check_in([value])

    @_outside_inference_mode
    def gather(self, array: Array) -> Array:
        """Every rank's NumPy array, stacked."""
        ours = torch.tensor(array.reshape(-1).view(np.uint8), device=self._device)
        everyones = ours.new_empty(self.size, len(ours))
        with self._checked_in():
            dist.all_gather(list(everyones), ours, self._group)
        return everyones.cpu().numpy().view(array.dtype).reshape(self.size, *array.shape)

    def gather_results(self, value: Any) -> list[Any]:
        """Every rank's value, which may hold large NumPy arrays."""
        return self.exchange_objects(CPU, [value] * self.size)

    # Rows. Call these inside ``with backend:``.

    @_outside_inference_mode
    def sum(self, backend: Backend, array: Array) -> Array:
        """The sum of every rank's array, which it may use up."""
        tensor = _tensor(backend, array, array.dtype, self._device_for(backend))
        with self._checked_in():
            dist.all_reduce(tensor, group=self._group)
        return _array(backend, tensor, array.dtype)

    def exchange(self, backend: Backend, arrays: list[Array], cuts: list[list[int]]) -> list[Array]:
        """Send each array's part from its r-th cut to rank r. Join what comes, in rank order."""
        return self._all_to_all(backend, arrays, np.diff(cuts))[0]

    def exchange_objects(self, backend: Backend, values: Sequence[Any]) -> list[Any]:
        """Send ``values[r]`` to rank r, and return what each rank sent here. See `parcels`."""
        buffer, sizes = parcels.pack(backend, values)
        (buffer,), (sizes,) = self._all_to_all(backend, [buffer], np.array([sizes]))
        return parcels.unpack(backend, buffer, sizes)

    def broadcast_objects(self, backend: Backend, value: Any) -> Iterator[Any]:
        """Every rank's value, each fetched only when it is asked for. See `parcels`."""
        ours, own_size = parcels.pack(backend, [value])
        device = self._device_for(backend)
        for source, size in enumerate(self.gather(np.array(own_size)).reshape(-1).tolist()):
            if source == self.rank:
                self._broadcast(backend, ours, size, source, device)
                yield value
            else:
                theirs = self._broadcast(backend, None, size, source, device)
                yield parcels.unpack(backend, _array(backend, theirs, np.uint8), [size])[0]

    @_outside_inference_mode
    def _all_to_all(
        self, backend: Backend, arrays: list[Array], counts: Array
    ) -> tuple[list[Array], list[list[int]]]:
        """``counts`` has each array's items for each rank. Also returns the bytes from each."""
        device = self._device_for(backend)
        sent = (counts * [[array.itemsize] for array in arrays]).tolist()
        outward = torch.tensor(sent, dtype=torch.int64, device=self._device).T.contiguous()
        inward = torch.empty_like(outward)
        with self._checked_in():
            dist.all_to_all_single(inward, outward, group=self._group)
        received = inward.T.tolist()
        ours = [_tensor(backend, array, np.uint8, device) for array in arrays]
        theirs = [_empty(sum(sizes), device) for sizes in received]
        with self._checked_in():
            for into, out_of, sizes_in, sizes_out in zip(theirs, ours, received, sent, strict=True):
                dist.all_to_all_single(into, out_of, sizes_in, sizes_out, self._group)
        pairs = zip(theirs, arrays, strict=True)
        return [_array(backend, tensor, array.dtype) for tensor, array in pairs], received

    @_outside_inference_mode
    def _broadcast(
        self, backend: Backend, ours: Array | None, size: int, source: int, device: torch.device
    ) -> torch.Tensor:
        tensor = _empty(size, device) if ours is None else _tensor(backend, ours, np.uint8, device)
        in_job = dist.get_process_group_ranks(self._group or dist.group.WORLD)[source]
        with self._checked_in():
            dist.broadcast(tensor, in_job, self._group)
        return tensor

    @functools.cached_property
    def _gpu(self) -> torch.device:
        """The job's own GPU. Asking for the current one starts CUDA, so it is asked for late."""
        groups = self._group, dist.group.WORLD
        bound = [group.bound_device_id for group in groups if group and group.bound_device_id]
        return bound[0] if bound else torch.device("cuda", torch.cuda.current_device())

    def _device_for(self, backend: Backend) -> torch.device:
        """All ranks must use one transport. Given both, NCCL is for rows that all lie on GPUs."""
        has_both = self._has_nccl and self._device is _HOST
        if has_both and self.gather(np.array(backend.name != str(_HOST))).all():
            return self._gpu
        return self._device

    @contextlib.contextmanager
    def _checked_in(self) -> Iterator[None]:
        self.check_in()
        with self._communicating():
            yield

    @contextlib.contextmanager
    def _communicating(self) -> Iterator[None]:
        self._is_in_step = False
        yield
        self._is_in_step = True


def _kind_of(error: Exception) -> type[Exception]:
    """A built-in class, which every rank can raise with a message of its own."""
    if isinstance(error, torch.cuda.OutOfMemoryError):
        return MemoryError
    kinds = ValueError, TypeError, MemoryError
    return next((kind for kind in kinds if isinstance(error, kind)), RuntimeError)


def _empty(size: int, device: torch.device) -> torch.Tensor:
    if device is _HOST:  # NumPy raises MemoryError, where PyTorch has only a RuntimeError
        return torch.from_numpy(np.empty(size, np.uint8))
    return torch.empty(size, dtype=torch.uint8, device=device)


def _tensor(backend: Backend, array: Array, dtype: Any, device: torch.device) -> torch.Tensor:
    if array.size and backend.name == str(device):
        return from_dlpack(array.view(dtype))
    return torch.from_numpy(backend.to_host(array).view(dtype)).to(device)


def _array(backend: Backend, tensor: torch.Tensor, dtype: Any) -> Array:
    if not tensor.numel():
        return backend.xp.empty(0, dtype)
    if backend.name == str(tensor.device):
        return backend.asarray(tensor).view(dtype)
    return backend.asarray(tensor.cpu().numpy().view(dtype))
