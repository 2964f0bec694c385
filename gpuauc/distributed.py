"""Exact results over the ranks of a ``torch.distributed`` job, on NCCL or gloo.

Every rank of the group must make the same call. Without a process group, the job is this process.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, Literal

import torch.distributed as dist

from gpuauc._evaluation.evaluation import Evaluation
from gpuauc._grouped import GroupedScores
from gpuauc._inputs.entry_point import without_moving
from gpuauc._metrics.average_precision import AVERAGE_PRECISION
from gpuauc._metrics.averaging import Average, Question, Undefined
from gpuauc._metrics.roc_auc import roc_auc_up_to
from gpuauc._pairs.counting import Team
from gpuauc._pairs.evaluation import Similarity, read_job
from gpuauc._ranks import answers
from gpuauc._ranks.collectives import Ranks, is_distributed
from gpuauc._ranks.pairs import evaluation_over_ranks
from gpuauc._ranks.sampler import EvalSampler
from gpuauc._streams.accumulator import Accumulator
from gpuauc._torch import untraced

__all__ = [
    "EvalSampler",
    "average_precision",
    "evaluate_pairs",
    "gather",
    "grouped_average_precision",
    "grouped_roc_auc",
    "roc_auc",
]


@untraced
def roc_auc(
    acc: Accumulator,
    group: dist.ProcessGroup | None = None,
    *,
    average: Average = "macro",
    max_fpr: float | None = None,
    multi_class: Literal["ovr", "ovo"] = "ovr",
    undefined: Undefined = "keep",
) -> Any:
    """ROC AUC of all ranks' rows, the same on every rank. No rank has to hold all the rows.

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


@untraced
def average_precision(
    acc: Accumulator,
    group: dist.ProcessGroup | None = None,
    *,
    average: Average = "macro",
    undefined: Undefined = "keep",
) -> Any:
    """Average precision of all ranks' rows, the same on every rank. See `roc_auc`."""
    return _answer(acc, group, lambda: Question(AVERAGE_PRECISION, average, undefined))


@untraced
def grouped_roc_auc(
    acc: Accumulator, group: dist.ProcessGroup | None = None, *, max_fpr: float | None = None
) -> GroupedScores:
    """The ROC AUC within each group of rows, which may span ranks. Every rank gets every value.

    Parameters
    ----------
    acc : Accumulator
        This rank's rows, from an accumulator with ``grouped=True``.
    group : torch.distributed.ProcessGroup, optional
        The ranks that take part; by default, all.
    max_fpr : float, optional
        As for `gpuauc.grouped_roc_auc`.

    Examples
    --------
    >>> import gpuauc, gpuauc.distributed
    >>> acc = gpuauc.Accumulator(grouped=True)
    >>> acc.update([0, 1, 1, 0], [1, 2, 3, 4], groups=[7, 7, 9, 9])
    >>> gpuauc.distributed.grouped_roc_auc(acc).mean()
    0.5
    """
    return _scores_by_group(acc, group, lambda: Question(roc_auc_up_to(max_fpr)))


@untraced
def grouped_average_precision(
    acc: Accumulator, group: dist.ProcessGroup | None = None
) -> GroupedScores:
    """The average precision within each group of rows. See `grouped_roc_auc`."""
    return _scores_by_group(acc, group, lambda: Question(AVERAGE_PRECISION))


@untraced
def gather(acc: Accumulator, group: dist.ProcessGroup | None = None) -> Accumulator:
    """A new accumulator with all ranks' rows, on every rank: for curves and intervals."""
    return answers.gather(Ranks(group), acc) if is_distributed() else acc.__copy__()


@untraced
def evaluate_pairs(
    embeddings: Any,
    ids: Any,
    group: dist.ProcessGroup | None = None,
    *,
    gallery: Any = None,
    gallery_ids: Any = None,
    similarity: Similarity = "cosine",
    thresholds: Any = None,
    device: str = "auto",
    progress: bool = False,
) -> Evaluation:
    """`gpuauc.evaluate_pairs`, with the work shared among the ranks and the result on each.

    Every rank passes all the embeddings, in one order. ``device="auto"`` computes where they lie,
    and only the group's first rank shows ``progress``.
    """
    arguments = embeddings, ids, gallery, gallery_ids, similarity, thresholds
    place = without_moving(device, embeddings, gallery)
    job = functools.partial(read_job, *arguments, place, progress)
    return evaluation_over_ranks(Ranks(group), job) if is_distributed() else job().run(Team())


def _answer(acc: Accumulator, group: dist.ProcessGroup | None, ask: Callable[[], Question]) -> Any:
    """The question is made late, so that one rank's bad keyword raises on all of them."""
    return answers.answer(Ranks(group), acc, ask) if is_distributed() else acc._answer(ask())


def _scores_by_group(
    acc: Accumulator, group: dist.ProcessGroup | None, ask: Callable[[], Question]
) -> GroupedScores:
    if is_distributed():
        return answers.scores_by_group(Ranks(group), acc, ask)
    return acc._scores_by_group(ask().metric)
