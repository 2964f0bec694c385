"""The primitive behind a stream's update: copy unweighted binary rows into a compact store."""

from __future__ import annotations

import enum
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np

from gpuauc._backends.keys import Array


class Fault(enum.IntEnum):
    """The places in ``fault_counts``, where a GPU notes bad values for the host to read later."""

    LOWEST_NEGATIVE = 0  # among the labels that are kept and not positive
    HIGHEST_NEGATIVE = 1
    STRAY_LABELS = 2
    NAN_SCORES = 3
    BAD_WEIGHTS_OR_MASK = 4  # collect.cu knows the places up to here
    ROWS_WITHOUT_SOFTMAX = 5
    ROWS_NOT_SUMMING_TO_ONE = 6


class LabelCodes(NamedTuple):
    """What numeric labels mean. A CPU must be told ``negative``; a GPU reports what it finds."""

    positive: int
    negative: int | None
    ignored: int | None
    fault_counts: Array | None  # int64, indexed by ``Fault``


# ``shortcut(y_true, y_score)`` is ``RowStore.take`` for the user's own arrays.
Shortcut: TypeAlias = Callable[[Any, Any], bool]


class RowStore(Protocol):
    """Keeps each class's scores, or counts them in a histogram. Only ``sides`` waits for a GPU.

    Whatever is raised, Ctrl-C too, a batch is wholly in and counted in ``rows``, or wholly out.
    """

    rows: int  # given so far, dropped ones included

    @property
    def nbytes(self) -> int:
        """Of the scores kept, and of the room reserved for more."""

    def add(self, scores: Array, roles: Array) -> None:
        """Collect checked 1-D rows."""

    def take(
        self, labels: Array, scores: Array, codes: LabelCodes, keep: Array | None = None
    ) -> bool:
        """Check and collect arrays of one shape in one pass, or do nothing and return False.

        It declines a label dtype that it has no method for and rows past its limit. A CPU also
        declines bad values, and ``keep``, a mask as ``assign_roles`` takes it.
        """

    def shortcut(
        self, y_true: Any, y_score: Any, label_dtype: np.dtype[Any], codes: LabelCodes
    ) -> Shortcut | None:
        """A quick way in for later batches of the same type and dtypes as these two, if any.

        An evaluation loop passes such arrays thousands of times, and reading them in general costs
        ten times what storing them does. The shortcut declines any other input.
        """

    def sides(self) -> tuple[list[Array], list[Array]]:
        """The negatives' and the positives' scores, in pieces and in no particular order."""
