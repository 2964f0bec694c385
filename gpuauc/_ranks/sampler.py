"""Shard a data set so that every row counts once."""

from __future__ import annotations

import inspect
import traceback
from collections.abc import Iterator, Sized

import torch.distributed as dist
from torch.utils.data import DistributedSampler

from gpuauc._inputs.libraries import belongs_to
from gpuauc._ranks.collectives import is_distributed, rank_and_size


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

    __module__ = "gpuauc.distributed"

    def __init__(self, dataset: Sized, group: dist.ProcessGroup | None = None) -> None:
        rank, size = rank_and_size(group) if is_distributed() else (0, 1)
        # As a DistributedSampler, it is not sharded a second time by Lightning.
        super().__init__(dataset, size, rank, shuffle=False)  # type: ignore[arg-type]
        self._indices = range(rank, len(dataset), size)
        self.num_samples, self.total_size = len(self._indices), len(dataset)

    def __iter__(self) -> Iterator[int]:
        if is_distributed() and dist.get_world_size() > 1 and _is_sharded_by_accelerate():
            raise ValueError(
                "Accelerate's prepare() has sharded this DataLoader, which EvalSampler does "
                "already, so rows would be left out or repeated. Leave this loader out of "
                "prepare(), and move each batch with .to(accelerator.device)."
            )
        return iter(self._indices)


def _is_sharded_by_accelerate() -> bool:
    """It wraps the loader without telling the sampler, so only the callers show it."""
    module, sharders = "accelerate.data_loader", ("BatchSamplerShard", "DataLoaderDispatcher")
    return any(
        belongs_to(frame.f_locals.get("self"), module, *sharders)
        for frame, _ in traceback.walk_stack(inspect.currentframe())
        if frame.f_globals.get("__name__") == module
    )
