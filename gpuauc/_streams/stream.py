"""The way of a batch, or of another accumulator's rows, into an accumulator's stream."""

from __future__ import annotations

from contextlib import AbstractContextManager, suppress
from typing import Any, TypeAlias

import numpy as np

from gpuauc._backends.cpu import CPU
from gpuauc._backends.keys import ScoreFormat
from gpuauc._backends.protocol import Backend
from gpuauc._backends.row_store import Shortcut
from gpuauc._backends.select import HOST, Origin, select_backend
from gpuauc._backends.types import Rows
from gpuauc._inputs.batch import Batch, read_batch
from gpuauc._inputs.libraries import origin_of
from gpuauc._ranking.columns import Matrix
from gpuauc._streams.batch_checker import Screen
from gpuauc._streams.binary_store import HistogramStream, RowStream, binary_stream
from gpuauc._streams.errors import ranking, widening
from gpuauc._streams.matrix_state import MatrixState, MatrixStream
from gpuauc._streams.options import Options, Snapshot, align, check_mergeable
from gpuauc._streams.pending import Backlog
from gpuauc._streams.widening import common_format, widened
from gpuauc._torch import is_one_of_many_ranks

Stream: TypeAlias = RowStream | HistogramStream | MatrixStream


def no_shortcut(y_true: Any, y_score: Any) -> bool:
    return False


class Intake:
    """Every step that can refuse comes before the first that changes the state."""

    def __init__(self, options: Options, device: object) -> None:
        self.options, self.device = options, str(device)
        if self.device != "auto":
            select_backend(device)
        self.origin = HOST  # of the first rows that lay on a GPU; array results go there
        self.stream: Stream | None = None
        self.shortcut: Shortcut = no_shortcut
        self._backlog: Backlog | None = None
        self._screen = Screen(options)
        self._orders: dict[Backend, AbstractContextManager[None]] = {}

    def add(self, y_true: Any, y_score: Any, sample_weight: Any, mask: Any) -> None:
        self.shortcut = no_shortcut
        origin = origin_of(y_score)
        backend = self._backend_for(origin_of(y_true) if origin is HOST else origin)
        ignore_index = self.options.ignore_index
        batch = read_batch(y_true, y_score, sample_weight, mask, ignore_index, backend=backend)
        if not (batch.labels.size or batch.scores.size):
            return
        with backend, ranking(), self._order(backend):
            align(batch, self.options)
            if self.stream and self._backlog and self._backlog.suits(batch):
                if self._backlog.is_full:
                    self._clear_backlog()
                self._backlog.hold(batch)
                stream = self.stream
            else:
                self._clear_backlog()
                stream = self._store(batch, y_true, y_score)
        self._commit(stream, batch.origin)

    @property
    def nbytes(self) -> int:
        return sum(part.nbytes for part in (self.stream, self._backlog) if part is not None)

    def defers(self, error: Exception) -> bool:
        """Keep a refusal for the next result if raising it now would leave other ranks waiting."""
        if is_shared := is_one_of_many_ranks():
            self._screen.spoil(f"{error} An earlier batch was refused for this")
        return is_shared

    def absorb(self, other: Snapshot, origin: Origin = HOST) -> None:
        self.shortcut, screen, contents = no_shortcut, self._screen, other.contents
        is_split = isinstance(contents, MatrixState) and bool(contents.columns)
        is_exact = contents is None or (contents.is_exact and not is_split)
        check_mergeable(self.options, other.options, is_exact=is_exact)
        negative = screen.negative_among([other.negative])
        if contents is not None:
            backend = self._backend_for(origin)
            with backend, ranking(), self._order(backend):
                self._clear_backlog()
                stream, self._backlog = self._stream_for(backend, contents.format), None
                with widening(stream.format, contents.format):
                    stream.absorb(contents.on(backend).widened(stream.format))  # type: ignore[arg-type]
            self._commit(stream, origin)
        screen.negative, screen.fault = negative, screen.fault or other.fault
        screen.n_not_summing += other.n_not_summing

    def snapshot(self) -> Snapshot:
        """Waits for a GPU. After a fault the rows are of no use, so they are left out."""
        self.shortcut, screen, contents = no_shortcut, self._screen, None
        if self.stream is not None:
            with self.stream.backend, ranking(), self._order(self.stream.backend):
                self._clear_backlog()
                screen.read_ledger(self.stream.backend)
                contents = None if screen.fault else self.stream.contents()
        return Snapshot(self.options, contents, screen.negative, screen.n_not_summing, screen.fault)

    def sound_snapshot(self) -> Snapshot:
        snapshot = self.snapshot()
        if snapshot.fault:
            raise ValueError(snapshot.fault)
        return snapshot

    def _order(self, backend: Backend) -> AbstractContextManager[None]:
        return self._orders.setdefault(backend, backend.stream_order())

    def _backend_for(self, origin: Origin) -> Backend:
        if self.stream is not None and self.stream.backend is not CPU:
            return self.stream.backend
        return select_backend(self.device, origin)

    def _stream_for(self, backend: Backend, format: ScoreFormat) -> Stream:
        """The stream, or a copy that is wider or on ``backend``."""
        options, old = self.options, self.stream
        common = format if old is None else common_format(old.format, format)
        if old is not None and old.format is common and old.backend is backend:
            return old
        stream: Stream = (
            binary_stream(backend, common, options.max_bytes)
            if options.width is None
            else MatrixStream(backend, common, options.max_bytes, softmax=bool(options.softmax))
        )
        if old is not None:
            with widening(old.format, format):
                stream.absorb(old.contents().on(backend).widened(common))  # type: ignore[arg-type]
        return stream

    def _store(self, batch: Batch, y_true: Any, y_score: Any) -> Stream:
        """Check and store an aligned batch, and prepare for more like it."""
        stream, given_format = self._stream_for(batch.backend, batch.format), batch.format
        if stream.format is not given_format:
            with widening(stream.format, given_format):
                batch.scores = widened(batch.backend, batch.scores, given_format, stream.format)
            batch.format = stream.format
        if not self._collect(stream, batch):
            self._screen_into(stream, batch)
        self._backlog = None
        if given_format is stream.format:
            self._open_shortcut(stream, y_true, y_score, batch)
            if self._may_wait(stream, batch):
                self._backlog = Backlog(batch)
        return stream

    def _collect(self, stream: Stream, batch: Batch) -> bool:
        """On a GPU, check and store an unweighted binary batch in one launch."""
        if batch.backend.xp is np or isinstance(stream, MatrixStream):
            return False
        if batch.weights is not None or batch.names is not None:
            return False
        codes, collector = self._screen.codes(batch.backend), stream.collector()
        return bool(
            codes and collector and collector.take(batch.labels, batch.scores, codes, batch.keep)
        )

    def _screen_into(self, stream: Stream, batch: Batch) -> None:
        if isinstance(stream, MatrixStream):
            stream.add(self._matrix(batch))
        else:
            roles = self._screen.roles(batch)
            stream.add(Rows(batch.backend, batch.format, batch.scores, roles, batch.weights))

    def _may_wait(self, stream: Stream, batch: Batch) -> bool:
        """Whether batches like this one may pile up, which a state of fixed size rules out."""
        is_bounded = self.options.max_bytes is not None or isinstance(stream, HistogramStream)
        is_slow = batch.weights is not None or isinstance(stream, MatrixStream)
        return is_slow and not is_bounded and self._screen.checks_later(batch)

    def _clear_backlog(self) -> None:
        stream, backlog = self.stream, self._backlog
        if stream and backlog and (batch := backlog.joined()):
            before = stream.nbytes
            try:
                self._screen_into(stream, batch)
            except BaseException:
                if stream.nbytes != before:  # stored, and then interrupted while compacting
                    backlog.clear()
                raise
            backlog.clear()

    def _open_shortcut(self, stream: Stream, y_true: Any, y_score: Any, batch: Batch) -> None:
        if isinstance(stream, MatrixStream) or batch.weights is not None or batch.keep is not None:
            return
        with suppress(MemoryError):  # the batch is stored, so it must not seem to be refused
            codes, collector = self._screen.codes(batch.backend), stream.collector()
            if codes and collector and type(y_true) is type(y_score) and batch.names is None:
                sizes = [
                    getattr(getattr(x, "dtype", None), "itemsize", 0) for x in (y_true, y_score)
                ]
                if sizes == [batch.labels.itemsize, batch.scores.itemsize]:
                    shortcut = collector.shortcut(y_true, y_score, batch.labels.dtype, codes)
                    self.shortcut = shortcut or no_shortcut

    def _matrix(self, batch: Batch) -> Matrix:
        matrix = Matrix(batch.backend, batch.format, batch.scores, weights=batch.weights)
        if self.options.num_classes:
            matrix.classes = self._screen.classes(batch)
        else:
            matrix.roles = self._screen.roles(batch)
        return matrix

    def _commit(self, stream: Stream, origin: Origin) -> None:
        self.stream = stream
        if self.origin is HOST:
            self.origin = origin
