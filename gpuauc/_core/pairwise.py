"""One-vs-one ROC AUC (Hand and Till, 2001), from one ranking per class and none per pair."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from gpuauc._backends.formats import FORMAT_OF_DTYPE, Array
from gpuauc._core.areas import rank
from gpuauc._core.columns import Matrix


def pairwise_aucs(matrix: Matrix) -> tuple[Array, Array]:
    """The symmetric class-by-class AUCs, NaN on the diagonal, and each class's weight (NumPy)."""
    backend, xp, width = matrix.backend, matrix.backend.xp, matrix.scores.shape[1]
    assert matrix.classes is not None
    order = xp.argsort(matrix.classes, kind="stable")
    class_starts = xp.searchsorted(matrix.classes[order], xp.arange(width + 1, dtype=np.int32))
    order = order[int(class_starts[0]) :]
    class_starts = class_starts - class_starts[0]
    if not len(order):
        return np.full((width, width), np.nan), np.zeros(width)
    classes = matrix.classes[order]
    weights = None if matrix.weights is None else matrix.weights[order]
    if weights is None:
        sizes = xp.diff(class_starts)
    else:
        wide = backend.widen(weights, FORMAT_OF_DTYPE[weights.dtype])
        with np.errstate(over="ignore"):  # ranking will refuse such weights
            sizes = backend.segment_sums(wide, class_starts)
        shares = wide / sizes[classes]
        divisors = backend.segment_sums(shares, class_starts)

    def one_way_aucs(columns: slice) -> Array:
        """Row a, column b: the AUC of class a against class b, on a's scores."""
        strip = matrix.strip(columns)
        strip = replace(strip, scores=strip.scores[order], classes=classes, weights=weights)
        tally = rank(strip.cells(segmented=True), locate=True)
        twice_above = tally.tp.copy()  # a tie counts half
        twice_above[1:] += tally.tp[:-1]
        twice_above[tally.starts[:-1]] = tally.tp[tally.starts[:-1]]
        credit = twice_above.take(tally.entry_of_row).reshape(-1, len(order))
        twice_pos = 2.0 * tally.tp[tally.starts[1:] - 1, np.newaxis]

        firsts = class_starts[:-1] + len(order) * xp.arange(len(credit))[:, np.newaxis]
        starts = xp.concatenate([firsts.reshape(-1), xp.full(1, credit.size, np.int64)])
        with np.errstate(invalid="ignore"):
            if weights is not None:
                credit = credit / twice_pos * shares
            sums = backend.segment_sums(credit.reshape(-1), starts).reshape(-1, width)
            return backend.to_host(sums / (twice_pos * sizes if weights is None else divisors))

    one_way = np.concatenate(backend.map(one_way_aucs, matrix.strips()))
    aucs = (one_way + one_way.T) / 2
    np.fill_diagonal(aucs, np.nan)
    return aucs, backend.to_host(sizes)
