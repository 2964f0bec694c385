"""What goes into a backend and what comes out."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from gpuauc._backends.keys import Array, ScoreFormat

if TYPE_CHECKING:
    from gpuauc._backends.protocol import Backend

# A row's role, as a uint8. A dropped row is masked, ignored or has no weight. A suspect row has a
# stray label, weight or mask value. False and True are the first two, so bool labels are roles.
NEGATIVE, POSITIVE, DROPPED, SUSPECT = range(4)


# ``scale(xp, scores)`` turns ranked float64 scores into the thresholds that a user sees. It never
# falls as they rise. The backends ignore it.
Scale: TypeAlias = Callable[[Any, Array], Array]


class SuspectRowsError(Exception):
    """A backend met a ``SUSPECT`` role, or NaN in a kept row. The input layer says which."""


class GpuMemoryError(MemoryError):
    """A card had no room for an array, a kernel or a CUDA context. The CPU may still answer."""


class UnsuitableGpuError(Exception):
    """A card is absent or too old. The message says so, and what to do."""


@dataclass(slots=True)
class Rows:
    """Binary samples as 1-D arrays of one length, in any stride."""

    backend: Backend
    format: ScoreFormat
    scores: Array  # of ``format.storage``
    roles: Array
    weights: Array | None = None  # float32 or float64; finite and above zero where a row is kept
    segments: Array | None = None  # integers in [0, n_segments); each segment is ranked alone
    n_segments: int = 1  # at most 2**31
    scale: Scale | None = None


@dataclass(slots=True)
class Tally:
    """One entry per distinct score of each segment, highest score first.

    ``tp`` and ``fp`` are the positive and negative weight at or above an entry's score within its
    segment: int64 counts, or float64 for weighted rows. They never decrease within a segment.
    Segments without rows are left out.
    """

    backend: Backend
    format: ScoreFormat
    tp: Array
    fp: Array
    starts: Array  # int64; the i-th segment present has the entries starts[i]:starts[i + 1]
    segments: Array  # int64; the numbers of the segments present, ascending
    keys: Array | None = None  # each entry's score, as a key
    entry_of_row: Array | None = None  # int64; -1 for a dropped row
    scale: Scale | None = None
    weights: tuple[Array, Array] | None = None  # each entry's own, of negatives and of positives
    # A cache of the last tp and fp, because reading them makes the host wait for a GPU.
    known_totals: tuple[float, float] | None = field(default=None, init=False)
    known_below: tuple[Array, Array] | None = field(default=None, init=False)  # tn and fn

    @classmethod
    def unsegmented(
        cls, backend: Backend, format: ScoreFormat, tp: Array, fp: Array, keys: Array | None
    ) -> Tally:
        starts = backend.xp.arange(2 if len(tp) else 1, dtype=np.int64) * len(tp)
        return cls(backend, format, tp, fp, starts, starts[:-1], keys)

    def with_entries(self, tp: Array, fp: Array, keys: Array) -> Tally:
        """An unsegmented tally of other entries, for scores of the same kind."""
        tally = Tally.unsegmented(self.backend, self.format, tp, fp, keys)
        tally.scale = self.scale
        return tally

    @property
    def is_weighted(self) -> bool:
        return bool(self.tp.dtype.kind == "f")

    def dense_starts(self, n_segments: int) -> Array:
        """``starts`` with the absent segments put back, empty."""
        if len(self.segments) == n_segments:
            return self.starts
        xp = self.backend.xp
        return self.starts[xp.searchsorted(self.segments, xp.arange(n_segments + 1))]


class PairCount(NamedTuple):
    """Twice Mann-Whitney's U, and the rows of each class."""

    twice_u: int
    pos: int
    neg: int

    @property
    def share(self) -> float:
        """U over all pairs, correctly rounded; NaN if there are none."""
        return self.twice_u / (2 * self.pos * self.neg) if self.pos and self.neg else math.nan

    @classmethod
    def from_positions(cls, position_sum: int, tied_pairs: int, pos: int, rows: int) -> PairCount:
        """From the positives' positions in descending order, negatives first within a tie."""
        negatives_ahead = position_sum - pos * (pos - 1) // 2
        return cls(2 * (pos * (rows - pos) - negatives_ahead) + tied_pairs, pos, rows - pos)


class Standing(NamedTuple):
    """Where a positive stands in its segment.

    ``tp_above`` and ``fp_above`` are the weight of the positives and negatives with a higher score.
    ``tp`` and ``fp`` include those with the same score. The totals are the whole segment's.
    """

    tp_above: Array
    tp: Array
    fp_above: Array
    fp: Array
    pos_total: Array
    neg_total: Array


# ``height(standing, *parameters)`` is what one positive adds to an area. The CPU calls it on arrays
# and CUDA traces it into a kernel, so it may use only arithmetic, comparisons, ``np.minimum``,
# ``np.maximum`` and ``np.where``. Kernels are cached by function: define it once, and pass what
# varies as parameters.
Height: TypeAlias = Callable[..., Array]


# ``resample(count, rng)`` draws as many rows as there are, with replacement, ``count`` times over.
# It returns how many draws fell before each bound, as int64 of shape (count, bounds).
Resample: TypeAlias = Callable[[int, "np.random.Generator"], Array]


class Neighbours(NamedTuple):
    """An entry's sums, between those of the entries above and below it."""

    tp_above: Array
    tp: Array
    tp_below: Array
    fp_above: Array
    fp: Array
    fp_below: Array


class CurvePlan(NamedTuple):
    """How a tally's entries become a curve's points. Its functions are traced, as a height is."""

    columns: Callable[[Array, Array, float, float], Sequence[Array]]  # of tp, fp and ``totals``
    totals: tuple[float, float]
    rule: Callable[[Neighbours], Array] | None = None  # True to keep an entry; the ends always are
    origin: tuple[float, float] | None = None  # an extra first point, whose score is infinity
    widen: bool = False  # give the scores as float64, and not as stored
    reverse: bool = False  # put the lowest score first
    entries: slice = slice(None)  # the entries to use; at least one


class HeightSums(NamedTuple):
    """Per segment: a height summed over the positives, and the weights that go with it."""

    total: Array
    divisor: Array  # the sum that a height of 1 would give, rounding included
    pos: Array
    neg: Array
