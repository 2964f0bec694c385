"""What can be wrong with an accumulator as a whole, when it is asked for a result."""

from __future__ import annotations

import contextlib
import math
import numbers
from collections.abc import Iterator, Sequence

from gpuauc._backends.keys import ScoreFormat
from gpuauc._backends.types import SuspectRowsError
from gpuauc._streams.options import Options
from gpuauc._streams.widening import RoundingError

MAX_PAIRWISE_CLASSES_OVER_RANKS = 100


class NoRowsError(ValueError):
    """Apart from other errors, because a training loop should survive a batch of padding."""

    def __init__(self, message: str = "") -> None:
        super().__init__(
            message
            or "The accumulator is empty: no rows have come, or all were dropped by mask, "
            "ignore_index or a sample_weight of zero. Call update() with at least one row."
        )


@contextlib.contextmanager
def ranking() -> Iterator[None]:
    """Rows are checked as they come, which leaves only their total weight to go wrong."""
    try:
        yield
    except SuspectRowsError:
        raise _too_heavy_error() from None


def check_total_weight(weight: float) -> None:
    """With a margin, so that no rank's own rounding can pass the limit alone."""
    if math.isinf(2.0001 * weight):
        raise _too_heavy_error()


def _too_heavy_error() -> ValueError:
    return ValueError(
        "sample_weight adds up to more than the limit of 8.9e307. Scale it down, by the same "
        "factor in every batch: that changes no rate or area."
    )


@contextlib.contextmanager
def widening(ours: ScoreFormat, theirs: ScoreFormat) -> Iterator[None]:
    try:
        yield
    except RoundingError:
        raise ValueError(
            f"y_score of dtypes {ours} and {theirs} cannot be ranked together without rounding: "
            "integers past 2**53 fit no float, and scores that max_bytes has merged cannot be "
            "widened. Give every batch one dtype."
        ) from None


def check_probabilities(n_not_summing: int) -> None:
    if n_not_summing:
        raise ValueError(
            f"y_score must be probabilities, but does not sum to 1 in {n_not_summing} rows. For "
            "logits, pass softmax=True; to rank the columns as given, softmax=False."
        )


def whole_rows_error(keyword: str) -> ValueError:
    return ValueError(
        f"{keyword} needs whole rows, but they outgrew max_bytes, and only each column's ranking "
        "is left. Raise max_bytes, or average over columns against the rest."
    )


def read_column(column: object, options: Options) -> int:
    if options.width is None:
        raise ValueError(f"column={column!r} is for an accumulator with num_classes or num_labels.")
    if not (isinstance(column, numbers.Integral) and 0 <= int(column) < options.width):
        raise ValueError(
            f"column must name one class or label, 0 to {options.width - 1}, not {column!r}."
        )
    return int(column)


def check_same_question(questions: Sequence[object]) -> None:
    for rank, question in enumerate(questions):
        if question != questions[0]:
            raise ValueError(
                f"Ranks 0 and {rank} differ in the function called or in its keywords. "
                "Make the same call on every rank."
            )


def check_pairs_over_ranks(n_classes: int) -> None:
    if n_classes > MAX_PAIRWISE_CLASSES_OVER_RANKS:
        raise ValueError(
            f'Over ranks, multi_class="ovo" takes at most {MAX_PAIRWISE_CLASSES_OVER_RANKS} '
            f"classes, not {n_classes}: each pair is an exchange. Use gather(acc).roc_auc()."
        )
