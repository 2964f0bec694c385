"""Binary rows at rest: what a stream has seen, in a form that can be joined, shrunk and saved."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from gpuauc._backends.keys import Array, ScoreFormat
from gpuauc._backends.protocol import Backend
from gpuauc._backends.types import NEGATIVE, POSITIVE, Rows, Tally
from gpuauc._ranking.tally import Area, Metric, area_of_rows, area_of_tally, rank
from gpuauc._streams.score_counts import Digest, added, coarsened, fitted
from gpuauc._streams.widening import RoundingError, joined_weights, widened

_PROBE_STRIDE = 37


@dataclass(frozen=True, slots=True)
class BinaryState:
    """Rows in up to three forms. No array is ever written to, so states may share them."""

    backend: Backend
    format: ScoreFormat
    n_given: int = 0  # dropped rows included
    plain: Array | None = None  # the scores of unweighted rows, the negatives first
    n_plain_neg: int = 0
    weighted: tuple[Array, Array, Array] | None = None  # scores, roles and weights
    digest: Digest | None = None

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
        parts = self.plain, *(self.weighted or ()), self.digest
        return sum(part.nbytes for part in parts if part is not None)

    @property
    def is_exact(self) -> bool:
        return self.digest is None or not self.digest.shift

    def total_weight(self) -> float | None:
        """Of the rows that have weights; None if there are none."""
        weights = [self.weighted[2]] if self.weighted else []
        if self.digest and self.digest.is_weighted:
            weights += self.digest.tp[-1:], self.digest.fp[-1:]
        with np.errstate(over="ignore"):
            return sum(part.sum(dtype=np.float64).item() for part in weights) if weights else None

    def area(self, metric: Metric) -> Area:
        if self.digest is None and len(forms := self._rows()) == 1:
            return area_of_rows(forms[0], metric)
        return area_of_tally(self.tally(), metric)

    def tally(self) -> Tally:
        return self.digested().tally(self.backend, self.format)

    def digested(self) -> Digest:
        """All the rows as one digest."""
        backend, shift = self.backend, 0 if self.digest is None else self.digest.shift
        digests = [] if self.digest is None else [self.digest]
        for rows in self._rows():
            n_pos = int(backend.xp.count_nonzero(rows.roles))
            digest = Digest.of(rank(rows, keys=True), len(rows.roles) - n_pos, n_pos)
            digests.append(coarsened(backend, digest, shift))
        if not digests:
            keys, sums = backend.xp.empty(0, self.format.key_dtype), backend.xp.empty(0, np.int64)
            return Digest(keys, sums, sums, keys, 0, 0, 0)
        return functools.reduce(functools.partial(added, backend), digests)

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
            digest=self.digest and self.digest.mapped(move),
        )

    def widened(self, format: ScoreFormat) -> BinaryState:
        if format is self.format:
            return self
        if not self.is_exact:  # the buckets of two formats do not nest
            raise RoundingError

        def widen(scores: Array) -> Array:
            return widened(self.backend, scores, self.format, format)

        if digest := self.digest:
            keys = self.backend.keys(widen(self.format.decode(digest.keys)), format)
            digest = replace(digest, keys=keys, mixed=digest.mixed.astype(keys.dtype))
        return replace(
            self,
            format=format,
            plain=None if self.plain is None else widen(self.plain),
            weighted=self.weighted and (widen(self.weighted[0]), *self.weighted[1:]),
            digest=digest,
        )

    def compacted(self, max_bytes: int | None) -> BinaryState:
        """Count the scores that repeat; if that is not enough for ``max_bytes``, merge scores."""
        overflows = max_bytes is not None and self.nbytes > max_bytes
        if self.is_exact and not overflows and not self._repeats():
            return self
        digest = self.digested()
        whole = BinaryState(self.backend, self.format, self.n_given, digest=digest)
        if self.is_exact:
            exact = whole if digest.is_weighted else whole._with_rare_scores_plain(digest)
            exact = min(self, exact, key=lambda state: state.nbytes)
            if max_bytes is None or exact.nbytes <= max_bytes:
                return exact
        if max_bytes is None:
            return whole
        return replace(whole, digest=fitted(self.backend, digest, max_bytes * 3 // 4))

    def _rows(self) -> list[Rows]:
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

    def _with_rare_scores_plain(self, digest: Digest) -> BinaryState:
        """Each score in the smaller of two forms: an entry, or a copy for each of its rows."""
        xp, size = self.backend.xp, digest.keys.itemsize
        most_copies = (size + 2 * digest.tp.itemsize) // size
        neg, pos = digest.weights()
        is_common = neg + pos > most_copies
        rare, common = xp.flatnonzero(~is_common), xp.flatnonzero(is_common)
        scores = self.format.decode(digest.keys[rare])
        sides = [
            [scores[counts > copies] for copies in range(most_copies)]
            for counts in (neg[rare], pos[rare])
        ]
        plain = BinaryState.of_sides(self.backend, self.format, self.n_given, sides)
        if not len(common):
            return plain
        tp, fp = pos[common].cumsum(), neg[common].cumsum()
        counted = Digest(digest.keys[common], tp, fp, digest.mixed, 0, int(fp[-1]), int(tp[-1]))
        return replace(plain, digest=counted)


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
    digests = [state.digest for state in states if state.digest]
    while len(digests) > 1:  # in pairs, so that no entry is copied once per state
        digests = [*digests[2:], added(backend, *digests[:2])]
    return replace(result, digest=digests[0]) if digests else result


def joined_rows(
    backend: Backend, pieces: Sequence[tuple[Array, Array, Array]]
) -> tuple[Array, Array, Array]:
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
