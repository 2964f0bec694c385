"""Rank a stream's binary rows for an `Evaluation`."""

from __future__ import annotations

from dataclasses import replace

from gpuauc._backends.types import Scale
from gpuauc._evaluation.entries import Entries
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
    counts = state.counted()
    tally = counts.tally(state.backend, state.format)
    if not len(tally.tp):
        raise NoRowsError
    tally.scale = scale
    if negatives is None:
        return Entries(tally), counts.n_pos, counts.n_neg
    entries = entries_with_negatives(tally, negatives, None)
    return entries, counts.n_pos, counts.n_neg + len(negatives)
