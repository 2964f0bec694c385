"""Rank a stream's binary rows for an `Evaluation`."""

from __future__ import annotations

from dataclasses import replace

from gpuauc._backends.types import Scale
from gpuauc._evaluation.entries import Entries
from gpuauc._evaluation.merged_entries import MergedEntries
from gpuauc._evaluation.sorted_negatives import are_rare, entries_with_negatives
from gpuauc._ranking.tally import NoRowsError
from gpuauc._streams.binary_state import BinaryState


def entries_of(state: BinaryState, scale: Scale | None) -> tuple[Entries, int, int]:
    """The entries, and the positive and the negative rows."""
    negatives = None
    if state.plain is not None and state.is_exact and state.total_weight() is None:
        positives = state.plain[state.n_plain_neg :]
        n_pos = len(positives) + (state.counts.n_pos if state.counts else 0)
        if are_rare(state.format, n_pos, len(state.plain)):
            negatives = state.plain[: state.n_plain_neg]
            state = replace(state, plain=positives if len(positives) else None, n_plain_neg=0)
    tally, n_neg, n_pos, is_merged = state.ranked()
    if not len(tally.tp):
        raise NoRowsError
    tally.scale = scale
    if negatives is not None:
        return entries_with_negatives(tally, negatives, None), n_pos, n_neg + len(negatives)
    return Entries(tally) if is_merged is None else MergedEntries(tally, is_merged), n_pos, n_neg
