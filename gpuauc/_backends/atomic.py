"""Changes that Ctrl-C cannot cut in two.

Python runs a signal's handler when it enters a function, returns from a call or repeats a loop. So
one assignment statement is safe however many targets it has: work out the new values first, and
then assign them together. This file has the two cases in which that is not enough.
"""

from __future__ import annotations

from itertools import starmap
from operator import call
from typing import Any, Generic, TypeVar

Piece = TypeVar("Piece")


def uninterrupted(*calls: tuple[Any, ...]) -> None:
    """Make each ``(function, *arguments)`` call from a loop in C, where no handler runs.

    It is for arrays that change in place. The functions must be compiled ones too.
    """
    list(starmap(call, calls))


class Pieces(Generic[Piece]):
    """A list that only grows, with totals that always agree with it."""

    __slots__ = "items", "n_rows", "nbytes"

    def __init__(self) -> None:
        self.items: list[Piece] = []
        self.n_rows = self.nbytes = 0

    def append(self, piece: Piece, n_rows: int, nbytes: int) -> None:
        end, n_rows, nbytes = len(self.items), self.n_rows + n_rows, self.nbytes + nbytes
        self.items[end:], self.n_rows, self.nbytes = (piece,), n_rows, nbytes
