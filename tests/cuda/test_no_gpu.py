"""Without a usable GPU, ``device="cuda"`` says why and ``"auto"`` stays on the CPU."""

import importlib.util
import os
import subprocess
import sys

import pytest

from tests.arrays import CHECKOUT

SCRIPT = """
import sys
{setup}
import numpy as np
import gpuauc
from gpuauc._backends import tuning

tuning.GPU_START_CELLS = tuning.GPU_AUTO_CELLS
labels = np.arange(2 * tuning.GPU_AUTO_CELLS) % 2
assert gpuauc.roc_auc_score(labels, labels.astype(np.float32)) == 1
for attempt in range(2):
    try:
        gpuauc.roc_auc_score([0, 1], [0.0, 1.0], device="cuda")
    except RuntimeError as error:
        print(repr(error))
"""
EMULATED = "from tests import emulation; cupy = emulation.install()\n"
NO_COMPILER = """
def refuse(*args, **kwargs):
    raise OSError("libnvrtc.so is missing")
cupy.RawModule.get_function = refuse
"""
needs_cupy = pytest.mark.skipif(not importlib.util.find_spec("cupy"), reason="needs CuPy")


@pytest.mark.parametrize(
    ("setup", "reason"),
    [
        pytest.param("sys.modules['cupy'] = None", '"cuda13"', id="no CuPy"),
        pytest.param("", "cudaError", id="no device", marks=needs_cupy),
        pytest.param(EMULATED + "cupy.__version__ = '14.0.1'", "14.1", id="old", marks=needs_cupy),
        pytest.param(EMULATED + NO_COMPILER, "libnvrtc", id="no NVRTC", marks=needs_cupy),
    ],
)
def test_cuda_raises_with_the_reason_and_auto_uses_the_cpu(setup, reason):
    done = subprocess.run(
        [sys.executable, "-W", "error::UserWarning", "-c", SCRIPT.format(setup=setup)],
        cwd=CHECKOUT,
        env=os.environ | {"CUDA_VISIBLE_DEVICES": ""},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    first, second = done.stdout.splitlines()
    assert reason in first
    assert second == first
