"""Odd input has one outcome, whichever entry point it is given to."""

import math
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest

import gpuauc
from tests.arrays import to_numpy
from tests.outcomes import refuses

NAN = math.nan
UPDATE_KEYWORDS = "sample_weight", "mask"


def accumulated(y_true, y_score, **keywords):
    per_batch = {name: keywords.pop(name) for name in UPDATE_KEYWORDS if name in keywords}
    accumulator = gpuauc.Accumulator(**keywords)
    accumulator.update(y_true, y_score, **per_batch)
    return accumulator


def over_ranks(*rows, **keywords):
    return pytest.importorskip("gpuauc.distributed").roc_auc(accumulated(*rows, **keywords))


def in_one_group(y_true, y_score, **keywords):
    return gpuauc.grouped_roc_auc(y_true, y_score, np.zeros(np.shape(y_true)), **keywords).mean()


def checked_by_average_precision(*rows, **keywords):
    """On these four rows, an AP of 5/6 goes with an AUC of 3/4, and one of 1/2 with 1/4."""
    value = gpuauc.average_precision_score(*rows, **keywords)
    return value if math.isnan(value) else {0.833: 0.75, 0.5: 0.25}[round(value, 3)]


BINARY = {
    "roc_auc_score": gpuauc.roc_auc_score,
    "average_precision_score": checked_by_average_precision,
    "roc_curve": lambda *a, **k: gpuauc.auc(*gpuauc.roc_curve(*a, **k)[:2]),
    "evaluate": lambda *a, **k: gpuauc.evaluate(*a, **k).roc_auc(),
    "grouped_roc_auc": in_one_group,
    "confidence_interval": lambda *a, **k: gpuauc.confidence_interval(*a, **k).estimate,
    "compare": lambda y, s, **k: gpuauc.compare(y, s, s, **k).estimate_b,
    "compare_models": lambda y, s, **k: gpuauc.compare_models(y, {1: s, 2: s}, **k)[1].estimate,
    "Accumulator": lambda *a, **k: accumulated(*a, **k).roc_auc(),
    "distributed": over_ranks,
}
MULTICLASS = {
    "roc_auc_score": lambda *a, **k: gpuauc.roc_auc_score(*a, multi_class="ovr", average=None, **k),
    "Accumulator": lambda *a, **k: accumulated(*a, num_classes=3, **k).roc_auc(average=None),
}

Y, S = [0, 1, 0, 1], [0.1, 0.2, 0.3, 0.4]
PAIRS = np.c_[np.subtract(1, S), S]
LOGITS = np.log(PAIRS) + np.c_[[9, 6, 3, 0]]  # its second column alone ranks the rows in reverse
WORDS = ["ok", "fraud"] * 2


def frame(values, columns, **keywords):
    return pd.DataFrame(values, columns=columns, **keywords)


# Each case is y_true, y_score, keywords, and a value or what the error must mention.
BINARY_CASES = {
    "-1 and 1": ([-1, 1, -1, 1], S, {}, 0.75),
    "bool": ([False, True] * 2, S, {}, 0.75),
    "floats": ([0.0, 1.0] * 2, S, {}, 0.75),
    "pos_label=0": (Y, S, {"pos_label": 0}, 0.25),
    "strings": (["ok", "fraud"] * 2, S, {"pos_label": "fraud"}, 0.75),
    "bytes": ([b"ok", b"fraud"] * 2, S, {"pos_label": b"fraud"}, 0.75),
    "1 of 1 and 2": ([1, 2] * 2, S, {"pos_label": 1}, 0.25),
    "past 2**53": ([2**53, 2**53 + 1] * 2, S, {"pos_label": 2**53 + 1}, 0.75),
    "a column": (np.c_[Y], np.c_[S], {}, 0.75),
    "ignored": ([*Y, -100], [*S, NAN], {"ignore_index": -100}, 0.75),
    "masked": ([*Y, 7], [*S, NAN], {"mask": [1, 1, 1, 1, 0]}, 0.75),
    "weightless": ([*Y, 7], [*S, NAN], {"sample_weight": [2, 2, 2, 2, 0]}, 0.75),
    "two columns": (Y, PAIRS, {}, 0.75),
    "two columns, -1 and 1": ([-1, 1] * 2, PAIRS, {}, 0.75),
    "two columns, bool": ([False, True] * 2, PAIRS, {"pos_label": True}, 0.75),
    "two columns, pos_label=0": ([1, 0, 1, 0], PAIRS[:, ::-1], {"pos_label": 0}, 0.75),
    "two columns, 1 and 2": ([2, 1] * 2, PAIRS[:, ::-1], {"pos_label": 1}, 0.75),
    "two sorted classes": (WORDS, PAIRS[:, ::-1], {"pos_label": "fraud"}, 0.75),
    "two named columns": (WORDS, frame(PAIRS, ["ok", "fraud"]), {"pos_label": "fraud"}, 0.75),
    "two numbered columns": (Y, frame(PAIRS[:, ::-1], ["p1", "p0"]), {}, 0.75),
    "pos and neg": (Y, frame(PAIRS[:, ::-1], ["Pos", "Neg"]), {}, 0.75),
    "p_pos and p_neg": ([1, 0] * 2, frame(PAIRS, ["p_pos", "p_neg"]), {"pos_label": 0}, 0.75),
    "columns counted from 1": (Y, frame(PAIRS, [1, 2]), {}, 0.75),
    "two logits": (Y, LOGITS, {"softmax": True}, 0.75),
    "two logits and pos_label": (Y, LOGITS, {"softmax": True, "pos_label": 1}, 0.75),
    "two logits that saturate": (Y, np.c_[[0] * 4, np.multiply(S, 1e4)], {"softmax": True}, 0.75),
    "two logits, one ignored": (
        [*Y, -100],
        [*LOGITS, [NAN, 0]],
        {"softmax": True, "ignore_index": -100},
        0.75,
    ),
    "two logits a token": ([Y], [LOGITS], {"softmax": True}, 0.75),
    "two channels": ([[Y]], LOGITS.T.reshape(1, 2, 1, 4), {"softmax": True}, 0.75),
    "a named class axis": (
        np.reshape(Y, (2, 2)),
        PAIRS.reshape(2, 2, 2),
        {"class_axis": -1},
        0.75,
    ),
    "one channel": (np.reshape(Y, (1, 2, 2)), np.reshape(S, (1, 1, 2, 2)), {}, 0.75),
    "unrelated indexes": (pd.Series(Y, index=[9, 3, 1, 0]), pd.Series(S), {}, 0.75),
    "equal indexes": (pd.Series(Y, index=[3, 2, 1, 0]), pd.Series(S, index=[3, 2, 1, 0]), {}, 0.75),
    "shuffled indexes": (pd.Series(Y)[::-1], pd.Series(S), {}, ("by position", "by index")),
    "shuffled weights": (
        pd.Series(Y),
        S,
        {"sample_weight": pd.Series(S)[::-1]},
        ("sample_weight", "by index"),
    ),
    "two undeclared logits": (Y, LOGITS, {}, ("softmax=True",)),
    "one logit": (Y, S, {"softmax": True}, ("softmax=True", "sigmoids")),
    "two class axes": (np.reshape(Y, (2, 2)), PAIRS.reshape(2, 2, 2), {}, ("class_axis=",)),
    "two columns, one class": (["ok"] * 4, PAIRS, {"pos_label": "ok"}, ("unclear",)),
    "two misnamed columns": (WORDS, frame(PAIRS, ["ok", "bad"]), {"pos_label": "fraud"}, ("'ok'",)),
    "no positives": ([0] * 4, S, {}, NAN),
    "unnamed strings": (["ok", "fraud"] * 2, S, {}, ("pos_label", "fraud")),
    "unnamed 1 and 2": ([1, 2] * 2, S, {}, ("pos_label",)),
    "unnamed 0 and -1": ([0, -1] * 2, S, {}, ("pos_label",)),
    "one unnamed label": (["ok"] * 4, S, {}, ("pos_label",)),
    "three labels": ([0, 1, 2, 1], S, {}, ("y_true", "ignore_index")),
    "padding": ([0, 1, -100, 1], S, {}, ("ignore_index=-100",)),
    "soft labels": ([0, 1, 0.5, 1], S, {}, ("y_true", "fractional")),
    "a missing label": ([0, 1, NAN, 1], S, {}, ("y_true", "NaN")),
    "a NaN score": (Y, [0.1, NAN, 0.3, 0.4], {}, ("NaN", "mask")),
    "a negative weight": (Y, S, {"sample_weight": [1, -1, 1, 1]}, ("sample_weight", "negative")),
    "a mask of 2": (Y, S, {"mask": [1, 2, 1, 1]}, ("mask",)),
    "all dropped": (Y, S, {"mask": [0] * 4}, ("empty", "mask")),
    "too few scores": (Y, S[:3], {}, (4, 3)),
}

CLASSES = [0, 1, 2, 0]
P = np.array([[0.5, 0.3, 0.2], [0.2, 0.2, 0.6], [0.1, 0.4, 0.5], [0.15, 0.1, 0.75]])
AUCS = [0.75, 1 / 3, 1 / 3]
MULTICLASS_CASES = {
    "plain": (CLASSES, P, {}, AUCS),
    "unsorted labels": (["z", "a", "m", "z"], P, {"labels": ["z", "a", "m"]}, AUCS),
    "unsorted numbers": ([7, -3, 5, 7], P, {"labels": np.array([7, -3, 5])}, AUCS),
    "reversed numbers": ([2, 1, 0, 2], P, {"labels": (2, 1, 0)}, AUCS),
    "bytes": ([b"a", b"b", b"c", b"a"], P, {"labels": [b"a", b"b", b"c"]}, AUCS),
    "past 2**53": (np.add(CLASSES, 2**53), P, {"labels": np.arange(3) + 2**53}, AUCS),
    "float labels": (np.float32(CLASSES) + 1, P, {"labels": [1.0, 2.0, 3.0]}, AUCS),
    "an absent class": ([0, 1, 1, 0], P, {"labels": range(3)}, [0.75, 0.75, NAN]),
    "logits": (CLASSES, np.log(P) + np.c_[0:4], {"softmax": True}, AUCS),
    "ignored": ([*CLASSES, -100], [*P, [NAN] * 3], {"ignore_index": -100}, AUCS),
    "tokens": ([CLASSES], [P], {}, AUCS),
    "pixels": (np.reshape(CLASSES, (1, 2, 2)), P.T.reshape(1, 3, 2, 2), {}, AUCS),
    "pixels in a channel": (np.reshape(CLASSES, (1, 1, 2, 2)), P.T.reshape(1, 3, 2, 2), {}, AUCS),
    "a weight an image": (
        [[CLASSES[:2]], [CLASSES[2:]], [[1, 1]]],
        np.r_[P, P[:2]].reshape(3, 1, 2, 3),
        {"sample_weight": np.reshape([2, 2, 0], (3, 1, 1))},
        AUCS,
    ),
    "a named class axis": (
        [CLASSES[:3], [0, -100, -100]],
        np.r_[P, P[:2]].reshape(2, 3, 3).transpose(0, 2, 1),
        {"class_axis": 1, "ignore_index": -100},
        AUCS,
    ),
    "classes first": (CLASSES, P.T, {"class_axis": 0}, AUCS),
    "named columns": (
        ["low", "mid", "high", "low"],
        frame(P[:, ::-1], ["high", "mid", "low"]),
        {"labels": ["low", "mid", "high"]},
        AUCS,
    ),
    "numbered columns": (
        CLASSES,
        pl.DataFrame(P[:, ::-1], ["2", "1", "0"]),
        {"labels": range(3)},
        AUCS,
    ),
    "Polars' own names": ([2, 1, 0, 2], pl.DataFrame(P), {"labels": [2, 1, 0]}, AUCS),
    "columns counted from 1": (CLASSES, frame(P, ["p1", "p2", "p3"]), {}, AUCS),
    "half-named columns": (CLASSES, frame(P, ["2", "1", "other"]), {}, ("'2'", "Rename")),
    "two class axes": ([CLASSES[:3]], [P[:3]], {}, ("class_axis=",)),
    "undeclared logits": (CLASSES, np.log(P), {}, ("softmax=True",)),
    "a set": (CLASSES, P, {"labels": {0, 1, 2}}, ("labels", "order")),
    "a dict": (CLASSES, P, {"labels": {2: "a", 1: "b", 0: "c"}}, ("labels", "order")),
    "a repeated class": (CLASSES, P, {"labels": [0, 1, 1]}, ("labels",)),
    "a stray class": ([0, 1, 2, 9], P, {"labels": [0, 1, 2]}, ("y_true", "labels=")),
    "padding": ([0, 1, 2, -100], P, {}, ("ignore_index=-100",)),
    "pos_label": (CLASSES, P, {"pos_label": 2}, ("pos_label", "binary")),
    "no softmax": (CLASSES, [*P[:3], [-math.inf] * 3], {"softmax": True}, ("no softmax",)),
}


def check(entry_point, case, device):
    *rows, keywords, outcome = case
    if isinstance(outcome, tuple):
        with refuses(*outcome):
            entry_point(*rows, **keywords, device=device)
        return
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        value = to_numpy(entry_point(*rows, **keywords, device=device))
    np.testing.assert_allclose(value, outcome, rtol=1e-12)
    assert bool(caught) == np.isnan(outcome).any()


@pytest.mark.parametrize("entry_point", BINARY.values(), ids=BINARY)
@pytest.mark.parametrize("case", BINARY_CASES.values(), ids=BINARY_CASES)
def test_binary(entry_point, case, device):
    check(entry_point, case, device)


@pytest.mark.parametrize("entry_point", MULTICLASS.values(), ids=MULTICLASS)
@pytest.mark.parametrize("case", MULTICLASS_CASES.values(), ids=MULTICLASS_CASES)
def test_multiclass(entry_point, case, device):
    check(entry_point, case, device)
