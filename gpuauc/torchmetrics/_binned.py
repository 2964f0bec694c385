"""``thresholds=``: keep only how many thresholds each score reaches, which is its bin.

Bins rank as their scores do and repeat, so an accumulator holds them exactly in fixed memory. The
thresholds are probabilities, and a later row may show that all the scores were logits. So there are
two accumulators: one bins the scores as given, and the other their sigmoid or softmax.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from gpuauc._backends.cpu import CPU
from gpuauc._backends.keys import FLOAT32
from gpuauc._inputs.options import read_count
from gpuauc._streams.accumulator import Accumulator
from gpuauc._streams.matrix_state import MatrixState
from gpuauc._streams.options import MIN_BYTES_PER_COLUMN
from gpuauc._streams.state import State
from gpuauc._torch import untraced
from gpuauc.torchmetrics._job import Job
from gpuauc.torchmetrics._store import (
    HIGHEST_PROBABILITY,
    LOWEST_PROBABILITY,
    Store,
    score_range,
    with_options,
)

_AS_GIVEN, _NORMALIZED = "as_given", "normalized"
_BYTES_PER_BIN = 128  # so much that no two bins are ever merged
_LEAST_BYTES = 1 << 20  # with less, rows would be counted every few batches
MAX_THRESHOLDS = 2**24 - 1  # a bin is a float32


def read_thresholds(given: Any) -> Tensor | None:
    if given is None:
        return None
    if not hasattr(given, "__len__"):
        count = read_count("thresholds", given, 2, MAX_THRESHOLDS)
        return torch.linspace(0, 1, count, device="cpu")
    thresholds = torch.as_tensor(given, device="cpu").detach()
    thresholds = thresholds.to(torch.promote_types(thresholds.dtype, torch.float32), copy=True)
    is_sound = ((thresholds >= 0) & (thresholds <= 1)) | (thresholds == math.inf)
    if not (thresholds.ndim == 1 and 0 < len(thresholds) <= MAX_THRESHOLDS and is_sound.all()):
        raise ValueError(
            "thresholds must be a count, or a 1-D list or tensor of probabilities in [0, 1], even "
            f"if the scores are logits. It is {given!r:.200}."
        )
    return thresholds


def edges_of(thresholds: Tensor) -> Tensor:
    """The different thresholds, ascending. Bin ``k`` holds the scores that reach ``k`` of them."""
    edges: Tensor = torch.unique(thresholds)
    return edges


class BinnedStore(Store):
    torchmetrics_states = ("confmat",)
    thresholds: Tensor

    def __init__(self, template: Accumulator, thresholds: Tensor) -> None:
        self._edges = edges_of(thresholds)  # on the device of the last batch
        super().__init__(template, thresholds)

    def _empty_accumulators(self) -> dict[str, Accumulator]:
        per_column = MIN_BYTES_PER_COLUMN + _BYTES_PER_BIN * len(self._edges)
        max_bytes = max(_LEAST_BYTES, per_column * (self.options.n_columns or 1))
        softmax = False if self.options.num_classes else None
        names = {None: (_NORMALIZED, _AS_GIVEN), True: (_NORMALIZED,), False: (_AS_GIVEN,)}
        return {
            name: with_options(self.template, softmax=softmax, max_bytes=max_bytes)
            for name in names[self.options.softmax]
        }

    @untraced
    def update(self, preds: Tensor, target: Tensor, weights: Tensor | None) -> None:
        preds = torch.as_tensor(preds).detach()
        if self.options.task == "binary" and preds.numel() != math.prod(target.shape):
            raise ValueError(
                f"preds has shape {tuple(preds.shape)} but target has {tuple(target.shape)}. With "
                "thresholds=, pass one score for each target."
            )
        preds = preds.to(torch.promote_types(preds.dtype, self._edges.dtype)).contiguous()
        self._edges = self._edges.to(preds.device)
        # The normalized scores go first. Whatever either would refuse, they do.
        for name, accumulator in self.accumulators.items():
            if name == _NORMALIZED:
                axis = int(preds.ndim > 1)  # a batch of one row may have been squeezed
                bins = self._bins(
                    preds.softmax(axis) if self.options.num_classes else preds.sigmoid()
                )
            else:
                is_logit = (preds < LOWEST_PROBABILITY) | (preds > HIGHEST_PROBABILITY)
                # A probability that rounds to under 0 must still reach the threshold 0.
                bins = self._bins(preds.clamp(min=0)).masked_fill_(is_logit, math.inf)
            accumulator.update(target, bins, sample_weight=weights)

    def _bins(self, scores: Tensor) -> Tensor:
        """NaN stays NaN, for the accumulator to refuse unless its row is ignored."""
        bins = torch.bucketize(scores, self._edges.to(scores.dtype), out_int32=True, right=True)
        return bins.float().masked_fill_(scores.isnan(), math.nan)

    def public_accumulator(self) -> None:
        return None

    def settled(self, job: Job) -> Accumulator:
        """This rank's bins, of the scores as given unless any of the job's rows has a logit."""
        if _AS_GIVEN not in self.accumulators:
            return self.accumulators[_NORMALIZED]
        with job.together() as highest_bins:
            state = self.accumulators[_AS_GIVEN]._stream.sound_state()
            highest_bins.append(max(score_range(state) or (0,)))
        name = _NORMALIZED if math.inf in highest_bins else _AS_GIVEN
        if name not in self.accumulators:
            raise ValueError(
                "thresholds= are probabilities, but some scores lie outside [0, 1]. If they are "
                "logits, leave out softmax=False or normalization=None. To rank them as given, "
                "leave out thresholds=."
            )
        return self.accumulators[name]

    def _merge_accumulators(self, others: Mapping[str, Accumulator]) -> None:
        if others.keys() != self.accumulators.keys():
            raise ValueError(
                "These rows come from a metric with another softmax= or normalization=. "
                "Create both alike."
            )
        super()._merge_accumulators(others)

    def add_torchmetrics_states(self, states: Mapping[str, Any]) -> None:
        """``confmat[threshold, column, target, prediction]`` counts probabilities."""
        confmat, n_columns = states["confmat"].cpu(), self.options.n_columns
        shape = (len(self.thresholds), *[n_columns] * bool(n_columns), 2, 2)
        if confmat.shape != shape:
            raise ValueError(
                f"confmat has shape {tuple(confmat.shape)}, but this metric's would be {shape}. "
                "Create it with the thresholds and the classes of the one that was saved."
            )
        if not confmat.any():
            return
        tables = confmat.reshape(len(confmat), -1, 2, 2).unbind(1)
        columns = [self._column_of(table) for table in tables]
        contents = (
            MatrixState(CPU, FLOAT32, False, 0, None, (*columns,)) if n_columns else columns[0]
        )
        for accumulator in self.accumulators.values():
            accumulator._stream.absorb(State(accumulator._stream.options, contents))

    def _column_of(self, table: Tensor) -> Any:
        """One row for each bin and class, whose weight is its count."""
        edges = self._edges.cpu()
        reaching = table.new_zeros(len(edges) + 2, 2)
        reaching[0] = table[0].sum(1)
        reaching[torch.bucketize(self.thresholds, edges, right=True)] = table[:, :, 1]
        counts = -reaching.diff(dim=0)
        bins, labels = torch.meshgrid(torch.arange(len(counts)), torch.arange(2), indexing="ij")
        column = Accumulator(device="cpu")
        column.update(labels.flatten(), bins.flatten().float(), sample_weight=counts.flatten())
        return column._stream.state().contents
