"""Saving, loading and pickling."""

import io
import os
import pickle
import stat
from pathlib import Path

import numpy as np
import pytest

import gpuauc
from gpuauc import Accumulator
from tests.arrays import assert_close
from tests.outcomes import refuses
from tests.streams.rows import S, Y, binary, filled, multiclass, multilabel, weights

VERSION_1 = Path(__file__).parent / "version1"
VERSION_2 = Path(__file__).parent / "version2"
KINDS = {
    "float32": (binary(600), {}),
    "float16": (binary(600, np.float16), {}),
    "weighted": (binary(600, np.float64), {"sample_weight": weights(600)}),
    "weighted float16": (binary(600, np.float16), {"sample_weight": weights(600)}),
    "bounded": (binary(2000), {"max_bytes": 2048}),
    "multiclass": (multiclass(300), {"num_classes": 4, "softmax": True}),
    "bounded multiclass": (multiclass(900), {"num_classes": 4, "softmax": True, "max_bytes": 8192}),
    "multilabel": (multilabel(300), {"num_labels": 4, "sample_weight": weights(300)}),
}


@pytest.mark.parametrize("kind", KINDS)
def test_round_trips(device, tmp_path, kind):
    rows, options = KINDS[kind]
    accumulator, path = filled(*rows, batch=300, device=device, **options), tmp_path / "state"
    accumulator.save(path)
    assert [*tmp_path.iterdir()] == [path]
    copies = [Accumulator.load(str(path), device=place) for place in {"cpu", device}]
    for duplicate in [*copies, pickle.loads(pickle.dumps(accumulator))]:
        assert duplicate.is_exact == accumulator.is_exact == ("bounded" not in kind)
        assert_close(duplicate.roc_auc_bounds(), accumulator.roc_auc_bounds())
        assert_close(duplicate.average_precision(), accumulator.average_precision())
        column = 0 if "multi" in kind else None
        assert repr(duplicate.evaluate(column)) == repr(accumulator.evaluate(column))


def test_separate_jobs_are_merged_later(device, tmp_path):
    names = np.array(["ham", "spam"])[Y]
    for job, part in enumerate([slice(2), slice(2, 3), slice(0)]):
        filled(names[part], S[part], pos_label="spam").save(tmp_path / f"{job}.npz")
    total, *others = (Accumulator.load(path, device=device) for path in sorted(tmp_path.iterdir()))
    for other in others:
        total.merge(other)
    with refuses("ham", "eggs"):
        total.update(["eggs"], [4])
    total.update(["spam"], [4])
    assert total.roc_auc() == 0.75


@pytest.mark.parametrize(
    ("name", "roc_auc"),
    [
        ("binary", 3 / 4),  # Y, S
        ("weighted", 5 / 8),  # Y, S with weights 1, 3, 1, 1
        ("float16", 2642 / 2958),  # the ratings of Hanley and McNeil (1982)
        ("multiclass", [0.5, 1, 1]),  # the logits in roc_auc_score's docstring
    ],
)
def test_version_1_files_still_load(device, name, roc_auc):
    accumulator = Accumulator.load(VERSION_1 / f"{name}.npz", device=device)
    assert_close(accumulator.roc_auc(average=None), roc_auc)


def test_a_bounded_version_1_file_still_loads(device):
    """It holds the scores 0 to 999, of which the odd ones are positive."""
    accumulator = Accumulator.load(VERSION_1 / "bounded.npz", device=device)
    low, high = accumulator.roc_auc_bounds()
    assert not accumulator.is_exact
    assert 0.48 < low <= 501 / 1000 <= high < 0.52


@pytest.mark.parametrize("folder", [VERSION_1, VERSION_2])
def test_a_bounded_file_can_go_on(device, folder):
    """Each holds the scores 0 to 999, of which the odd ones are positive."""
    accumulator = Accumulator.load(folder / "bounded.npz", device=device)
    with np.load(folder / "bounded.npz") as arrays:
        dtype = arrays["dtype"].item()
    labels, scores = binary(3000)
    scores = (scores * 200 + 500).astype(dtype)
    accumulator.update(labels[:1500], scores[:1500])
    accumulator.merge(filled(labels[1500:], scores[1500:]))
    labels, scores = np.append(labels, np.arange(1000) % 2), np.append(scores, np.arange(1000))
    low, high = accumulator.roc_auc_bounds()
    assert low < gpuauc.roc_auc_score(labels, scores) < high < low + 0.1
    point = accumulator.evaluate().at_fpr(0.3)
    assert (point.fp, point.tp) == tuple(np.bincount(labels[scores >= point.threshold]))


def test_a_version_2_file_keeps_a_light_row(device):
    """Labels 1, 0 and 1 with the float16 scores 0.9, 0.5 and 0.1, and weights 1e17, 1 and 1."""
    accumulator = Accumulator.load(VERSION_2 / "light.npz", device=device)
    assert accumulator.evaluate().at_threshold(0.7)[1:5] == (1e17, 0, 1, 1)


@pytest.mark.parametrize(("name", "value"), [("masks", 2), ("masks", 2**30 - 1), ("pos", -1)])
def test_inconsistent_version_2_files(tmp_path, name, value):
    arrays = dict(np.load(VERSION_2 / "bounded.npz"))
    arrays[name][5] = value
    np.savez(tmp_path / "state.npz", **arrays)
    with refuses("damaged", name):
        Accumulator.load(tmp_path / "state.npz")


def test_no_damage_gives_a_wrong_result(tmp_path):
    whole, path, n_refused = (VERSION_1 / "binary.npz").read_bytes(), tmp_path / "state", 0
    for position in range(0, len(whole), 7):
        path.write_bytes(whole[:position])
        with refuses("truncated", "state"):
            Accumulator.load(path)
        path.write_bytes(whole[:position] + bytes([whole[position] ^ 4]) + whole[position + 1 :])
        try:
            accumulator = Accumulator.load(path)
        except ValueError:
            n_refused += 1
        else:  # such as a time stamp
            assert accumulator.roc_auc() == 0.75
    assert n_refused > len(whole) / 14


def test_foreign_files(tmp_path):
    archive, array = io.BytesIO(), io.BytesIO()
    np.savez(archive, scores=S)
    np.save(array, S)
    for content in b"y,s\n0,1\n", pickle.dumps(filled(Y, S)), archive.getvalue(), array.getvalue():
        (tmp_path / "state").write_bytes(content)
        with refuses("not a saved Accumulator"):
            Accumulator.load(tmp_path / "state")
    with pytest.raises(FileNotFoundError):
        Accumulator.load(tmp_path / "absent")


@pytest.mark.parametrize(
    ("name", "changes", "mention"),
    [
        ("binary", {"gpuauc_accumulator": 3}, "upgrade"),
        ("binary", {"plain": np.array([1, None])}, "damaged"),
        ("binary", {"plain": np.float32([1, 2, 3, np.nan])}, "scores"),
        ("binary", {"n_plain_neg": 5}, "n_plain_neg"),
        ("binary", {"dtype": "float64"}, "plain"),
        ("binary", {"dtype": "complex64"}, "damaged"),
        ("weighted", {"weights": np.float64([1, -1, 1, 1])}, "weights"),
        ("float16", {"tp": np.arange(5)[::-1]}, "tp"),
        ("float16", {"keys": np.zeros(5, np.uint16)}, "keys"),
        ("multiclass", {"classes": np.int32([0, 1, 3])}, "classes"),
    ],
)
def test_newer_and_inconsistent_files(tmp_path, name, changes, mention):
    with np.load(VERSION_1 / f"{name}.npz") as arrays:
        np.savez(tmp_path / "state.npz", **{**arrays, **changes})
    with refuses(mention):
        Accumulator.load(tmp_path / "state.npz")


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    def full_disk(descriptor):
        raise OSError("No space left on device")

    path = tmp_path / "state"
    filled(Y, S).save(path)
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="space"):
        filled(Y, S[::-1]).save(path)
    assert [*tmp_path.iterdir()] == [path]
    assert Accumulator.load(path).roc_auc() == 0.75


def test_saving_again_keeps_a_file_private(tmp_path):
    path = tmp_path / "state"
    path.touch(0o600)
    filled(Y, S).save(path)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
