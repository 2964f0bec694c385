"""The binary rows that a stream has seen, in a form that can be joined, shrunk and saved."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

import numpy as np

from gpuauc._backends.keys import Array, ScoreFormat
from gpuauc._backends.protocol import Backend
from gpuauc._backends.types import NEGATIVE, POSITIVE, Rows, Tally
from gpuauc._metrics.metric import Area, Metric
from gpuauc._ranking.tally import rank
from gpuauc._streams.score_counts import ScoreCounts, added, fitted
from gpuauc._streams.widening import joined_weights, rounding_error, widened

_PROBE_STRIDE = 37

WeightedRows: TypeAlias = tuple[Array, Array, Array]  # scores, roles and weights


class Ranked(NamedTuple):
    tally: Tally  # with keys, and with its entries' weights if it has any
    n_neg: int
    n_pos: int
    is_merged: Array | None = None  # which entries hold several scores, if any do


@dataclass(frozen=True, slots=True)
class BinaryState:
    """Rows in up to three forms. No array is ever written to, so states may share them."""

    backend: Backend
    format: ScoreFormat
    n_given: int = 0  # dropped rows included
    plain: Array | None = None  # the scores of unweighted rows, the negatives first
    n_plain_neg: int = 0
    weighted: WeightedRows | None = None
    counts: ScoreCounts | None = None  # scores that repeat, or that ``max_bytes`` has merged

    @classmethod
    def of_sides(
        cls, backend: Backend, format: ScoreFormat, n_given: int, sides: Sequence[list[Array]]
    ) -> BinaryState:
        negatives, positives = sides
        if not (pieces := [piece for piece in (*negatives, *positives) if len(piece)]):
            return cls(backend, format, n_given)
        plain = backend.xp.concatenate(pieces)
        return cls(backend, format, n_given, plain, sum(map(len, negatives)))

    @classmethod
    def of_rows(cls, rows: Rows) -> BinaryState:
        """A copy of the kept rows."""
        backend, format, size = rows.backend, rows.format, len(rows.scores)
        if rows.weights is None:
            sides = [[rows.scores[rows.roles == role]] for role in (NEGATIVE, POSITIVE)]
            return cls.of_sides(backend, format, size, sides)
        kept = backend.xp.flatnonzero(rows.roles <= POSITIVE)
        weighted = rows.scores[kept], rows.roles[kept], rows.weights[kept]
        return cls(backend, format, size, weighted=weighted if len(kept) else None)

    @property
    def nbytes(self) -> int:
        parts = self.plain, *(self.weighted or ()), self.counts
        return sum(part.nbytes for part in parts if part is not None)

    @property
    def is_exact(self) -> bool:
        return self.counts is None or self.counts.masks is None

    def total_weight(self) -> float | None:
        """Of the rows that have weights; None if there are none."""
        weights = [self.weighted[2]] if self.weighted else []
        if self.counts and self.counts.is_weighted:
            weights += self.counts.weights()
        with np.errstate(over="ignore"):
            return sum(part.sum(dtype=np.float64).item() for part in weights) if weights else None

    def area(self, metric: Metric) -> Area:
        if self.counts is None and len(forms := self._as_rows()) == 1:
            return metric.of_rows(forms[0])
        return metric.of_tally(self.counted().tally(self.backend, self.format))

    def ranked(self) -> Ranked:
        if self.counts is None and len(forms := self._as_rows()) == 1:
            return _ranked(forms[0])
        counts = self.counted()
        tally = counts.tally(self.backend, self.format)
        return Ranked(tally, counts.n_neg, counts.n_pos, counts.is_merged())

    def counted(self) -> ScoreCounts:
        """All the rows in the third form."""
        backend, parts = self.backend, [] if self.counts is None else [self.counts]
        parts += [ScoreCounts.of(*_ranked(rows)[:3]) for rows in self._as_rows()]
        if not parts:
            keys, sums = backend.xp.empty(0, self.format.key_dtype), backend.xp.empty(0, np.int64)
            return ScoreCounts(keys, sums, sums, 0, 0)
        return functools.reduce(functools.partial(added, backend), parts)

    def on(self, backend: Backend) -> BinaryState:
        """The same rows on another backend."""
        if backend is self.backend:
            return self

        def move(array: Array) -> Array:
            return moved(array, self.backend, backend)

        return replace(
            self,
            backend=backend,
            plain=None if self.plain is None else move(self.plain),
            weighted=self.weighted and tuple(map(move, self.weighted)),
            counts=self.counts and self.counts.mapped(move),
        )

    def widened(self, format: ScoreFormat) -> BinaryState:
        if format is self.format:
            return self
        if not self.is_exact:  # the buckets of two formats do not nest
            raise rounding_error(self.format, format)

        def widen(scores: Array) -> Array:
            return widened(self.backend, scores, self.format, format)

        if counts := self.counts:
            keys = self.backend.keys(widen(self.format.decode(counts.keys)), format)
            counts = replace(counts, keys=keys)
        return replace(
            self,
            format=format,
            plain=None if self.plain is None else widen(self.plain),
            weighted=self.weighted and (widen(self.weighted[0]), *self.weighted[1:]),
            counts=counts,
        )

    def compacted(self, max_bytes: int | None) -> BinaryState:
        """Count the scores that repeat; if that is not enough for ``max_bytes``, merge scores."""
        overflows = max_bytes is not None and self.nbytes > max_bytes
        if self.is_exact and not overflows and not self._repeats():
            return self
        counts = self.counted()
        whole = BinaryState(self.backend, self.format, self.n_given, counts=counts)
        if self.is_exact:
            exact = whole if counts.is_weighted else whole._with_rare_scores_plain(counts)
            exact = min(self, exact, key=lambda state: state.nbytes)
            if max_bytes is None or exact.nbytes <= max_bytes:
                return exact
        if max_bytes is None:
            return whole
        return replace(whole, counts=fitted(self.backend, self.format, counts, max_bytes * 3 // 4))

    def _as_rows(self) -> list[Rows]:
        forms = []
        if self.plain is not None:
            roles = self.backend.xp.zeros(len(self.plain), np.uint8)
            roles[self.n_plain_neg :] = POSITIVE
            forms.append(Rows(self.backend, self.format, self.plain, roles))
        if self.weighted is not None:
            forms.append(Rows(self.backend, self.format, *self.weighted))
        return forms

    def _repeats(self) -> bool:
        """Whether counting is sure to be worth a sort, going by every few dozenth score."""
        if self.plain is None:
            return False
        probe = self.plain[::_PROBE_STRIDE].copy().view(self.format.key_dtype)
        probe.sort()
        return 4 * int(self.backend.xp.count_nonzero(probe[1:] == probe[:-1])) > len(probe)

    def _with_rare_scores_plain(self, counts: ScoreCounts) -> BinaryState:
        """Each score in the smaller of two forms: an entry, or a copy for each of its rows."""
        xp, size = self.backend.xp, counts.keys.itemsize
        most_copies = (size + 2 * counts.pos.itemsize) // size
        neg, pos = counts.weights()
        is_common = neg + pos > most_copies
        rare, common = xp.flatnonzero(~is_common), xp.flatnonzero(is_common)
        scores = self.format.decode(counts.keys[rare])
        sides = [
            [scores[rows > copies] for copies in range(most_copies)]
            for rows in (neg[rare], pos[rare])
        ]
        plain = BinaryState.of_sides(self.backend, self.format, self.n_given, sides)
        if not len(common):
            return plain
        neg, pos = neg[common], pos[common]
        counted = ScoreCounts(counts.keys[common], neg, pos, int(neg.sum()), int(pos.sum()))
        return replace(plain, counts=counted)


def _ranked(rows: Rows) -> Ranked:
    n_pos = int(rows.backend.xp.count_nonzero(rows.roles))
    return Ranked(rank(rows, keys=True, weigh=True), len(rows.roles) - n_pos, n_pos)


def joined(states: Sequence[BinaryState]) -> BinaryState:
    """One or more states of one backend and format, as one."""
    backend, format = states[0].backend, states[0].format
    n_given = sum(state.n_given for state in states)
    plains = [(s.plain, s.n_plain_neg) for s in states if s.plain is not None]
    if len(plains) == 1:
        result = BinaryState(backend, format, n_given, *plains[0])
    else:
        sides = [plain[:cut] for plain, cut in plains], [plain[cut:] for plain, cut in plains]
        result = BinaryState.of_sides(backend, format, n_given, sides)
    if weighted := [state.weighted for state in states if state.weighted]:
        result = replace(result, weighted=joined_rows(backend, weighted))
    parts = [state.counts for state in states if state.counts]
    while len(parts) > 1:  # in pairs, so that no entry is copied once per state
        parts = [*parts[2:], added(backend, *parts[:2])]
    return replace(result, counts=parts[0]) if parts else result


def joined_rows(backend: Backend, pieces: Sequence[WeightedRows]) -> WeightedRows:
    if len(pieces) == 1:
        return pieces[0]
    scores, roles, weights = map(list, zip(*pieces, strict=True))
    concatenate = backend.xp.concatenate
    return concatenate(scores), concatenate(roles), joined_weights(backend, weights)


def moved(array: Array, source: Backend, target: Backend) -> Array:
    with source:
        host = source.to_host(array)
    with target:
        return target.asarray(host)
