"""The least detection cost, by which speaker verification is judged."""

from __future__ import annotations

import math
from typing import NamedTuple

from gpuauc._backends.keys import Array
from gpuauc._backends.types import Tally
from gpuauc._evaluation.threshold_rules import counts_at, counts_below, first_best
from gpuauc._inputs.options import read_number, read_rate
from gpuauc._metrics.tpr_at_fpr import ROUNDING
from gpuauc._ranking.tally import totals
from gpuauc._ranking.thresholds import threshold_at
from gpuauc._warnings import warn


class DetectionCost(NamedTuple):
    """The least normalised detection cost, and where it is reached.

    Attributes
    ----------
    cost : float
        0 for a perfect ranking, and 1 if no threshold beats accepting all rows or none.
    threshold : float or int
        As in an `OperatingPoint`. Among equals, the one that accepts the fewest rows.
    """

    cost: float
    threshold: float


def least_cost(tally: Tally, p_target: object, c_miss: object, c_fa: object) -> DetectionCost:
    prior = read_rate("p_target", p_target, open_ends=True)
    miss, false_alarm = _read_cost("c_miss", c_miss) * prior, _read_cost("c_fa", c_fa) * (1 - prior)
    unit, (pos, neg) = min(miss, false_alarm), totals(tally)
    if not unit or math.isinf(2 * max(miss, false_alarm) / unit):
        raise ValueError("p_target, c_miss and c_fa weigh one error over 1e307 times the other.")
    if not (pos and neg):
        warn("Only one class is present in y_true. The detection cost is NaN.")
        return DetectionCost(math.nan, math.nan)

    def cost(fn: Array, fp: Array) -> Array:
        return miss / unit * (fn / pos) + false_alarm / unit * (fp / neg)

    # Shifted, so that the best merit is positive and has a margin for rounding.
    depth = first_best(tally, lambda tp, fp: 2 - cost(pos - tp, fp), margin=ROUNDING / 100)
    (_, fp), (_, fn) = counts_at(tally, depth), counts_below(tally, depth)
    return DetectionCost(cost(fn, fp), threshold_at(tally, depth))


def _read_cost(name: str, value: object) -> float:
    if not 0 < (cost := read_number(name, value)) < math.inf:
        raise ValueError(f"{name} must be a finite cost above 0, not {value!r}.")
    return cost
