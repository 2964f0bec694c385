"""Draw rows with replacement, and count the draws that fall before given rows."""

from __future__ import annotations

import functools
import math

import numpy as np

from gpuauc._backends.cpu.scratch import scratch
from gpuauc._backends.keys import Array
from gpuauc._backends.types import Resample

_ROWS_PER_BINOMIAL = 128  # with more rows to a bound, draw one binomial variate for each bound
_PIECE_ROWS = 32  # at most
_MOST_DRAWS = 100  # for one piece; more has a chance under 1e-20
_CELLS = 1 << 12  # equally likely outcomes of one look-up
_UNDECIDED = 255


def split_draws(cuts: Array, count: int, rng: np.random.Generator) -> Array:
    """``Resample`` with a binomial variate per cut, however many rows lie between two cuts."""
    sizes = np.diff(cuts, prepend=0)
    filled = np.flatnonzero(sizes)  # the last outcome takes what rounding leaves over
    draws = np.zeros((count, len(cuts)), np.int64)
    draws[:, filled] = rng.multinomial(cuts[-1], sizes[filled] / cuts[-1], count)
    return draws.cumsum(axis=1, out=draws)


def resampler(bounds: Array) -> Resample:
    if bounds[-1] > _ROWS_PER_BINOMIAL * len(bounds):
        return functools.partial(split_draws, bounds)
    return _PoissonResampler(bounds)


class _PoissonResampler:
    """An exact resample that costs one table look-up for each piece of neighbouring rows.

    Give each piece a Poisson number of draws, with a mean a little under its length. Whatever their
    total is, they are spread as that many uniform draws would be. So a few more uniform draws, one
    at a time, complete the resample.
    """

    def __init__(self, bounds: Array) -> None:
        self._n_rows = n_rows = int(bounds[-1])
        is_cut = np.zeros(n_rows + 1, bool)
        is_cut[bounds] = is_cut[::_PIECE_ROWS] = True
        lengths = np.diff(is_cut.nonzero()[0], prepend=0)  # of the piece before each cut
        self._piece_of_row = is_cut.cumsum(dtype=np.min_scalar_type(len(lengths)))
        self._last_pieces = self._piece_of_row[bounds].astype(np.intp) - 1
        self._first_cells = lengths * _CELLS

        # The distribution function for each length, plus that length, so that one array is sorted.
        all_lengths = np.arange(lengths.max() + 1)[:, np.newaxis]
        means = all_lengths * max(0, 1 - 3 / math.sqrt(n_rows))  # one total in 700 is too large
        chances = np.hstack([np.exp(-means), means / np.arange(1, _MOST_DRAWS)]).cumprod(axis=1)
        below = chances.cumsum(axis=1)
        self._steps = (below / below[:, -1:] + all_lengths).reshape(-1)
        # Its inverse on equal cells. A cell that holds a step needs more random bits.
        step_cells = self._steps * _CELLS
        widths = np.diff(np.ceil(step_cells).astype(np.intp), prepend=0)
        self._table = np.tile(np.arange(_MOST_DRAWS, dtype=np.uint8), len(means)).repeat(widths)
        self._table[step_cells[step_cells % 1 > 0].astype(np.intp)] = _UNDECIDED

    def __call__(self, count: int, rng: np.random.Generator) -> Array:
        shape = count, len(self._first_cells)
        draws, small_draws = (
            array.reshape(shape) for array in scratch(math.prod(shape), np.int64, np.uint8)
        )
        self._draw_poisson(rng, draws, small_draws)
        while (missing := self._n_rows - draws.sum(axis=1)).min() < 0:
            again = draws[missing < 0]
            self._draw_poisson(rng, again, small_draws[: len(again)])
            draws[missing < 0] = again
        pieces = self._piece_of_row[rng.integers(self._n_rows, size=missing.sum())]
        np.add.at(draws.reshape(-1), pieces + np.arange(0, draws.size, shape[1]).repeat(missing), 1)
        return draws.cumsum(axis=1, out=draws).take(self._last_pieces, axis=1, mode="clip")

    def _draw_poisson(self, rng: np.random.Generator, out: Array, spare: Array) -> None:
        """Fill ``out``, which has a column for each piece. ``spare`` is as large, and uint8."""
        bits = rng.bit_generator.random_raw(out.size // 4 + 1).view(np.uint16)[: out.size]
        bits &= _CELLS - 1
        cells = np.add(bits.reshape(out.shape), self._first_cells, out=out).reshape(-1)
        draws = self._table.take(cells, out=spare.reshape(-1), mode="clip")
        undecided = (draws == _UNDECIDED).nonzero()[0]
        points = (cells[undecided] + rng.random(len(undecided))) / _CELLS
        draws[undecided] = self._steps.searchsorted(points, "right") % _MOST_DRAWS
        out[:] = spare
