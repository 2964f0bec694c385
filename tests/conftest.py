"""One suite for every backend.

``GPUAUC_TEST_BACKENDS`` is a comma list of ``cpu`` (the default), ``emulated`` and ``cuda``.
``GPUAUC_TEST_EXAMPLES`` sets how many random examples each property tries.
"""

import os

import hypothesis
import numpy as np
import pytest

BACKENDS = os.environ.get("GPUAUC_TEST_BACKENDS", "cpu").split(",")

# With these, a few dozen rows span several blocks, threads and strips, and use the histogram.
TINY_SIZES = {
    "CPU_BLOCK": 8,
    "CPU_THREAD_BYTES": 32,
    "CPU_THREAD_BLOCKS": 1,
    "CPU_SMALL_ROWS": 4,
    "CPU_SMALL_TALLY": 4,
    "CPU_SCRATCH_ROWS": 0,
    "CPU_STRIP_CELLS": 64,
    "CPU_BUFFER_CELLS": 256,
    "CPU_TALL_ROWS": 20,
    "RARE_POSITIVE_ROWS": 32,
    "HISTOGRAM_ROWS": 30,
    "GPU_BLOCK": 32,
    "GPU_STRIP_CELLS": 64,
    "GPU_BUFFER_CELLS": 256,
    "GPU_TALL_ROWS": 20,
    "GPU_ALL_PAIRS_ROWS": 4,
    "GPU_SPANS": 3,
    "GPU_CHUNK": 4,
    "GPU_UPLOAD_BYTES": 128,
}

hypothesis.settings.register_profile(
    "gpuauc",
    max_examples=int(os.environ.get("GPUAUC_TEST_EXAMPLES", "25")),
    derandomize=True,
    deadline=None,
    database=None,
    # No fixture here holds state that one example could leave for the next.
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile("gpuauc")


def pytest_configure():
    if not set(BACKENDS) <= {"cpu", "emulated", "cuda"}:
        raise pytest.UsageError(f"GPUAUC_TEST_BACKENDS takes cpu, emulated or cuda, not {BACKENDS}")
    if {"emulated", "cuda"} <= set(BACKENDS):
        raise pytest.UsageError("emulation replaces CuPy, so run emulated and cuda separately")
    if "emulated" in BACKENDS:
        from tests import emulation

        emulation.install()
    if BACKENDS != ["cpu"]:
        _require_cuda()


def _require_cuda():
    import gpuauc

    try:
        gpuauc.roc_auc_score([0, 1], [0.0, 1.0], device="cuda")
    except Exception as error:
        raise pytest.UsageError(f"a backend of {BACKENDS} does not work: {error!r}") from error


def pytest_collection_modifyitems(config, items):
    """Under emulation alone, leave out the tests that would only repeat the CPU run."""
    if BACKENDS == ["emulated"]:
        cuda_tests = config.rootpath / "tests" / "cuda"
        items[:] = [
            item
            for item in items
            if "backend_name" in item.fixturenames or item.path.is_relative_to(cuda_tests)
        ]


def pytest_report_header():
    return f"backends: {', '.join(BACKENDS)}"


@pytest.fixture(params=BACKENDS)
def backend_name(request):
    """``"cpu"``, ``"emulated"`` or ``"cuda"``."""
    return request.param


@pytest.fixture
def device(backend_name):
    """The string to pass as ``device=``."""
    return "cpu" if backend_name == "cpu" else "cuda"


@pytest.fixture
def to_device(device):
    """A function that copies host data to the backend under test; None stays None."""

    def put(data):
        if data is None:
            return None
        array = np.array(data)
        if device == "cpu":
            array.flags.writeable = False  # so every test also shows that inputs are not modified
            return array
        import cupy

        return cupy.asarray(array)

    return put


@pytest.fixture
def tiny_blocks(monkeypatch):
    """Lower the sizes at which the backends change method, so that small inputs cross them."""
    from gpuauc._backends import tuning

    for name, size in TINY_SIZES.items():
        monkeypatch.setattr(tuning, name, size)


@pytest.fixture(params=["usual blocks", "tiny blocks"])
def any_block_size(request):
    """Run the test twice: as shipped, and with ``tiny_blocks``."""
    if request.param == "tiny blocks":
        request.getfixturevalue("tiny_blocks")
