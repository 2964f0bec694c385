"""Tally 16-bit scores by counting each key, with no sort."""

from __future__ import annotations

import threading
from typing import TYPE_CHECKING

import numpy as np

from gpuauc._backends import tuning
from gpuauc._backends.cpu.rowwise import keys
from gpuauc._backends.cpu.scratch import scratch
from gpuauc._backends.cpu.threads import map_blocks
from gpuauc._backends.keys import Array, ScoreFormat
from gpuauc._backends.layout import spans
from gpuauc._backends.types import DROPPED, SUSPECT, Rows, SuspectRowsError, Tally

if TYPE_CHECKING:
    from gpuauc._backends.protocol import Backend


def add_to_histogram(rows: Rows, counts: Array) -> None:
    bins, lock = counts.reshape(-1), threading.Lock()

    def count(span: slice) -> None:
        roles = rows.roles[span]
        indices, codes, *out = scratch(len(roles), np.intp, np.uint32, np.uint16, np.uint16)
        np.left_shift(roles, 16, out=codes, dtype=np.uint32)
        codes |= keys(rows.scores[span], rows.format, *out)
        worst = roles.max()
        if worst >= DROPPED:
            codes = codes.compress(roles < DROPPED)
        indices = indices[: len(codes)]
        indices[:] = codes  # ``add.at`` could convert them, but it holds the GIL
        with lock:
            np.add.at(bins, indices, 1)
            if worst >= SUSPECT:
                bins[0] |= np.iinfo(np.int64).min  # negative, for ``histogram_tally`` to find

    map_blocks(count, spans(len(rows.scores), 2 * tuning.CPU_BLOCK))


def histogram_tally(backend: Backend, counts: Array, format: ScoreFormat) -> Tally:
    neg, pos = counts
    present = np.flatnonzero((neg | pos) != 0)
    holds_nan = format.infinity and np.any(abs(present - format.zero_key) > format.infinity)
    if neg[0] < 0 or holds_nan:
        raise SuspectRowsError
    starts = np.array([0, len(present)] if len(present) else [0], np.int64)
    tp, fp = pos[present].cumsum(), neg[present].cumsum()
    return Tally(backend, format, tp, fp, starts, starts[:-1], present.astype(np.uint16))
