"""Exact results over the ranks of a ``torch.distributed`` job, on NCCL or gloo.

Every rank of the group must make the same call. Without a process group, the job is this process.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sized
from typing import Any, Literal

import numpy as np
import torch
import torch.distributed as dist
from torch.utils.data import DistributedSampler
from torch.utils.dlpack import from_dlpack

from gpuauc._backends.keys import Array
from gpuauc._backends.protocol import Backend
from gpuauc._metrics.scores import Average
from gpuauc._ranks import agreement as cluster
from gpuauc._streams.accumulator import Accumulator, Keeping
from gpuauc._streams.questions import Question

__all__ = ["EvalSampler", "average_precision", "gather", "roc_auc"]


def roc_auc(
    acc: Accumulator,
    group: dist.ProcessGroup | None = None,
    *,
    average: Average = "macro",
    max_fpr: float | None = None,
    multi_class: Literal["ovr", "ovo"] = "ovr",
    undefined: Keeping = "keep",
) -> Any:
    """ROC AUC of all ranks' rows, the same on every rank. No rank ever holds all the rows.

    Parameters
    ----------
    acc : Accumulator
        This rank's rows, which may be none. It is left as it is.
    group : torch.distributed.ProcessGroup, optional
        By default, all ranks.
    average, max_fpr, multi_class, undefined
        As for `Accumulator.roc_auc`.

    Examples
    --------
    >>> import gpuauc, gpuauc.distributed
    >>> acc = gpuauc.Accumulator()
    >>> acc.update([0, 1, 0, 1], [1, 2, 3, 4])
    >>> gpuauc.distributed.roc_auc(acc)
    0.75
    """
    return _answer(acc, group, Question(True, average, undefined, multi_class, max_fpr))


def average_precision(
    acc: Accumulator,
    group: dist.ProcessGroup | None = None,
    *,
    average: Average = "macro",
    undefined: Keeping = "keep",
) -> Any:
    """Average precision of all ranks' rows, the same on every rank. See `roc_auc`."""
    return _answer(acc, group, Question(False, average, undefined))


def gather(acc: Accumulator, group: dist.ProcessGroup | None = None) -> Accumulator:
    """A new accumulator with all ranks' rows, on every rank: for curves and intervals."""
    return cluster.gather(_Job(group), acc) if _is_distributed() else acc.__copy__()


class EvalSampler(DistributedSampler[int]):
    """Give each row to exactly one rank, in order.

    PyTorch's ``DistributedSampler`` repeats rows to make the shards equal, so that a metric changes
    with the number of GPUs. These shards differ by up to one row, and so perhaps by one batch.

    Examples
    --------
    >>> from gpuauc.distributed import EvalSampler
    >>> list(EvalSampler(["a", "b", "c"]))
    [0, 1, 2]
    """

    def __init__(self, dataset: Sized, group: dist.ProcessGroup | None = None) -> None:
        job = _Job(group) if _is_distributed() else None
        rank, size = (job.rank, job.size) if job else (0, 1)
        # As a DistributedSampler, it is not sharded a second time by Lightning.
        super().__init__(dataset, size, rank, shuffle=False)  # type: ignore[arg-type]
        self._indices = range(rank, len(dataset), size)
        self.num_samples, self.total_size = len(self._indices), len(dataset)

    def __iter__(self) -> Iterator[int]:
        return iter(self._indices)


def _is_distributed() -> bool:
    return dist.is_available() and dist.is_initialized()


def _answer(acc: Accumulator, group: dist.ProcessGroup | None, question: Question) -> Any:
    return (
        cluster.answer(_Job(group), acc, question) if _is_distributed() else acc._answer(question)
    )


class _Job:
    """See ``cluster.Job``. Arrays travel as bytes, since NCCL lacks most unsigned types."""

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
        values: list[Any] = [None] * self.size
        dist.all_gather_object(values, value, self._group)
        return values

    def broadcast_object(self, value: Any, source: int) -> Any:
        values, ranks = [value], dist.get_process_group_ranks(self._group or dist.group.WORLD)
        dist.broadcast_object_list(values, ranks[source], self._group)
        return values[0]

    def gather(self, array: Array) -> Array:
        ours = torch.tensor(array.reshape(-1).view(np.uint8), device=self._device)
        everyones = ours.new_empty(self.size, len(ours))
        dist.all_gather(list(everyones), ours, self._group)
        return everyones.cpu().numpy().view(array.dtype).reshape(self.size, *array.shape)

    def sum(self, backend: Backend, array: Array) -> Array:
        tensor = self._tensor(backend, array, array.dtype)
        dist.all_reduce(tensor, group=self._group)
        return self._array(backend, tensor, array.dtype)

    def exchange(self, backend: Backend, arrays: list[Array], cuts: list[int]) -> list[Array]:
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
        return backend.xp is not np and backend.name == str(self._device)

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
