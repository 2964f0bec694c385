"""What the manual's recipes import. No training library is imported here."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any, Literal

from gpuauc._inputs.errors import listing
from gpuauc._inputs.options import check_choice, read_flag
from gpuauc._metrics.average_precision import AVERAGE_PRECISION
from gpuauc._metrics.averaging import NotingQuestion
from gpuauc._metrics.roc_auc import ROC_AUC
from gpuauc._ranking.tally import NoRowsError
from gpuauc._streams.accumulator import Accumulator
from gpuauc._warnings import warn

__all__ = ["ComputeMetrics"]

_CONVINCING_HITS = 30  # so many more do not come by chance


class ComputeMetrics:
    """ROC AUC and average precision for a Hugging Face ``Trainer(compute_metrics=...)``.

    It takes the logits of sequence or token classification, with or without ``batch_eval_metrics``
    and ``eval_do_concat_batches``. The shapes tell the task: two logits or one for each label are
    binary, more are multi-class, and a label for each of several logits is multilabel.

    Parameters
    ----------
    average : {"macro", "weighted", "micro"}
        Over the classes or labels. Those that the rows lack are left out, with a warning.
    ignore_index : int
        The label of padding.
    causal : bool, optional
        True for a causal language model, whose logits at each token predict the next label. By
        default, logits that clearly do so are refused; False takes them as they are.

    Examples
    --------
    >>> import numpy as np
    >>> from gpuauc.recipes import ComputeMetrics
    >>> logits = np.array([[2.0, 0.0], [1.0, 2.0], [0.0, 3.0]])
    >>> ComputeMetrics()((logits, np.array([0, 1, 1])))
    {'roc_auc': 1.0, 'average_precision': 1.0}
    """

    def __init__(
        self,
        *,
        average: Literal["macro", "weighted", "micro"] = "macro",
        ignore_index: int = -100,
        causal: bool | None = None,
    ) -> None:
        check_choice("average", average, ("macro", "weighted", "micro"))
        self.average, self.ignore_index = average, ignore_index
        self.causal = None if causal is None else read_flag("causal", causal)
        self._accumulator: Accumulator | None = None
        self._hits = 0, 0

    def __call__(self, prediction: Any, compute_result: bool = True) -> dict[str, float]:
        """The Trainer has gathered all ranks' rows, and dropped those that it repeated."""
        # Held only between the batches of one evaluation, so that an error leaves no rows behind.
        accumulator, self._accumulator = self._accumulator, None
        if accumulator is None:
            self._hits = 0, 0
        for logits, labels in _batches(prediction[0], prediction[1]):
            if self.causal:
                logits, labels = logits[:, :-1], labels[:, 1:]
            elif self.causal is None:
                self._refuse_next_token_logits(logits, labels)
            accumulator = accumulator or self._accumulator_for(logits, labels)
            accumulator.update(labels, logits)
        if not compute_result:
            self._accumulator = accumulator
            return {}
        if accumulator is None:
            raise NoRowsError
        questions = {
            "roc_auc": NotingQuestion(ROC_AUC, self.average, "skip"),
            "average_precision": NotingQuestion(AVERAGE_PRECISION, self.average, "skip"),
        }
        results = {name: accumulator._answer(question) for name, question in questions.items()}
        if absent := questions["roc_auc"].absent:
            warn(
                f"The classes or labels {listing(absent)} have no positives or no negatives. An "
                "average leaves out those for which its metric is undefined."
            )
        return results

    def _refuse_next_token_logits(self, logits: Any, labels: Any) -> None:
        """The Trainer gives a language model's labels unshifted, and does not say what it is."""
        if logits.ndim != 3 or logits.shape[:2] != labels.shape or logits.shape[2] < 2:
            return
        guesses, own, following = logits[:, :-1].argmax(-1), labels[:, :-1], labels[:, 1:]
        are_labelled = (own != self.ignore_index) & (following != self.ignore_index)
        on_own, on_next = self._hits = (
            self._hits[0] + int(((guesses == own) & are_labelled).sum()),
            self._hits[1] + int(((guesses == following) & are_labelled).sum()),
        )
        if on_next > 2 * on_own + _CONVINCING_HITS:
            raise ValueError(
                f"The logits predict the next token's label {on_next} times, and their own only "
                f"{on_own}. For a causal language model, pass ComputeMetrics(causal=True). "
                "If labels and logits do line up, pass causal=False."
            )

    def _accumulator_for(self, logits: Any, labels: Any) -> Accumulator:
        make = functools.partial(Accumulator, ignore_index=self.ignore_index)
        n_columns = logits.shape[-1]
        if logits.ndim == 1 or n_columns == 1:
            return make()
        if logits.shape == labels.shape:
            return make(num_labels=n_columns, class_axis=-1)
        return make(n_columns if n_columns > 2 else None, softmax=True, class_axis=-1)


def _batches(predictions: Any, labels: Any) -> Iterator[tuple[Any, Any]]:
    """Without ``eval_do_concat_batches`` both are lists. Logits are a model's first output."""
    pairs = (
        zip(predictions, labels, strict=True)
        if isinstance(labels, list)
        else [(predictions, labels)]
    )
    for outputs, batch_labels in pairs:
        if isinstance(batch_labels, tuple):
            raise ValueError(
                f"The model has {len(batch_labels)} kinds of labels. Pass ComputeMetrics a pair of "
                "one head's logits and its labels."
            )
        yield outputs[0] if isinstance(outputs, tuple) else outputs, batch_labels
