"""The path of a batch, or of another accumulator's rows, into an accumulator's store.

Every step that can refuse a batch comes before the first one that changes anything. Rows enter in
one step, of the store or of `_commit`, so Ctrl-C leaves them wholly in or wholly out.
"""

from __future__ import annotations

import threading
from contextlib import AbstractContextManager, suppress
from typing import Any, TypeAlias

from gpuauc._backends.keys import ScoreFormat
from gpuauc._backends.protocol import Backend
from gpuauc._backends.row_store import LabelCodes, RowStore, Shortcut
from gpuauc._backends.select import HOST, Origin, select_backend
from gpuauc._backends.types import Rows
from gpuauc._inputs.batch import Batch, origin_of_rows, read_batch
from gpuauc._inputs.groups import keys_of_rows
from gpuauc._inputs.one_hot import OneHotSearch
from gpuauc._inputs.shapes import Earlier, align
from gpuauc._streams.batch_checker import BatchChecker
from gpuauc._streams.binary_store import HistogramStore, ScoreStore, binary_store
from gpuauc._streams.grouped_state import GroupedState
from gpuauc._streams.grouped_store import GroupedStore
from gpuauc._streams.matrix_shortcut import MatrixShortcut
from gpuauc._streams.matrix_store import MatrixStore
from gpuauc._streams.options import Options, check_groups_given, check_mergeable
from gpuauc._streams.pending import PendingBatches
from gpuauc._streams.state import State, ranking
from gpuauc._streams.widening import common_format, widened

Store: TypeAlias = ScoreStore | HistogramStore | MatrixStore | GroupedStore


def no_shortcut(y_true: Any, y_score: Any) -> bool:
    return False


class Stream:
    def __init__(self, options: Options, device: object) -> None:
        self.options, self.device = options, str(device)
        if self.device != "auto":
            select_backend(device)  # so that a wrong device fails now
        self.origin = HOST  # of the first rows that lay on a GPU; array results go there
        self.store: Store | None = None
        self.shortcut: Shortcut = no_shortcut  # for a batch like the last one
        self.lock = threading.RLock()
        self._earlier = Earlier()
        self._one_hot = OneHotSearch()
        self._pending: PendingBatches | None = None
        self._checker = BatchChecker(options)
        self._orders: dict[Backend, AbstractContextManager[None]] = {}

    @property
    def nbytes(self) -> int:
        with self.lock:
            return sum(part.nbytes for part in (self.store, self._pending) if part is not None)

    @property
    def n_stored(self) -> int:
        """The rows that the store has been given, which pending ones are not among."""
        return self.store.n_given if self.store else 0

    def add(self, y_true: Any, y_score: Any, sample_weight: Any, mask: Any, groups: Any) -> None:
        self.shortcut, options = no_shortcut, self.options
        check_groups_given(options, groups)
        backend = self._backend_for(origin_of_rows(y_true, y_score))
        batch = read_batch(
            y_true, y_score, options.label_options, sample_weight, mask, backend=backend
        )
        if not (batch.labels.size or batch.scores.size):
            return
        with backend, ranking(), self._order(backend):
            self._align(batch)
            if options.grouped:
                self._store_grouped_batch(batch, groups)
            elif self.store and self._pending and self._pending.suits(batch):
                if self._pending.is_full:
                    self._store_pending()
                self._pending.hold(batch)
                self._commit(self.store, batch.origin)
            else:
                self._store_pending()
                self._store_batch(batch, y_true, y_score)

    def absorb(self, other: State, origin: Origin = HOST) -> None:
        with self.lock:
            self.shortcut, checker, contents = no_shortcut, self._checker, other.contents
            is_exact = contents is None or (contents.is_exact and not other.is_split)
            check_mergeable(self.options, other.options, is_exact=is_exact)
            negative = checker.negative_beside(other.negative)
            n_not_summing = other.n_not_summing if self.options.softmax is None else 0
            if contents is None:
                checker.learn(negative, other.fault, n_not_summing)
                return
            backend = self._backend_for(origin)
            with backend, ranking(), self._order(backend):
                self._store_pending()
                store, self._pending = self._store_for(backend, contents.format), None
                with _Attempt(self, checker):
                    checker.learn(negative, other.fault, n_not_summing)
                    store.absorb(contents.on(backend).widened(store.format))  # type: ignore[arg-type]
                    self._commit(store, origin)

    def state(self) -> State:
        """Waits for a GPU. After a fault the rows are of no use, so they are left out."""
        with self.lock:
            self.shortcut, checker, contents = no_shortcut, self._checker, None
            if store := self.store:
                with store.backend, ranking(), self._order(store.backend):
                    self._store_pending()
                    checker.read_fault_counts(store.backend)
                    contents = None if checker.fault else store.contents()
            return State(
                self.options, contents, checker.negative, checker.n_not_summing, checker.fault
            )

    def sound_state(self) -> State:
        state = self.state()
        if state.fault:
            raise ValueError(state.fault)
        return state

    def _align(self, batch: Batch) -> None:
        options, earlier = self.options, self._earlier._replace(negative=self._checker.negative)
        align(batch, options.task, options.n_columns, check_one_hot=False, earlier=earlier)
        if not options.grouped:
            self._one_hot.look(batch)
        if options.num_classes and batch.score_columns:
            classes = options.labels or range(options.num_classes)
            batch.order_columns(classes, is_declared=bool(options.labels))
        if len(batch.cell_shape) > 2:  # for a later batch that has as many tokens as classes
            self._earlier = self._earlier._replace(class_axis=batch.class_axis)
        if options.num_labels and batch.label_columns:
            self._earlier = self._earlier._replace(columns=batch.label_columns)

    def _backend_for(self, origin: Origin) -> Backend:
        """Under "auto" the rows follow the first batch that is on a GPU, and then stay there."""
        if self.store and (self.device != "auto" or self.origin is not HOST):
            return self.store.backend
        return select_backend(self.device, origin)

    def _order(self, backend: Backend) -> AbstractContextManager[None]:
        if backend not in self._orders:
            self._orders[backend] = backend.stream_order()
        return self._orders[backend]

    def _store_for(self, backend: Backend, format: ScoreFormat) -> Store:
        """The store, or a copy of it that is wider or on ``backend``."""
        options, old = self.options, self.store
        common = format if old is None else common_format(old.format, format)
        if old is not None and old.format is common and old.backend is backend:
            return old
        store: Store
        if options.grouped:
            store = GroupedStore(backend, common)
        elif options.task == "binary":
            store = binary_store(backend, common, options.max_bytes)
        else:
            store = MatrixStore(backend, common, options.max_bytes, softmax=bool(options.softmax))
        if old is not None:
            store.absorb(old.contents().on(backend).widened(common))  # type: ignore[arg-type]
        return store

    def _store_batch(self, batch: Batch, y_true: Any, y_score: Any) -> None:
        """Check and store an aligned batch, and prepare for more like it."""
        store, given_format = self._store_for(batch.backend, batch.format), batch.format
        batch.scores = widened(batch.backend, batch.scores, given_format, store.format)
        batch.format = store.format
        rows, codes = self._row_store(store, batch)
        self._pending = None
        with _Attempt(self, self._checker):
            self._checker.expect(batch.negative)
            if not (rows and codes and rows.take(batch.labels, batch.scores, codes, batch.keep)):
                store.add(self._checker.checked(batch))  # type: ignore[arg-type, union-attr]
            self._commit(store, batch.origin)
        if given_format is store.format and self._one_hot.is_over:
            with suppress(MemoryError):  # the batch is stored, so it must not seem to be refused
                self.shortcut = self._shortcut_like(y_true, y_score, store, batch) or no_shortcut
            if self._may_wait(store, batch):
                self._pending = PendingBatches(batch)

    def _store_grouped_batch(self, batch: Batch, groups: Any) -> None:
        keys, names = keys_of_rows(batch, groups, "groups")
        self._one_hot.look(batch, keys)
        store = self._store_for(batch.backend, batch.format)
        assert isinstance(store, GroupedStore)
        batch.scores = widened(batch.backend, batch.scores, batch.format, store.format)
        batch.format = store.format
        # Only such a batch may be left to a GPU, whose notes on a refused one could not be undone.
        later = batch.backend.is_asynchronous and store.is_sure_to_take(keys, names)
        with _Attempt(self, self._checker):
            self._checker.expect(batch.negative)
            roles = self._checker.roles(batch, at_once=not later)
            rows = Rows(batch.backend, batch.format, batch.scores, roles, batch.weights)
            store.absorb(GroupedState.of_rows(rows, keys, names, drop_later=later))
            self._commit(store, batch.origin)

    def _row_store(self, store: Store, batch: Batch) -> tuple[RowStore | None, LabelCodes | None]:
        """What checks and stores such a batch in one pass, if it is plain enough."""
        is_plain = batch.weights is None and batch.names is None
        if isinstance(store, MatrixStore | GroupedStore) or not is_plain:
            return None, None
        return store.row_store(), self._checker.codes(batch.backend)

    def _shortcut_like(
        self, y_true: Any, y_score: Any, store: Store, batch: Batch
    ) -> Shortcut | None:
        if isinstance(store, MatrixStore):
            suits = MatrixShortcut.suits(store, self.options, self._checker.negative)
            return MatrixShortcut(store, self.options) if suits else None
        rows, codes = self._row_store(store, batch)
        is_plain = batch.keep is None and batch.class_axis is None
        if not (rows and codes and is_plain and type(y_true) is type(y_score)):
            return None
        sizes = [getattr(getattr(x, "dtype", None), "itemsize", 0) for x in (y_true, y_score)]
        if sizes != [batch.labels.itemsize, batch.scores.itemsize]:  # reading has converted them
            return None
        return rows.shortcut(y_true, y_score, batch.labels.dtype, codes)

    def _may_wait(self, store: Store, batch: Batch) -> bool:
        """Whether batches like this one may pile up, which a state of fixed size rules out."""
        is_bounded = self.options.max_bytes is not None or isinstance(store, HistogramStore)
        is_slow = batch.weights is not None or isinstance(store, MatrixStore)
        return is_slow and not is_bounded and self._checker.checks_later(batch)

    def _store_pending(self) -> None:
        store, pending = self.store, self._pending
        if store and pending and (batch := pending.joined()):
            before = store.n_given
            try:
                store.add(self._checker.checked(batch))  # type: ignore[arg-type, union-attr]
                pending.clear()
            except BaseException:
                if store.n_given != before:  # stored, and only then interrupted
                    pending.clear()
                raise

    def _commit(self, store: Store, origin: Origin) -> None:
        self.store, self.origin = store, origin if self.origin is HOST else self.origin


class _Attempt:
    """Around storing rows. The checker learns from them first, and must forget if they stay out."""

    def __init__(self, stream: Stream, checker: BatchChecker) -> None:
        self._stream, self._checker = stream, checker
        self._n_stored = stream.n_stored
        self._known = checker.negative, checker.fault, checker.n_not_summing

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, *_: object) -> None:
        if kind is not None and self._stream.n_stored == self._n_stored:
            checker = self._checker
            checker.negative, checker.fault, checker.n_not_summing = self._known
