"""What users stored with a release still opens, and new pickles name nothing private."""

import json
import pickle
import pickletools
import subprocess
import sys

import numpy as np
import pytest

import gpuauc
from tests.arrays import CHECKOUT

RELEASED = CHECKOUT / "tests" / "data" / "released"
EXPECTED = json.loads((RELEASED / "expected.json").read_text())


def opened(name, device="cpu"):
    if name.endswith(".npz"):
        return gpuauc.Accumulator.load(RELEASED / name, device=device)
    if name == "metric.pkl":
        pytest.importorskip("torchmetrics")
    return pickle.loads((RELEASED / name).read_bytes())


def roc_auc_of(stored):
    if isinstance(stored, list):
        return stored[0].estimate
    if hasattr(stored, "compute"):
        stored._computed = None  # or it would only repeat the value that was pickled with it
        return stored.compute().item()
    return stored.roc_auc()


@pytest.mark.parametrize("name", EXPECTED)
def test_released_files_open_with_their_value(name, device):
    assert roc_auc_of(opened(name, device)) == pytest.approx(EXPECTED[name], abs=1e-12)


def test_released_results_are_of_todays_classes():
    results = [*opened("results.pkl"), opened("evaluation.pkl")]
    assert all(type(result) is getattr(gpuauc, type(result).__name__) for result in results)


def test_a_released_evaluation_is_whole():
    stored, fresh = opened("evaluation.pkl"), opened("binary.npz").evaluate()
    assert stored.to_dict() == fresh.to_dict()
    np.testing.assert_array_equal(stored.roc_curve(), fresh.roc_curve())


def test_a_released_scorers_function_opens_before_gpuauc_is_imported():
    script = r"""
import pickle
print(pickle.loads(b"cgpuauc._api.scores\nroc_auc_score\n.")([0, 1], [1, 2]))
"""
    assert subprocess.check_output([sys.executable, "-c", script], cwd=CHECKOUT).strip() == b"1.0"


@pytest.mark.parametrize("name", EXPECTED)
def test_new_pickles_name_only_public_modules(name):
    pickled = pickle.dumps([opened(name), gpuauc.roc_auc_score, gpuauc.GpuStatus(False, "")])
    words = {word for _, word, _ in pickletools.genops(pickled) if isinstance(word, str)}
    assert [word for word in words if word.startswith("gpuauc._")] == []
    assert roc_auc_of(pickle.loads(pickled)[0]) == pytest.approx(EXPECTED[name], abs=1e-12)
