"""How an `Evaluation` reaches the entries of its tally, which need not all be in memory."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import TypeAlias, TypeVar

from gpuauc._backends.keys import Array
from gpuauc._backends.layout import spans
from gpuauc._backends.types import Tally
from gpuauc._metrics.curve_points import Curve

Result = TypeVar("Result")
Trace: TypeAlias = Callable[[Tally, bool], Curve]  # with or without ``drop_intermediate``


class Entries:
    """All of them, in one tally. Use it inside ``with entries.tally.backend:``.

    In a subclass, ``tally`` may be only an outline (see `rare_positives`). That is enough for areas
    and for choosing an operating point. The other questions go through these methods.
    """

    is_exact = True  # each entry is one score

    def __init__(self, tally: Tally) -> None:
        assert tally.keys is not None
        self.tally, self.keys = tally, tally.keys  # unsegmented, and not empty

    def require_scores(self, question: str) -> None:
        """Raise unless every row's score is known."""

    def require_independence(self) -> None:
        """Raise if the rows are known not to be independent."""

    def tied_by_merging(self) -> float:
        """The share of positive-negative pairs that lie within entries of several scores."""
        return 0.0

    def count(self) -> int:
        return len(self.tally.tp)

    def whole(self) -> Tally:
        return self.tally

    def map(self, function: Callable[[Tally, slice], Result]) -> list[Result]:
        """Apply ``function`` to blocks of entries, of tallies that together hold each row once."""
        backend = self.tally.backend
        return [
            result
            for part in self._parts()
            for result in backend.map(
                functools.partial(function, part), spans(len(part.tp), backend.block_size)
            )
        ]

    def curve(self, trace: Trace, drop_intermediate: bool) -> Curve:
        return trace(self.tally, drop_intermediate)

    def around_threshold(self, threshold: float) -> Tally:
        """A tally with the first entry, the last, and the last that the threshold selects."""
        return self.tally

    def around_equal_error(self) -> Tally:
        """A tally with the two entries between which FPR overtakes FNR."""
        return self.tally

    def refined(self, fps: Array, numbers: Array) -> tuple[Tally, Array]:
        """``tally`` with the entries on both sides of each of ``fps``, and those with ``numbers``.

        The latter's places in it come second. These three arrays are on the host.
        """
        return self.tally, numbers

    def stored(self) -> tuple[Tally, dict[str, Array]]:
        """The tally for a pickle, and the further arrays that a subclass is rebuilt from."""
        return self.tally, {}

    def _parts(self) -> Iterator[Tally]:
        yield self.tally
