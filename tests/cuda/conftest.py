"""Tests of the CUDA backend itself. Most run only when their backend is named."""

import os
import sys

import pytest

from tests.conftest import BACKENDS

# JAX would otherwise take three quarters of the card when it starts.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

collect_ignore = []
if "emulated" not in BACKENDS:
    collect_ignore += ["test_devices.py", "test_emulated.py", "test_emulator.py"]
    collect_ignore += ["test_mutations.py", "test_nvrtc.py", "test_other_streams.py"]
if "cuda" not in BACKENDS:
    collect_ignore += ["test_hardware.py", "test_huge.py"]
if BACKENDS == ["cpu"]:
    collect_ignore += ["test_memory.py", "test_tracing.py"]


@pytest.fixture
def gpu():
    """The emulated card."""
    from tests.emulation.machine import gpu

    return gpu


@pytest.fixture(scope="session")
def forget_kernels():
    """A function that empties the backend's caches of kernels, so that it asks for them again."""

    def forget():
        modules = [m for name, m in sys.modules.items() if name.startswith("gpuauc._backends.cuda")]
        for module in modules:
            for name, value in vars(module).items():
                if "kernel" in name and hasattr(value, "cache_clear"):
                    value.cache_clear()

    return forget
