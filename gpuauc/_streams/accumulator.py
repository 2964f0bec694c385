"""Batch by batch, the same result as all at once."""

from __future__ import annotations

import os
from typing import Any, Literal

import numpy as np

from gpuauc._evaluation.evaluation import Evaluation
from gpuauc._grouped import GroupedScores
from gpuauc._inputs.libraries import export
from gpuauc._metrics.average_precision import AVERAGE_PRECISION
from gpuauc._metrics.averaging import Average, Question, Undefined
from gpuauc._metrics.metric import Metric
from gpuauc._metrics.roc_auc import ROC_AUC, roc_auc_up_to
from gpuauc._streams import file_format
from gpuauc._streams.options import Options, read_options
from gpuauc._streams.stream import Stream
from gpuauc._torch import untraced_methods


@untraced_methods
class Accumulator:
    """Collect batches, and get exactly what the functions give for all their rows at once.

    Unweighted float32 scores take under 5 bytes a row, and less where they repeat. Binary 16-bit
    scores take at most 2 MB, however many there are. Several threads may use one accumulator.

    Parameters
    ----------
    num_classes : int, optional
        For multi-class input: labels 0 to ``num_classes - 1``, and a score column for each.
    num_labels : int, optional
        For multilabel input. With neither number the input is binary, and any shape is pooled.
    pos_label : optional
        The positive class of binary input, unless the labels are in {0, 1} or {-1, 1}.
    ignore_index : optional
        Drop the rows, or multilabel cells, with this label.
    softmax : bool, optional
        For a column per class. True ranks logits by their softmax, False ranks the columns as
        given, and None wants probabilities.
    max_bytes : int, optional
        A limit on `nbytes`. Once the exact state outgrows it, neighbouring scores are merged and
        results are approximate: see `is_exact` and `roc_auc_bounds`.
    device : {"auto", "cpu", "cuda", "cuda:N"}
        Where the state lies. ``"auto"`` follows the first batch that is on a GPU.
    labels : sequence of int or str, optional
        The class of each score column, if they are not 0, 1, 2, ... Two classes and a ``pos_label``
        are binary input.
    class_axis : int, optional
        The axis of the scores that holds the classes, where more than one would fit.
    grouped : bool
        Keep each binary row's user, query or document, for `grouped_roc_auc`.

    Examples
    --------
    >>> from gpuauc import Accumulator
    >>> accumulator = Accumulator()
    >>> accumulator.update([0, 1], [0.1, 0.4])
    >>> accumulator.update([0, 1], [0.6, 0.9])
    >>> accumulator.roc_auc()
    0.75
    """

    def __init__(
        self,
        num_classes: int | None = None,
        num_labels: int | None = None,
        pos_label: Any = None,
        ignore_index: Any = None,
        softmax: bool | None = None,
        max_bytes: int | None = None,
        device: str = "auto",
        *,
        labels: Any = None,
        class_axis: int | None = None,
        grouped: bool = False,
    ) -> None:
        given = Options(num_classes, num_labels, pos_label, ignore_index, softmax, max_bytes)
        given = given._replace(labels=labels, class_axis=class_axis, grouped=grouped)
        self._stream = Stream(read_options(given), device)

    # Rows in

    def update(
        self,
        y_true: Any,
        y_score: Any,
        *,
        sample_weight: Any = None,
        mask: Any = None,
        groups: Any = None,
    ) -> None:
        """Copy a batch in. The arguments are those of `roc_auc_score`, and it may be empty.

        With ``grouped=True`` it needs ``groups``, as for `gpuauc.grouped_roc_auc`. A group's rows
        may come in any batches.

        On a CPU a bad value raises here, and the batch leaves no trace. A GPU is not waited for,
        so there it raises at the next result, and at every one until `reset`.
        """
        stream = self._stream
        with stream.lock:
            is_plain = sample_weight is None and mask is None and groups is None
            if not (is_plain and stream.shortcut(y_true, y_score)):
                stream.add(y_true, y_score, sample_weight, mask, groups)

    def merge(self, other: Accumulator) -> None:
        """Add the rows of ``other``, which may be on any device and stays as it is."""
        if not isinstance(other, Accumulator):
            raise TypeError(f"other must be an Accumulator, not {type(other).__name__}.")
        self._stream.absorb(other._stream.sound_state(), other._stream.origin)

    def reset(self) -> None:
        """Forget all rows, and free their memory."""
        self._stream = Stream(self._stream.options, self._stream.device)

    @property
    def nbytes(self) -> int:
        """The memory that the rows take, room reserved for more included."""
        return self._stream.nbytes

    @property
    def is_exact(self) -> bool:
        """False once ``max_bytes`` has made neighbouring scores merge."""
        return self._stream.store is None or self._stream.store.is_exact

    # Results

    def roc_auc(
        self,
        *,
        average: Average = "macro",
        max_fpr: float | None = None,
        multi_class: Literal["ovr", "ovo"] = "ovr",
        undefined: Undefined = "keep",
    ) -> Any:
        """ROC AUC of the rows so far. The keywords are those of `roc_auc_score`."""
        return self._answer(Question(roc_auc_up_to(max_fpr), average, undefined, multi_class))

    def average_precision(
        self, *, average: Average = "macro", undefined: Undefined = "keep"
    ) -> Any:
        """Average precision of the rows so far; NaN, with a warning, if none is positive."""
        return self._answer(Question(AVERAGE_PRECISION, average, undefined))

    def grouped_roc_auc(self, *, max_fpr: float | None = None) -> GroupedScores:
        """The ROC AUC within each group, as `gpuauc.grouped_roc_auc` gives it.

        Examples
        --------
        >>> from gpuauc import Accumulator
        >>> accumulator = Accumulator(grouped=True)
        >>> accumulator.update([0, 1], [1, 3], groups=["ann", "bob"])
        >>> accumulator.update([1, 0], [2, 4], groups=["ann", "bob"])
        >>> accumulator.grouped_roc_auc().values
        array([1., 0.])
        """
        return self._scores_by_group(roc_auc_up_to(max_fpr))

    def grouped_average_precision(self) -> GroupedScores:
        """The average precision within each group. See `gpuauc.grouped_average_precision`."""
        return self._scores_by_group(AVERAGE_PRECISION)

    def evaluate(self, column: int | None = None) -> Evaluation:
        """The rows so far, ranked for curves, operating points and intervals.

        ``column`` picks one class against the rest, or one label.
        """
        return self._stream.sound_state().evaluation(column, self._stream.origin)

    def roc_auc_bounds(
        self,
        *,
        average: Literal["macro", "weighted", "micro"] | None = "macro",
        undefined: Undefined = "keep",
    ) -> tuple[Any, Any]:
        """``(low, high)``, certain to contain the exact ROC AUC, and equal while `is_exact`."""
        low, high = self._stream.sound_state().roc_auc_bounds(Question(ROC_AUC, average, undefined))
        return self._exported(low), self._exported(high)

    # Copies

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the options and the rows, atomically, as an ``.npz`` archive with no pickle."""
        file_format.write(path, file_format.encode(self._stream.sound_state()))

    @classmethod
    def load(cls, path: str | os.PathLike[str], *, device: str = "auto") -> Accumulator:
        """Read what `save` wrote, whichever device it was on."""
        state = file_format.read(path)
        accumulator = cls(**state.options._asdict(), device=device)
        accumulator._stream.absorb(state)
        return accumulator

    def __getstate__(self) -> tuple[file_format.Arrays, str]:
        return file_format.encode(self._stream.state()), self._stream.device

    def __setstate__(self, pickled: tuple[file_format.Arrays, str]) -> None:
        state = file_format.decode(pickled[0], "The pickle")
        self._stream = Stream(state.options, pickled[1])
        self._stream.absorb(state)

    def __deepcopy__(self, memo: object) -> Accumulator:
        return self.__copy__()

    def __copy__(self) -> Accumulator:
        copy = self._empty_twin()
        copy._stream.absorb(self._stream.state(), self._stream.origin)
        return copy

    def __repr__(self) -> str:
        options = {**self._stream.options._asdict(), "device": self._stream.device}
        given = (f"{name}={value!r}" for name, value in options.items() if value is not None)
        return f"Accumulator({', '.join(given)})"

    def _empty_twin(self) -> Accumulator:
        twin = object.__new__(type(self))
        twin._stream = Stream(self._stream.options, self._stream.device)
        return twin

    def _answer(self, question: Question) -> Any:
        return self._exported(self._stream.sound_state().answer(question))

    def _scores_by_group(self, metric: Metric) -> GroupedScores:
        return self._stream.sound_state().scores_by_group(metric, self._stream.origin)

    def _exported(self, result: Any) -> Any:
        return export(result, self._stream.origin) if isinstance(result, np.ndarray) else result
