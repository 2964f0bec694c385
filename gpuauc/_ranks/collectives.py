"""The collectives of a ``torch.distributed`` group, for either backend's arrays."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from torch.utils.dlpack import from_dlpack

from gpuauc._backends.keys import Array
from gpuauc._backends.protocol import Backend


class Ranks:
    """Every rank makes the same calls. Arrays travel as bytes: NCCL lacks most unsigned types."""

    def __init__(self, group: dist.ProcessGroup | None) -> None:
        self._group = group
        self.rank, self.size = dist.get_rank(group), dist.get_world_size(group)
        if self.rank < 0:
            raise ValueError(
                f"Rank {dist.get_rank()} is not in this group. Call on its ranks only."
            )
        on_gpu = "nccl" in dist.get_backend_config(group)
        self._device = torch.device(f"cuda:{torch.cuda.current_device()}" if on_gpu else "cpu")

    def gather_objects(self, value: Any) -> list[Any]:
        """Every rank's small value."""
        values: list[Any] = [None] * self.size
        dist.all_gather_object(values, value, self._group)
        return values

    def broadcast_object(self, value: Any, source: int) -> Any:
        """The value of rank ``source``."""
        values, ranks = [value], dist.get_process_group_ranks(self._group or dist.group.WORLD)
        dist.broadcast_object_list(values, ranks[source], self._group)
        return values[0]

    def gather(self, array: Array) -> Array:
        """Every rank's NumPy array, stacked."""
        ours = torch.tensor(array.reshape(-1).view(np.uint8), device=self._device)
        everyones = ours.new_empty(self.size, len(ours))
        dist.all_gather(list(everyones), ours, self._group)
        return everyones.cpu().numpy().view(array.dtype).reshape(self.size, *array.shape)

    def sum(self, backend: Backend, array: Array) -> Array:
        tensor = self._tensor(backend, array, array.dtype)
        dist.all_reduce(tensor, group=self._group)
        return self._array(backend, tensor, array.dtype)

    def exchange(self, backend: Backend, arrays: list[Array], cuts: list[int]) -> list[Array]:
        """Send ``array[cuts[r]:cuts[r + 1]]`` to rank r; join what comes, in the ranks' order."""
        sent = [stop - start for start, stop in itertools.pairwise(cuts)]
        counts = torch.empty(self.size, dtype=torch.int64, device=self._device)
        dist.all_to_all_single(counts, counts.new_tensor(sent), group=self._group)
        received, results = counts.tolist(), []
        for array in arrays:
            ours = self._tensor(backend, array, np.uint8)
            theirs = ours.new_empty(sum(received) * array.itemsize)
            inward, outward = ([n * array.itemsize for n in side] for side in (received, sent))
            dist.all_to_all_single(theirs, ours, inward, outward, group=self._group)
            results.append(self._array(backend, theirs, array.dtype))
        return results

    def _is_shared_with(self, backend: Backend) -> bool:
        return backend.name == str(self._device)

    def _tensor(self, backend: Backend, array: Array, dtype: Any) -> torch.Tensor:
        if array.size and self._is_shared_with(backend):
            return from_dlpack(array.view(dtype))
        return torch.from_numpy(backend.to_host(array).view(dtype)).to(self._device)

    def _array(self, backend: Backend, tensor: torch.Tensor, dtype: Any) -> Array:
        if not tensor.numel():
            return backend.xp.empty(0, dtype)
        if self._is_shared_with(backend):
            return backend.asarray(tensor).view(dtype)
        return backend.asarray(tensor.cpu().numpy().view(dtype))
