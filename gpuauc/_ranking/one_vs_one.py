"""One-vs-one ROC AUC (Hand and Till, 2001), from one lookup per cell and no sort per pair.

Class a's AUC against class b is the mean, over b's rows, of the share of a's rows that score higher
in column a. So only each class's own scores are ranked, and every other cell is looked up there.
"""

from __future__ import annotations

import numpy as np

from gpuauc._backends.keys import FORMAT_OF_DTYPE, Array
from gpuauc._backends.types import Rows, Tally
from gpuauc._ranking.columns import Matrix
from gpuauc._ranking.tally import check_total_weight, rank

MAX_CLASSES = 10_000  # the class-by-class table then takes 800 MB


def pairwise_aucs(matrix: Matrix) -> tuple[Array, Array]:
    """The symmetric class-by-class AUCs, NaN on the diagonal, and each class's weight (NumPy)."""
    one_way, sizes = one_way_aucs(matrix, matrix.scores.shape[1])
    return both_ways(one_way), sizes


def both_ways(one_way: Array) -> Array:
    aucs = (one_way + one_way.T) / 2
    np.fill_diagonal(aucs, np.nan)
    return aucs


def one_way_aucs(matrix: Matrix, n_classes: int) -> tuple[Array, Array]:
    """Row a, column b: the AUC of class a against class b on a's scores. Then the classes' weights.

    The matrix may be a strip, and the table has a row for each of its columns.
    """
    backend, xp = matrix.backend, matrix.backend.xp
    if n_classes > MAX_CLASSES:
        raise ValueError(
            f'multi_class="ovo" takes at most {MAX_CLASSES:,} classes, not {n_classes:,}: its '
            'table grows with their square. Use multi_class="ovr".'
        )
    assert matrix.classes is not None
    narrow = matrix.classes.astype(np.min_scalar_type(-n_classes))  # for a radix sort
    order = xp.argsort(narrow, kind="stable")
    bounds = xp.searchsorted(matrix.classes[order], xp.arange(n_classes + 1, dtype=np.int32))
    order, bounds = order[int(bounds[0]) :], bounds - bounds[0]
    if not len(order):
        return np.full((matrix.scores.shape[1], n_classes), np.nan), np.zeros(n_classes)
    classes, class_starts = matrix.classes[order], backend.to_host(bounds).tolist()
    weights = None if matrix.weights is None else matrix.weights[order]
    if weights is None:
        sizes = xp.diff(bounds)
    else:
        wide = backend.widen(weights, FORMAT_OF_DTYPE[weights.dtype])
        with np.errstate(over="ignore"):
            sizes = backend.segment_sums(wide, bounds)
            check_total_weight(sizes.sum().item())
        shares = wide / sizes[classes]
        divisors = backend.segment_sums(shares, bounds)

    def aucs_of(columns: slice) -> Array:
        strip, count = matrix.strip(columns), columns.stop - columns.start
        own = slice(class_starts[strip.first_column], class_starts[strip.first_column + count])
        own_columns = classes[own] - np.int32(strip.first_column)
        scores, roles = strip.scores[order[own], own_columns], xp.ones(len(own_columns), np.uint8)
        own_weights = None if weights is None else weights[own]
        rows = Rows(backend, strip.format, scores, roles, own_weights, own_columns, count)
        positives = rank(rows, keys=True)
        firsts = positives.dense_starts(count)
        credits = _twice_positives_above(positives, firsts)
        credit = backend.look_up(strip.scores, order, positives, firsts, credits)
        twice_pos = credits[2 * firsts[1:] + xp.arange(count), np.newaxis].astype(np.float64)

        starts = (bounds[:-1] + len(order) * xp.arange(count)[:, np.newaxis]).reshape(-1)
        starts = xp.concatenate([starts, xp.full(1, credit.size, np.int64)])
        with np.errstate(invalid="ignore"):
            if weights is not None:
                credit /= twice_pos
                credit *= shares
            sums = backend.segment_sums(credit.reshape(-1), starts).reshape(-1, n_classes)
            return backend.to_host(sums / (twice_pos * sizes if weights is None else divisors))

    return np.concatenate(backend.map(aucs_of, matrix.strips())), backend.to_host(sizes)


def _twice_positives_above(positives: Tally, firsts: Array) -> Array:
    """For each of ``look_up``'s places. A tie counts half."""
    xp, entries = positives.backend.xp, positives.backend.xp.arange(len(positives.tp))
    ties = 2 * entries + xp.searchsorted(firsts, entries, "right")
    credits = xp.zeros(2 * len(entries) + len(firsts) - 1, positives.tp.dtype)
    credits[ties + 1] = positives.tp
    at_ties = credits[ties - 1] + positives.tp
    credits *= 2
    credits[ties] = at_ties
    return credits
