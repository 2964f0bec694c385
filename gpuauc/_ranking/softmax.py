"""Scores that rank as the softmax of logits does, and never saturate.

A cell becomes its log-probability or, above one half, its log-odds. Both rise with the
probability, and they keep their precision near 0 and near 1. Only a few numbers per row are stored.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from gpuauc._backends.keys import Array, ScoreFormat
from gpuauc._backends.layout import spans
from gpuauc._backends.protocol import Backend


class Softmax(NamedTuple):
    top_column: Array
    top_logit: Array
    top_score: Array
    log_sum: Array  # of ``exp(logit - top_logit)``

    @classmethod
    def of(cls, backend: Backend, logits: Array, format: ScoreFormat) -> Softmax:
        """A row whose softmax is undefined (NaN, two at +inf, all at -inf) gets NaN."""
        xp = backend.xp

        def summarize(span: slice) -> Softmax:
            block = backend.widen(logits[span], format)
            top = xp.arange(len(block)), block.argmax(axis=1)
            top_logit = block[top]
            block[top] = -np.inf
            with np.errstate(all="ignore"):
                runner_up = block.max(axis=1)
                block -= xp.where(xp.isinf(runner_up), 0.0, runner_up)[:, np.newaxis]
                log_rest = runner_up - top_logit + xp.log(xp.exp(block, out=block).sum(axis=1))
                log_sum = xp.log1p(xp.exp(log_rest))
                return cls(top[1], top_logit, -xp.where(log_rest < 0, log_rest, log_sum), log_sum)

        cells = min(backend.block_size, backend.strip_cells)
        blocks = backend.map(summarize, spans(len(logits), max(1, cells // logits.shape[1])))
        return cls(*map(xp.concatenate, zip(*blocks, strict=True)))

    def scores(self, backend: Backend, logits: Array, format: ScoreFormat, columns: slice) -> Array:
        """The float64 scores of some columns."""
        scores = backend.widen(logits[:, columns], format)
        with np.errstate(all="ignore"):
            scores -= self.top_logit[:, np.newaxis]
            scores -= self.log_sum[:, np.newaxis]
        is_inside = (self.top_column >= columns.start) & (self.top_column < columns.stop)
        rows = backend.xp.flatnonzero(is_inside)
        scores[rows, self.top_column[rows] - columns.start] = self.top_score[rows]
        return scores
