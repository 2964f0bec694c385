"""Batch by batch, the same result as all at once."""

from __future__ import annotations

import os
from typing import Any, Literal, TypeAlias

import numpy as np

from gpuauc._evaluation.evaluation import Evaluation
from gpuauc._inputs.libraries import export
from gpuauc._metrics.scores import Average
from gpuauc._streams import file_format as saved
from gpuauc._streams.binary_state import BinaryState
from gpuauc._streams.errors import NoRowsError, ranking, read_column
from gpuauc._streams.matrix_state import MatrixState
from gpuauc._streams.options import Options, read_options
from gpuauc._streams.questions import Question
from gpuauc._streams.stream import Intake
from gpuauc._torch import untraced_methods

Keeping: TypeAlias = Literal["keep", "skip"]


@untraced_methods
class Accumulator:
    """Collect batches, and get exactly what the functions give for all their rows at once.

    Unweighted float32 scores take under 5 bytes a row, and less where they repeat. Binary 16-bit
    scores take at most 2 MB, however many there are.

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
        For multi-class input. True ranks logits by their softmax, False ranks the columns as
        given, and None wants probabilities for ROC AUC.
    max_bytes : int, optional
        A limit on `nbytes`. Once the exact state outgrows it, neighbouring scores are merged and
        results are approximate: see `is_exact` and `roc_auc_bounds`.
    device : {"auto", "cpu", "cuda", "cuda:N"}
        Where the state lies. ``"auto"`` follows the first batch that is on a GPU.
    labels : sequence of int or str, optional
        For multi-class input with other labels than 0, 1, 2, ...: the class of each score column.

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
    ) -> None:
        given = Options(
            num_classes, num_labels, pos_label, ignore_index, softmax, max_bytes, labels
        )
        self._intake = Intake(read_options(given), device)

    # Rows in

    def update(
        self, y_true: Any, y_score: Any, *, sample_weight: Any = None, mask: Any = None
    ) -> None:
        """Copy a batch in. The arguments are those of `roc_auc_score`, and it may be empty.

        On a CPU a bad value raises here, and the batch leaves no trace. A GPU is not waited for,
        so there it raises at the next result, and at every one until `reset`. So does any bad batch
        in a ``torch.distributed`` job of several ranks, so that they can all raise together.
        """
        intake = self._intake
        if sample_weight is not None or mask is not None or not intake.shortcut(y_true, y_score):
            try:
                intake.add(y_true, y_score, sample_weight, mask)
            except (ValueError, TypeError) as error:
                if not intake.defers(error):
                    raise

    def merge(self, other: Accumulator) -> None:
        """Add the rows of ``other``, which may be on any device and stays as it is."""
        if not isinstance(other, Accumulator):
            raise TypeError(f"other must be an Accumulator, not {type(other).__name__}.")
        self._intake.absorb(other._intake.sound_snapshot(), other._intake.origin)

    def reset(self) -> None:
        """Forget all rows, and free their memory."""
        self._intake = Intake(self._intake.options, self._intake.device)

    @property
    def nbytes(self) -> int:
        """The memory that the rows take, room reserved for more included."""
        return self._intake.nbytes

    @property
    def is_exact(self) -> bool:
        """False once ``max_bytes`` has made neighbouring scores merge."""
        return self._intake.stream is None or self._intake.stream.is_exact

    # Results

    def roc_auc(
        self,
        *,
        average: Average = "macro",
        max_fpr: float | None = None,
        multi_class: Literal["ovr", "ovo"] = "ovr",
        undefined: Keeping = "keep",
    ) -> Any:
        """ROC AUC of the rows so far. The keywords are those of `roc_auc_score`."""
        return self._answer(Question(True, average, undefined, multi_class, max_fpr))

    def average_precision(self, *, average: Average = "macro", undefined: Keeping = "keep") -> Any:
        """Average precision of the rows so far; NaN, with a warning, if none is positive."""
        return self._answer(Question(False, average, undefined))

    def evaluate(self, column: int | None = None) -> Evaluation:
        """The rows so far, ranked for curves, operating points and intervals.

        ``column`` picks one class against the rest, or one label.
        """
        contents, options = self._contents(), self._intake.options
        with contents.backend, ranking():
            if isinstance(contents, MatrixState):
                (contents,) = contents.column_states([read_column(column, options)])
            elif column is not None:
                read_column(column, options)
            digest = contents.digested()
            tally = digest.tally(contents.backend, contents.format)
        if not len(digest.keys):
            raise NoRowsError
        n_pos, n_neg, origin = digest.n_pos, digest.n_neg, self._intake.origin
        n_ignored = contents.n_given - n_pos - n_neg
        return Evaluation(tally, n_pos=n_pos, n_neg=n_neg, n_ignored=n_ignored, origin=origin)

    def roc_auc_bounds(
        self,
        *,
        average: Literal["macro", "weighted", "micro"] | None = "macro",
        undefined: Keeping = "keep",
    ) -> tuple[Any, Any]:
        """``(low, high)``, certain to contain the exact ROC AUC, and equal while `is_exact`."""
        question = Question(True, average, undefined)
        contents = self._contents(question)
        with contents.backend, ranking():
            low, high = question.bounds(contents, self._intake.options)
        return self._exported(low), self._exported(high)

    # Copies

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the options and the rows, atomically, as an ``.npz`` archive with no pickle."""
        saved.write(path, saved.encode(self._intake.sound_snapshot()))

    @classmethod
    def load(cls, path: str | os.PathLike[str], *, device: str = "auto") -> Accumulator:
        """Read what `save` wrote, whichever device it was on."""
        snapshot = saved.read(path)
        accumulator = cls(**snapshot.options._asdict(), device=device)
        accumulator._intake.absorb(snapshot)
        return accumulator

    def __getstate__(self) -> tuple[saved.Arrays, str]:
        return saved.encode(self._intake.snapshot()), self._intake.device

    def __setstate__(self, state: tuple[saved.Arrays, str]) -> None:
        snapshot = saved.decode(state[0], "The pickle")
        self._intake = Intake(snapshot.options, state[1])
        self._intake.absorb(snapshot)

    def __deepcopy__(self, memo: object) -> Accumulator:
        return self.__copy__()

    def __copy__(self) -> Accumulator:
        copy = self._empty_twin()
        copy._intake.absorb(self._intake.snapshot(), self._intake.origin)
        return copy

    def __repr__(self) -> str:
        options = {**self._intake.options._asdict(), "device": self._intake.device}
        given = (f"{name}={value!r}" for name, value in options.items() if value is not None)
        return f"Accumulator({', '.join(given)})"

    def _empty_twin(self) -> Accumulator:
        twin = object.__new__(type(self))
        twin._intake = Intake(self._intake.options, self._intake.device)
        return twin

    def _answer(self, question: Question) -> Any:
        contents = self._contents(question)
        with contents.backend, ranking():
            return self._exported(question.answer(contents, self._intake.options))

    def _contents(self, question: Question | None = None) -> BinaryState | MatrixState:
        snapshot = self._intake.sound_snapshot()
        if question:
            question.check(snapshot)
        if snapshot.contents is None:
            raise NoRowsError
        return snapshot.contents

    def _exported(self, result: Any) -> Any:
        return export(result, self._intake.origin) if isinstance(result, np.ndarray) else result
