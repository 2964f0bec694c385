"""Run the CUDA backend's own Python and kernel source on a CPU.

``install()`` replaces ``cupy`` with a stand-in that is at least as strict as the real one, which
must be installed: names and keywords are checked against it. Kernels are compiled with g++.

Emulation catches wrong arithmetic, missing and divergent barriers, stray or misaligned memory
accesses, mismatched kernel arguments, and host arrays among device arrays. It says nothing of
speed, memory ordering or absent atomics, and it flushes float32 subnormals in array operations and
``__uint_as_float`` but not in the rest of a kernel. Streams only track their order.

``machine.gpu`` is the emulated card. Tests read its counters and set its limits.
"""

import importlib
import sys


def install():
    """Make ``import cupy`` give the stand-in, for the rest of the process, and return it."""
    from tests.emulation.namespace import MODULES

    sys.modules.update(MODULES)
    return importlib.import_module("cupy")
