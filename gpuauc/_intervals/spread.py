"""From what is known of an estimate's error to its margins and p-values."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from gpuauc._backends.keys import Array

Pair = tuple[float, float]

_LEAST_TAIL = 2**-53  # any less, and the other side would round to 1


@dataclass(frozen=True)
class Spread:
    """How far the truth may lie below and above an estimate. Each pair is in that order.

    A margin is ``t * sqrt(variance + unseen**2) + slack``, where ``t`` is Student's quantile. With
    the defaults, that is the textbook normal interval.
    """

    variance: float
    df: float = math.inf
    unseen: Pair = (0.0, 0.0)  # the move that a row of a kind which the sample lacks would cause
    slack: Pair = (0.0, 0.0)  # for error that does not average out, such as bias

    @property
    def standard_error(self) -> float:
        return math.sqrt(self.variance)

    def bounds(self, value: float, tail: float, least: float) -> Pair:
        """Those that the truth passes with a chance of ``tail`` each, cut to [``least``, 1]."""
        down, up = self._margins(min(max(tail, _LEAST_TAIL), 1 - _LEAST_TAIL))
        return min(max(value - down, least), 1.0), min(max(value + up, least), 1.0)

    def _margins(self, tail: float) -> Pair:
        t = t_quantile(tail, self.df)
        return t * self._scale(0) + self.slack[0], t * self._scale(1) + self.slack[1]

    def pvalues(self, difference: float) -> Pair:
        """One-sided, for a true difference below zero and for one above zero."""
        side = int(difference < 0)  # on which zero lies
        excess, scale = max(abs(difference) - self.slack[side], 0.0), self._scale(side)
        t = math.copysign(excess / scale if scale else math.inf, difference) if excess else 0.0
        return t_tail(-t, self.df), t_tail(t, self.df)

    def _scale(self, side: int) -> float:
        return math.hypot(self.standard_error, self.unseen[side])


@dataclass(frozen=True, kw_only=True)
class Percentiles(Spread):
    """The bootstrap's margins, from how far each resample lies from the estimate."""

    deviations: Array

    def _margins(self, tail: float) -> Pair:
        low, high = np.quantile(self.deviations, [tail, 1 - tail]).tolist()
        return -low, high


def holm(pvalues: list[float]) -> Array:
    """Raise p-values so that, at any level, the chance of even one false finding stays under it."""
    order, adjusted = np.argsort(pvalues), np.empty(len(pvalues))
    adjusted[order] = np.maximum.accumulate(np.sort(pvalues) * np.arange(len(pvalues), 0, -1))
    return np.minimum(adjusted, 1.0)


# Wallace's approximation maps Student's t to a normal deviate, and has an inverse in closed form.
# At 95% its quantile is too large by 4% with 2 degrees of freedom, and by under 0.3% from 5.


def t_quantile(tail: float, df: float) -> float:
    """The value that Student's t exceeds with a chance of ``tail``."""
    from statistics import NormalDist  # slow to import

    z = -NormalDist().inv_cdf(min(max(tail, _LEAST_TAIL), 1 - _LEAST_TAIL))
    if math.isinf(df):
        return z
    return math.copysign(math.sqrt(df * math.expm1((z / _wallace(df)) ** 2 / df)), z)


def t_tail(t: float, df: float) -> float:
    """The chance that Student's t exceeds ``t``."""
    if not math.isinf(df):
        t = math.copysign(_wallace(df) * math.sqrt(df * math.log1p(t * t / df)), t)
    return math.erfc(t / math.sqrt(2)) / 2


def _wallace(df: float) -> float:
    return (8 * df + 1) / (8 * df + 3)
