"""The kernels that the backend asks for compile for real cards. NVRTC needs no driver."""

import re
from concurrent.futures import ThreadPoolExecutor
from importlib import resources

import cupy
import pytest
from cupy_backends.cuda.libs import nvrtc

from bench import sanitize
from bench.kernel_hashes import KERNEL_NAME
from tests.cuda import calls
from tests.emulation.machine import gpu

CUPY_OPTIONS = ("-ftz=true", "--device-as-default-execution-space")  # added to every module


@pytest.fixture(scope="module")
def requested(forget_kernels):
    """``(source, options, kernel name)`` of each kernel that a spread of calls launches."""
    forget_kernels()
    gpu.compiled.clear()
    for rows in 1_000, 70_000:
        for call in calls.spread(rows).values():
            call.check(call.function(**call.placed(cupy.asarray)), call.on_cpu())
    return list(gpu.compiled)


def compile_for(architecture, source, options=()):
    """The assembler's report. Raises with the log if the source does not compile."""
    program = nvrtc.createProgram(source, "kernel.cu", [], [])
    try:
        nvrtc.compileProgram(
            program, [*options, *CUPY_OPTIONS, f"-arch={architecture}", "--ptxas-options=-v"]
        )
        return nvrtc.getProgramLog(program).rstrip("\0")
    except nvrtc.NVRTCError:
        raise AssertionError(nvrtc.getProgramLog(program)) from None
    finally:
        nvrtc.destroyProgram(program)


def spilled_bytes(report):
    return sum(map(int, re.findall(r"(\d+) bytes spill", report)))


def defined_kernels():
    files = (resources.files("gpuauc._backends.cuda") / "kernels").iterdir()
    return {name for file in files for name in KERNEL_NAME.findall(file.read_text("utf-8"))}


def test_the_calls_reach_every_kernel(requested):
    assert {name for _, _, name in requested} == defined_kernels()


def test_the_sanitizers_script_reaches_every_kernel(forget_kernels):
    forget_kernels()
    gpu.compiled.clear()
    assert sanitize.main(["--emulated"]) == 0
    assert {name for _, _, name in gpu.compiled} == defined_kernels()


@pytest.mark.parametrize("architecture", ["sm_75", "sm_80", "sm_90", "sm_100"])
def test_every_variant_compiles_without_spills(requested, architecture):
    modules = list(dict.fromkeys((source, options) for source, options, _ in requested))
    compile_for(architecture, "")  # loading NVRTC from two threads at once can fail
    with ThreadPoolExecutor(4) as pool:
        reports = list(pool.map(lambda module: compile_for(architecture, *module), modules))
    assert all("bytes spill" in report for report in reports)
    spilling = [
        ", ".join(re.findall(r"^#define (.*)", source, re.MULTILINE)) + "\n" + report
        for (source, _), report in zip(modules, reports, strict=True)
        if spilled_bytes(report)
    ]
    assert not spilling, "\n".join(spilling)


def test_errors_and_spills_are_noticed():
    with pytest.raises(AssertionError, match="undeclared"):
        compile_for("sm_90", "__global__ void broken() { undeclared(); }")
    greedy = """
    __global__ void __launch_bounds__(1024) greedy(volatile double* data) {
      double held[64];
      _Pragma("unroll") for (int i = 0; i < 64; i++) held[i] = data[i];
      _Pragma("unroll") for (int i = 0; i < 64; i++) data[i] = held[63 - i];
    }"""
    assert spilled_bytes(compile_for("sm_90", greedy)) > 0
