"""From scores that are good to rank to the probabilities that they stand for.

A probability saturates: many logits round to 1. So a softmax is ranked in a form that does not,
and only thresholds and calibration see the probabilities.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from gpuauc._backends.keys import Array
from gpuauc._backends.types import Scale


def from_log_odds(xp: Any, scores: Array) -> Array:
    with np.errstate(over="ignore", under="ignore"):
        return 1 / (1 + xp.exp(-scores))


def from_softmax_scores(xp: Any, scores: Array) -> Array:
    """The inverse of `Softmax.scores`: a log-probability up to one half, and log-odds above."""
    with np.errstate(under="ignore"):
        return xp.where(scores < 0, xp.exp(xp.minimum(scores, 0.0)), from_log_odds(xp, scores))


# Pickles hold these names.
SCALES: dict[str, Scale] = {"log-odds": from_log_odds, "softmax": from_softmax_scores}


def name_of(scale: Scale | None) -> str | None:
    return next((name for name, known in SCALES.items() if known is scale), None)
