"""Keep every row, and decide at the end whether the scores were logits."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torchmetrics.utilities.data import dim_zero_cat

from gpuauc._streams.accumulator import Accumulator
from gpuauc._streams.matrix_state import MatrixState
from gpuauc._streams.state import State
from gpuauc._torch import untraced
from gpuauc.torchmetrics._job import ALONE, Job
from gpuauc.torchmetrics._store import (
    HIGHEST_PROBABILITY,
    LOWEST_PROBABILITY,
    MAIN,
    Store,
    score_range,
    with_options,
)

# torchmetrics saves probabilities even if it was given logits. Its rows wait in both forms, until
# our own show which one they must be ranked beside.
_SAVED_PROBABILITIES, _SAVED_LOGITS = "saved_probabilities", "saved_logits"


class ExactStore(Store):
    torchmetrics_states = "preds", "target"

    @property
    def _decides(self) -> bool:
        """Whether a softmax depends on the scores. A sigmoid would change no ranking."""
        return bool(self.options.num_classes) and self.options.softmax is None

    def _empty_accumulators(self) -> dict[str, Accumulator]:
        if self._decides and self.options.max_bytes is None:
            return {MAIN: with_options(self.template, softmax=False)}
        return super()._empty_accumulators()

    def update(self, preds: Tensor, target: Tensor, weights: Tensor | None) -> None:
        if self.options.max_bytes and self._decides:
            self._update_bounded(preds, target, weights)
        else:
            self.accumulators[MAIN].update(target, preds, sample_weight=weights)

    @untraced
    def _update_bounded(self, preds: Tensor, target: Tensor, weights: Tensor | None) -> None:
        """These rows will not stay whole, so the first ones decide.

        If they are probabilities, the accumulator refuses any logits that follow.
        """
        accumulator = self.accumulators[MAIN]
        if accumulator._stream.store is None:
            first = with_options(accumulator, softmax=False, max_bytes=None)
            first.update(target, preds, sample_weight=weights)
            if score_range(first._stream.sound_state()) is None:
                return
            if _holds_logits(first):
                self.accumulators[MAIN] = accumulator = _with_softmax(accumulator)
        accumulator.update(target, preds, sample_weight=weights)

    def public_accumulator(self) -> Accumulator:
        return self.settled(ALONE)

    def settled(self, job: Job) -> Accumulator:
        """This rank's rows, to be ranked as all the job's rows call for."""
        accumulator, has_saved = self.accumulators[MAIN], _SAVED_LOGITS in self.accumulators
        if not self._decides:
            with job.together() as ranks_with_saved:
                ranks_with_saved.append(has_saved)
            if not any(ranks_with_saved):
                return accumulator
        with job.together() as ranks_with_logits:
            ranks_with_logits.append(_holds_logits(accumulator))
        is_logits = any(ranks_with_logits)
        with job.together():
            if is_logits and self._decides:  # for good, since more rows cannot undo it
                self.accumulators[MAIN] = accumulator = _with_softmax(accumulator)
            if has_saved:
                saved = self.accumulators[_SAVED_LOGITS if is_logits else _SAVED_PROBABILITIES]
                accumulator = accumulator.__copy__()
                accumulator.merge(saved)
        return accumulator

    def add_torchmetrics_states(self, states: Mapping[str, Any]) -> None:
        if not len(states["preds"]):
            return
        preds, target = (dim_zero_cat(states[name]) for name in self.torchmetrics_states)
        preds = preds.to(torch.promote_types(preds.dtype, torch.float32))
        if (n_classes := self.options.num_classes) and preds.ndim == 1:  # flat, for "micro"
            preds, target = preds.view(-1, n_classes), target.view(-1, n_classes).argmax(1)
        as_given = self._empty[MAIN]._empty_twin()
        as_logits = _with_softmax(as_given) if self._decides else as_given._empty_twin()
        as_given.update(target, preds)
        as_logits.update(target, preds.log() if n_classes else preds.logit())
        self._merge_accumulators({_SAVED_PROBABILITIES: as_given, _SAVED_LOGITS: as_logits})

    def _merge_accumulators(self, others: Mapping[str, Accumulator]) -> None:
        for name, theirs in others.items():
            ours = self.accumulators.get(name) or theirs._empty_twin()
            if self._decides and (ours._stream.options.softmax or theirs._stream.options.softmax):
                ours, theirs = _with_softmax(ours), _with_softmax(theirs)
            ours.merge(theirs)
            self.accumulators[name] = ours


def _holds_logits(accumulator: Accumulator) -> bool:
    state = accumulator._stream.sound_state()
    if state.options.softmax:
        return True
    if state.options.num_classes and state.is_split:
        return bool(state.n_not_summing)
    lowest, highest = score_range(state) or (0, 1)
    return lowest < LOWEST_PROBABILITY or highest > HIGHEST_PROBABILITY


def _with_softmax(accumulator: Accumulator) -> Accumulator:
    """The same multi-class rows, which are not copied, ranked by their softmax."""
    stream = accumulator._stream
    if stream.options.softmax:
        return accumulator
    state, twin = stream.sound_state(), with_options(accumulator, softmax=True)
    if state.is_split:
        raise ValueError(
            "Some scores are logits, but others were taken for probabilities and have outgrown "
            "max_bytes. Say which they all are: softmax=True for logits, or softmax=False."
        )
    if any(map(math.isinf, score_range(state) or ())):
        _check_softmax_exists(twin._empty_twin(), state)
    twin._stream.absorb(replace(state, options=twin._stream.options), stream.origin)
    return twin


def _check_softmax_exists(scratch: Accumulator, state: State) -> None:
    """An accumulator refuses such a row, but did not know that these would need a softmax."""
    assert isinstance(state.contents, MatrixState)
    rows = state.contents.ranked_rows()
    with rows.backend:
        scratch.update(rows.classes, rows.format.presentable(rows.scores))
    scratch._stream.sound_state()
