"""Compute first, and look for the cause only if a value turns out to be bad.

The pass that makes keys also notices NaN, stray labels and bad weights, and raises
``SuspectRowsError``. So sound input, with labels 0 and 1, is never read just to be checked.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from gpuauc._backends.types import SuspectRowsError
from gpuauc._inputs.batch import Batch
from gpuauc._inputs.classes import multiclass_matrix
from gpuauc._inputs.errors import find_fault, no_rows_error
from gpuauc._inputs.labels import binary_roles, find_negatives
from gpuauc._ranking.tally import NoRowsError

Result = TypeVar("Result")


def compute_checked(
    batch: Batch, compute: Callable[[Any], Result], *, against_rest: bool = False
) -> Result:
    """``compute`` of an aligned batch's `Rows` or `Matrix`, or a ``ValueError`` that says why not.

    With ``against_rest`` and a ``pos_label``, any number of other labels are negative.
    """
    if not batch.scores.size:
        raise no_rows_error(batch)
    for rows in _readings(batch, against_rest):
        try:
            return compute(rows)
        except SuspectRowsError:
            continue
        except NoRowsError:
            raise no_rows_error(batch) from None
    raise find_fault(batch)


def _readings(batch: Batch, against_rest: bool) -> Iterator[Any]:
    """The ways to read the labels, cheapest first."""
    if batch.task == "multiclass":
        yield multiclass_matrix(batch)
        return
    positive = batch.options.positive
    if batch.names is None and positive in (0, 1):
        yield batch.rows(batch.roles(int(positive), int(not positive)))
    yield batch.rows(binary_roles(batch, find_negatives(batch, against_rest=against_rest)))
