"""Between thresholds, as exact Python numbers, and depths in an unsegmented tally with keys."""

from __future__ import annotations

import math
import sys

import numpy as np

from gpuauc._backends.keys import Array, ScoreFormat
from gpuauc._backends.types import Tally
from gpuauc._ranking.tally import count_up_to


def threshold_at(tally: Tally, depth: int) -> float:
    """The lowest score selected. To select nothing: infinity, or NaN if a score is infinity."""
    assert tally.keys is not None
    score = _score_of(tally, tally.keys[max(depth - 1, 0)].item())
    if depth:
        return score
    return math.inf if score < math.inf else math.nan


def depth_at(tally: Tally, threshold: float) -> int:
    """The entries whose score is at least ``threshold``, compared exactly."""
    key = _last_key(tally, threshold)
    return 0 if key < 0 else count_up_to(tally, tally.keys, key)


def rounded(format: ScoreFormat, number: float) -> float:
    """What array libraries make of a Python number that is compared with such scores."""
    if format.infinity is None or math.isinf(number):
        return number
    largest = format.score_of(format.zero_key - format.infinity + 1)
    smallest = format.score_of(format.zero_key - 1)
    spacing = max(math.ldexp(1, math.frexp(number)[1] - 1 - format.mantissa_bits), smallest)
    nearest = round(number / spacing) * spacing
    return nearest if abs(nearest) <= largest else math.copysign(math.inf, number)


def last_keys(tally: Tally, threshold: float) -> list[int]:
    """The keys at which a threshold cuts, exactly and once `rounded`. -1 is above every key."""
    if threshold != threshold:
        return []
    if abs(threshold) > sys.float_info.max:
        threshold = math.inf if threshold > 0 else -math.inf
    return [_last_key(tally, each) for each in {threshold, rounded(tally.format, threshold)}]


def scaled(tally: Tally, scores: Array) -> Array:
    """The tally's scores, as arrays of its backend, in the units that a user sees."""
    return scores if tally.scale is None else tally.scale(tally.backend.xp, scores)


def _score_of(tally: Tally, key: int) -> float:
    score = +tally.format.score_of(key)  # a bool as an int
    return score if tally.scale is None else float(tally.scale(np, np.array([score]))[0])


def _last_key(tally: Tally, threshold: float) -> int:
    """The key of the lowest possible score that is at least ``threshold``; -1 if there is none."""
    format = tally.format
    if format.infinity is None:
        within_reach = min(max(threshold, -(2**65)), 2**65)
        return max(-1, min(format.zero_key - math.ceil(within_reach), 2**format.bits - 1))
    low, high = format.zero_key - format.infinity - 1, format.zero_key + format.infinity
    while low < high:  # ``bisect`` cannot count to 2**64
        middle = (low + high + 1) // 2
        low, high = (middle, high) if _score_of(tally, middle) >= threshold else (low, middle - 1)
    return low
