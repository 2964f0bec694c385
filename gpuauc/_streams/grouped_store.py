"""Where rows with groups go as they arrive."""

from __future__ import annotations

from collections.abc import Sequence

from gpuauc._backends.atomic import Pieces
from gpuauc._backends.keys import Array, ScoreFormat
from gpuauc._backends.protocol import Backend
from gpuauc._streams.group_keys import KeyDtype, common_key_dtype
from gpuauc._streams.grouped_state import GroupedState, joined_groups

_LOOSE_PIECES = 256  # then small ones are joined, because each carries 600 bytes of its own
_SMALL_PIECE_ROWS = 2000
_LOOSE_NAME_BYTES = 1 << 16


class GroupedStore:
    """Use it inside ``with store.backend:``.

    Taking rows is the last step of each call, so one that raises has taken all or none.
    """

    is_exact = True

    def __init__(self, backend: Backend, format: ScoreFormat) -> None:
        self.backend, self.format = backend, format
        self._states: Pieces[GroupedState] = Pieces()
        self._states.append(GroupedState(backend, format), 0, 0)
        self._n_joined = 1
        self._name_bytes = 0  # that have come since all pieces were last one

    @property
    def n_given(self) -> int:
        return self._states.n_rows

    @property
    def nbytes(self) -> int:
        return self._states.nbytes

    def is_sure_to_take(self, keys: Array, names: Array | None) -> bool:
        """Whether they are integer keys of the dtype that it holds."""
        known = self._key_dtype()
        return names is None and known is not None and known == keys.dtype

    def absorb(self, state: GroupedState) -> None:
        if len(self._states.items) - self._n_joined >= _LOOSE_PIECES:
            self._join_small_pieces()
        if keys := state.keys:
            known = self._key_dtype()
            common = keys.dtype if known is None else common_key_dtype(known, keys.dtype)
            # Each batch brings its own names, most of which earlier ones have brought too.
            self._name_bytes += keys.name_bytes
            repeats = self._name_bytes > max(_LOOSE_NAME_BYTES, self._states.items[0].nbytes // 3)
            if repeats or (known is not None and common != known):
                self._hold_as_one([*self._states.items, state])
                return
            state = state.with_key_dtype(common)
        self._states.append(state, state.n_given, state.nbytes)

    def contents(self) -> GroupedState:
        self._hold_as_one(self._states.items)
        self._hold([state := self._states.items[0].without_dropped_rows()])
        return state

    def _key_dtype(self) -> KeyDtype | None:
        """All pieces have the same."""
        return next((s.keys.dtype for s in reversed(self._states.items) if s.keys), None)

    def _join_small_pieces(self) -> None:
        states, cut = self._states.items, self._n_joined
        if sum(state.n_given for state in states[cut:]) > _LOOSE_PIECES * _SMALL_PIECE_ROWS:
            self._n_joined = len(states)
        else:
            self._hold([*states[:cut], joined_groups(states[cut:])])

    def _hold_as_one(self, states: Sequence[GroupedState]) -> None:
        self._hold([joined_groups(states)])
        self._name_bytes = 0

    def _hold(self, states: Sequence[GroupedState]) -> None:
        """Keep ``states`` in place of all else."""
        pieces: Pieces[GroupedState] = Pieces()
        for state in states:
            pieces.append(state, state.n_given, state.nbytes)
        self._states, self._n_joined = pieces, len(states)
