"""Emulation can fail: each of these small mistakes in a kernel is caught."""

import functools

import cupy
import pytest

from tests.cuda import calls

BARRIER = "  __syncthreads();\n"


def without_barrier(before="", after=""):
    return before + BARRIER + after, before + after


# What is broken: the call that should notice, the kernel's text, and the text with the mistake.
MUTATIONS = {
    "no barrier in the scan": ("roc-curve", *without_barrier(after="  T before{};")),
    "no barrier after clearing bins": ("auc-float16", *without_barrier("bins[bin] = 0;\n")),
    "no barrier before searching": ("one-vs-rest", *without_barrier("near_entries[i] = 0;\n")),
    "no barrier after marking runs": ("auc-float32", *without_barrier("] = my_ends;\n")),
    "no barrier after claiming room": ("accumulated", *without_barrier("& 0xFFFF));\n")),
    "positives past a tie": ("precision", "marks.positives << after", "marks.positives"),
    "a read past the end": ("auc-float32", "min(i, size - 1)", "min(i, size)"),
    "a tie counted as a win": ("one-vs-rest", "(nearest < keys[item])", "(nearest <= keys[item])"),
    "a lane left out of a sum": ("auc-weights32", "int step = 16;", "int step = 8;"),
    "a narrower parameter": ("roc-curve", "Source source, i64 n,", "Source source, i32 n,"),
}

spread = functools.cache(calls.spread)


@pytest.mark.parametrize(("name", "right", "wrong"), MUTATIONS.values(), ids=MUTATIONS)
def test_a_broken_kernel_is_caught(name, right, wrong, monkeypatch, request, forget_kernels):
    call = spread(70_000)[name]
    arguments, expected = call.placed(cupy.asarray), call.on_cpu()
    call.check(call.function(**arguments), expected)

    compile_module, was_changed = cupy.RawModule, []

    def compile_mutant(code, options):
        was_changed.append(right in code)
        return compile_module(code.replace(right, wrong), options=options)

    monkeypatch.setattr(cupy, "RawModule", compile_mutant)
    forget_kernels()
    request.addfinalizer(forget_kernels)
    with pytest.raises((AssertionError, ValueError, MemoryError)):  # or an absurd size
        call.check(call.function(**arguments), expected)
    assert any(was_changed)
