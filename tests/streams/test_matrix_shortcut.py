"""A matrix's later batches take a quicker way in, which must end as the general one does."""

import numpy as np
import pytest

from gpuauc import Accumulator
from gpuauc._streams.stream import Stream
from tests.arrays import assert_close
from tests.streams.rows import multiclass, multilabel

OPTIONS = {
    "probabilities": {"num_classes": 4},
    "logits": {"num_classes": 4, "softmax": True, "ignore_index": -100},
    "an ignored class": {"num_classes": 4, "softmax": False, "ignore_index": 3},
    "other labels": {"labels": [3, 2, 1, 0], "softmax": False},
    "multilabel": {"num_labels": 4, "ignore_index": -100},
}


def put(index, value):
    def change(array):
        array[index] = value
        return array

    return change


# What happens to the labels, and to the scores
CHANGES = {
    "nothing": (np.array, np.array),
    "padding": (put(0, -100), put(0, np.nan)),
    "a label too high": (put(0, 4), np.array),
    "a label of -1": (put(0, -1), np.array),
    "fractions": (lambda labels: labels + 0.5, np.array),
    "NaN": (np.array, put((1, 2), np.nan)),
    "no softmax": (np.array, put(1, -np.inf)),
    "logits": (np.array, np.log),
    "wider scores": (np.array, lambda scores: np.float64(scores) + 1e-12),
    "a missing row": (lambda labels: labels[1:], np.array),
    "a missing column": (np.array, lambda scores: scores[:, 1:]),
    "no rows": (lambda labels: labels[:0], lambda scores: scores[:0]),
}


def rows(options):
    labels, logits = (multilabel if "num_labels" in options else multiclass)(60)
    exponentials = np.exp(np.float32(logits))
    return labels.astype(np.int64), exponentials / exponentials.sum(axis=1, keepdims=True)


@pytest.mark.parametrize("options", OPTIONS.values(), ids=OPTIONS)
@pytest.mark.parametrize("changes", CHANGES.values(), ids=CHANGES)
def test_the_same_outcome_as_in_general(options, changes):
    outcomes = []
    for mask in None, np.ones(60, bool):  # a mask always takes the general way
        accumulator, error = Accumulator(**options), None
        accumulator.update(*rows(options))
        labels, scores = (change(a) for change, a in zip(changes, rows(options), strict=True))
        try:
            accumulator.update(labels, scores, mask=mask if mask is None else mask[: len(labels)])
        except ValueError as raised:
            error = str(raised)
        scores[:] = 0  # which must not reach the accumulator
        values = accumulator.average_precision(average=None, undefined="skip")
        outcomes.append((values, error, accumulator.evaluate(0).n_ignored))
    assert_close(outcomes[0][0], outcomes[1][0])
    assert outcomes[0][1:] == outcomes[1][1:]


@pytest.mark.parametrize("name", ["probabilities", "logits", "multilabel"])
def test_plain_batches_take_it(name, monkeypatch):
    accumulator, batch = Accumulator(**OPTIONS[name]), rows(OPTIONS[name])
    accumulator.update(*batch)
    monkeypatch.delattr(Stream, "add")
    accumulator.update(*batch)
    evaluation = accumulator.evaluate(0)
    assert evaluation.n_pos + evaluation.n_neg == 120
