"""The primitives that a backend supplies. No metric, option or error message lives behind them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol, TypeVar

from gpuauc._backends.keys import Array, ScoreFormat
from gpuauc._backends.row_store import RowStore
from gpuauc._backends.types import CurvePlan, Height, HeightSums, PairCount, Resample, Rows, Tally

Item = TypeVar("Item")
Result = TypeVar("Result")


class Backend(Protocol):
    """One device. Touch its arrays only inside ``with backend:``, which may nest.

    Primitives that rank rows raise ``SuspectRowsError`` instead of returning a wrong answer.
    """

    name: str  # "cpu" or "cuda:N"
    xp: Any  # numpy or cupy. CuPy's float cumsum and weighted bincount vary from run to run.
    is_asynchronous: bool  # work is queued, so reading any value makes the host wait for all of it

    @property
    def block_size(self) -> int:
        """Elements for one array expression: cache-sized on a CPU."""

    @property
    def strip_cells(self) -> int:
        """Matrix cells to copy and rank at a time."""

    @property
    def buffer_cells(self) -> int:
        """Scores to gather before sorting them, where there are too many to keep."""

    @property
    def tall_rows(self) -> int:
        """The rows from which a column is ranked alone, not as one segment among many."""

    @property
    def compaction_bytes(self) -> int:
        """The least that a stream stores before an update stops to compact it."""

    def __enter__(self) -> None:
        """Select the device, the caller's stream and the caller's allocator."""

    def __exit__(self, *exception: Any) -> None:
        """Restore them, and report exhausted memory as ``MemoryError``."""

    # Moving data

    def asarray(self, data: Array) -> Array:
        """A NumPy array, or a GPU array of PyTorch, CuPy or JAX, as this backend's own."""

    def to_host(self, array: Array) -> Array:
        """One of this backend's arrays as NumPy's."""

    # Passes over rows

    def map(self, function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """Apply ``function`` to independent items, in threads where that helps."""

    def assign_roles(
        self,
        labels: Array,
        positive: float | None,
        negative: float | None,
        ignored: float | None,
        keep: Array | None,
        weights: Array | None,
    ) -> Array:
        """Each row's role, without waiting for the device. The arrays have one shape.

        A row is dropped if the uint8 ``keep`` is 0, its label is ``ignored`` or its weight is zero.
        Otherwise it is suspect if it has neither label, a ``keep`` above 1 or an unusable weight.
        The three label values fit the labels' dtype; None matches no row.
        """

    def find_classes(self, labels: Array, size: int) -> Array | None:
        """1-D integer labels as int32 if they are exactly ``range(size)``, or else None."""

    def keys(self, scores: Array, format: ScoreFormat) -> Array:
        """The keys of stored scores of any shape. NaN is not checked."""

    def widen(self, scores: Array, format: ScoreFormat) -> Array:
        """Stored scores as float64. Unlike CuPy's ``astype``, it keeps float32 subnormals."""

    def row_sums(self, matrix: Array, format: ScoreFormat, tolerance: float) -> tuple[Array, Array]:
        """The sum of each row of stored scores, to about float32's precision.

        The second result is true if any is NaN or further than ``tolerance`` from 1. Only asking
        for its truth waits for a GPU.
        """

    def products(self, left: Array, right: Array, out: Array) -> None:
        """``left @ right.T``, for C-contiguous matrices of one float dtype, and never in TF32."""

    # Ranking

    def sort(self, keys: Array) -> None:
        """Sort contiguous 1-D keys in place."""

    def tally(
        self, rows: Rows, *, keys: bool = False, locate: bool = False, weigh: bool = False
    ) -> Tally:
        """Sort the rows and resolve ties. The keywords fill the optional fields.

        ``weigh`` fills ``weights``, and is only for weighted rows without segments.
        """

    def running_sums(self, first: Array, second: Array) -> tuple[Array, Array]:
        """Of two float64 arrays of one length, none negative, summed as a tally's weights are."""

    def sum_heights(
        self,
        tally: Tally,
        height: Height,
        *parameters: float,
        exact: bool = False,
        on_host: bool = False,
    ) -> HeightSums:
        """Sum ``height`` over each segment's positives, in float64 and in a fixed order.

        With ``exact``, for counts only, the arithmetic is int64's and wraps around.
        ``on_host`` gives NumPy arrays, in one transfer.
        """

    def tabulate(self, tally: Tally, plan: CurvePlan) -> list[Array]:
        """The plan's float64 columns and then the scores, for an unsegmented tally with keys."""

    def segment_sums(self, values: Array, starts: Array) -> Array:
        """The sum of each ``values[starts[i]:starts[i + 1]]``, int64 or float64, in a fixed order.

        An empty segment sums to zero, and no segment's rounding affects another.
        """

    def resampler(self, bounds: Array) -> Resample:
        """Prepare to resample ``bounds[-1]`` rows, at least one. The int64 ``bounds`` ascend."""

    def look_up(
        self, matrix: Array, rows: Array, table: Tally, firsts: Array, values: Array
    ) -> Array:
        """For each column and each of ``rows``, the int64 or float64 value of that cell's place.

        Column c has the k keys ``table.keys[firsts[c]:firsts[c + 1]]``. They divide all scores into
        2k + 1 places: above the first key, equal to it, between it and the next, and so on. The
        column's places have their values in ``values``, from ``2 * firsts[c] + c`` on.
        """

    # Shortcuts for unweighted rows; each is tested against ``tally``

    def count_pairs(self, rows: Rows) -> PairCount:
        """Count the ordered pairs of unsegmented rows without building a tally.

        ``rows`` cannot be used afterwards: a GPU frees the roles to make room for its sort.
        """

    def twice_others_above(self, rows: Rows) -> Array:
        """For each unsegmented row, twice the rows of the other class above it. A tie counts half.

        The integers are of any width, and 0 for a dropped row.
        """

    def sum_row_heights(self, rows: Rows, height: Height) -> tuple[float, int, int]:
        """``height`` summed over the positives of unsegmented rows, and the rows of each class.

        It builds no tally. As with ``count_pairs``, ``rows`` cannot be used afterwards.
        """

    def add_to_histogram(self, rows: Rows, counts: Array) -> None:
        """Count rows with 16-bit scores into the int64 ``counts[role, key]``, of shape (2, 65536).

        Raising would mean waiting for a GPU. Instead NaN is counted under its key, a suspect row
        makes ``counts[0, 0]`` negative, and ``histogram_tally`` raises for both.
        """

    def histogram_tally(self, counts: Array, format: ScoreFormat) -> Tally:
        """The tally, with keys, of the rows counted by ``add_to_histogram``."""

    def tally_columns(
        self, matrix: Array, format: ScoreFormat, own_column: Array
    ) -> tuple[Tally, Array]:
        """Tally each column as a segment, for rows that are positive in at most one column.

        ``own_column`` is that column as int32: -1 drops the row, and a value past the last column
        makes it negative in all. Neighbouring entries without positives are merged, an entry may
        be empty, and unused ones may follow the last segment; none of that changes an area.
        For NaN the CPU raises. A GPU, to spare a wait, makes the second result true instead.
        """

    # Streams

    def row_store(self, format: ScoreFormat, limit: int, histogram: Array | None) -> RowStore:
        """A store for ``limit`` rows. Given ``add_to_histogram``'s counts, it adds to them."""

    def stream_order(self) -> AbstractContextManager[None]:
        """A reusable context that keeps the calls on one accumulator's memory in order."""
