"""The binary rows that a stream has seen, each with its group."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from gpuauc._backends.keys import Array, ScoreFormat
from gpuauc._backends.protocol import Backend
from gpuauc._backends.select import Origin
from gpuauc._backends.types import POSITIVE, Rows
from gpuauc._grouped import GroupedScores, scores_of_groups
from gpuauc._metrics.metric import Metric
from gpuauc._ranking.tally import NoRowsError
from gpuauc._streams.binary_state import BinaryState, moved
from gpuauc._streams.group_keys import GroupKeys, KeyDtype, common_key_dtype, joined_keys
from gpuauc._streams.widening import joined_weights, widened


@dataclass(frozen=True, slots=True)
class GroupedState:
    """No array is ever written to. Only a store's pieces on a GPU still hold dropped rows."""

    backend: Backend
    format: ScoreFormat
    n_given: int = 0  # dropped rows included
    rows: Rows | None = None  # None if there are none, and then so is ``keys``
    keys: GroupKeys | None = None

    is_exact = True

    @classmethod
    def of_rows(
        cls, rows: Rows, keys: Array, names: Array | None, *, drop_later: bool
    ) -> GroupedState:
        """A copy of a checked batch. Finding its dropped rows would make a GPU wait."""
        backend, n_given = rows.backend, len(rows.scores)
        if drop_later or rows.roles.max() <= POSITIVE:
            rows = _mapped(rows, lambda array: array.copy())
        elif len(kept := backend.xp.flatnonzero(rows.roles <= POSITIVE)):
            rows, keys = _taken(rows, kept), keys[kept]
        else:
            return cls(backend, rows.format, n_given)
        return cls(backend, rows.format, n_given, rows, GroupKeys.of(backend, keys, names))

    @property
    def nbytes(self) -> int:
        if not (self.rows and self.keys):
            return 0
        arrays = self.rows.scores, self.rows.roles, self.rows.weights, self.keys.values
        return sum(int(a.nbytes) for a in arrays if a is not None) + self.keys.name_bytes

    def scores(self, metric: Metric, origin: Origin) -> GroupedScores:
        if not (self.rows and self.keys):
            raise NoRowsError
        numbering = self.keys.numbering(self.backend, dense=self.rows.weights is not None)
        return scores_of_groups(metric, numbering, origin, None, None, self.rows)

    def pooled(self) -> BinaryState:
        """The same rows without their groups."""
        if not self.rows:
            return BinaryState(self.backend, self.format, self.n_given)
        return replace(BinaryState.of_rows(self.rows), n_given=self.n_given)

    def taken(self, chosen: Array) -> GroupedState:
        """The rows with these numbers."""
        if not (self.rows and self.keys and len(chosen)):
            return replace(self, rows=None, keys=None)
        keys = self.keys.taken(self.backend, chosen)
        return replace(self, rows=_taken(self.rows, chosen), keys=keys)

    def without_dropped_rows(self) -> GroupedState:
        if not self.rows or self.rows.roles.max() <= POSITIVE:
            return self
        return self.taken(self.backend.xp.flatnonzero(self.rows.roles <= POSITIVE))

    def on(self, backend: Backend) -> GroupedState:
        """The same rows on another backend."""
        if backend is self.backend or not (self.rows and self.keys):
            return replace(self, backend=backend)
        move = functools.partial(moved, source=self.backend, target=backend)
        rows = replace(_mapped(self.rows, move), backend=backend)
        keys = replace(self.keys, values=move(self.keys.values))
        return replace(self, backend=backend, rows=rows, keys=keys)

    def widened(self, format: ScoreFormat) -> GroupedState:
        if rows := self.rows:
            scores = widened(self.backend, rows.scores, self.format, format)
            rows = replace(rows, format=format, scores=scores)
        return replace(self, format=format, rows=rows)

    def with_key_dtype(self, dtype: KeyDtype) -> GroupedState:
        if not self.keys or self.keys.dtype == dtype:
            return self
        state = self.without_dropped_rows() if dtype == np.uint64 else self  # padding is often -1
        return replace(state, keys=state.keys and state.keys.widened(dtype))


def joined_groups(states: Sequence[GroupedState]) -> GroupedState:
    """One or more states of one backend and format, as one."""
    backend, format, xp = states[0].backend, states[0].format, states[0].backend.xp
    whole = GroupedState(backend, format, sum(state.n_given for state in states))
    if dtypes := [state.keys.dtype for state in states if state.keys]:
        dtype = functools.reduce(common_key_dtype, dtypes)
        states = [state.with_key_dtype(dtype) for state in states]
    pieces, keys = [s.rows for s in states if s.rows], [s.keys for s in states if s.keys]
    if len(pieces) <= 1:
        return replace(whole, rows=pieces[0], keys=keys[0]) if pieces else whole
    scores, roles = [piece.scores for piece in pieces], [piece.roles for piece in pieces]
    rows = Rows(backend, format, xp.concatenate(scores), xp.concatenate(roles))
    if any(piece.weights is not None for piece in pieces):
        rows.weights = joined_weights(backend, list(map(_weights_of, pieces)))
    return replace(whole, rows=rows, keys=joined_keys(backend, keys))


def _weights_of(rows: Rows) -> Array:
    is_plain = rows.weights is None
    return rows.backend.xp.ones(len(rows.scores), np.float32) if is_plain else rows.weights


def _mapped(rows: Rows, function: Callable[[Array], Array]) -> Rows:
    weights = None if rows.weights is None else function(rows.weights)
    return Rows(rows.backend, rows.format, function(rows.scores), function(rows.roles), weights)


def _taken(rows: Rows, chosen: Array) -> Rows:
    return _mapped(rows, lambda array: array[chosen])
