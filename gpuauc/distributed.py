"""Exact results over the ranks of a ``torch.distributed`` job, on NCCL or gloo.

Every rank of the group must make the same call. Without a process group, the job is this process.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sized
from typing import Any, Literal

import torch.distributed as dist
from torch.utils.data import DistributedSampler

from gpuauc._metrics.average_precision import AVERAGE_PRECISION
from gpuauc._metrics.averaging import Average, Question, Undefined
from gpuauc._metrics.roc_auc import (
    roc_auc_up_to,
)
from gpuauc._ranks import agreement
from gpuauc._ranks.collectives import Ranks
from gpuauc._streams.accumulator import Accumulator

__all__ = ["EvalSampler", "average_precision", "gather", "roc_auc"]


def roc_auc(
    acc: Accumulator,
    group: dist.ProcessGroup | None = None,
    *,
    average: Average = "macro",
    max_fpr: float | None = None,
    multi_class: Literal["ovr", "ovo"] = "ovr",
    undefined: Undefined = "keep",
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
    return _answer(
        acc, group, lambda: Question(roc_auc_up_to(max_fpr), average, undefined, multi_class)
    )


def average_precision(
    acc: Accumulator,
    group: dist.ProcessGroup | None = None,
    *,
    average: Average = "macro",
    undefined: Undefined = "keep",
) -> Any:
    """Average precision of all ranks' rows, the same on every rank. See `roc_auc`."""
    return _answer(acc, group, lambda: Question(AVERAGE_PRECISION, average, undefined))


def gather(acc: Accumulator, group: dist.ProcessGroup | None = None) -> Accumulator:
    """A new accumulator with all ranks' rows, on every rank: for curves and intervals."""
    return agreement.gather(Ranks(group), acc) if _is_distributed() else acc.__copy__()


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
        ranks = Ranks(group) if _is_distributed() else None
        rank, size = (ranks.rank, ranks.size) if ranks else (0, 1)
        # As a DistributedSampler, it is not sharded a second time by Lightning.
        super().__init__(dataset, size, rank, shuffle=False)  # type: ignore[arg-type]
        self._indices = range(rank, len(dataset), size)
        self.num_samples, self.total_size = len(self._indices), len(dataset)

    def __iter__(self) -> Iterator[int]:
        return iter(self._indices)


def _is_distributed() -> bool:
    return dist.is_available() and dist.is_initialized()


def _answer(acc: Accumulator, group: dist.ProcessGroup | None, ask: Callable[[], Question]) -> Any:
    """The question is made late, so that one rank's bad keyword raises on all of them."""
    return agreement.answer(Ranks(group), acc, ask) if _is_distributed() else acc._answer(ask())
