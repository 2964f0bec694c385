"""Reach every CUDA kernel through public calls on small input, for compute-sanitizer to watch.

    compute-sanitizer --tool memcheck python -m bench.sanitize

Each answer is compared with the CPU's. Only CuPy touches the GPU, so every report is about gpuauc.
"""

import argparse
import dataclasses
import sys
import traceback
from functools import partial
from unittest import mock

import numpy as np

import gpuauc
from gpuauc._backends import tuning

ROWS = 5003  # several blocks and a ragged last one

# Thresholds low enough for ROWS to take the paths meant for large input.
LARGE_INPUT_PATHS = {
    "GPU_ALL_PAIRS_ROWS": 0,
    "HISTOGRAM_ROWS": 0,
    "GPU_SPANS": 3,
    "GPU_CHUNK": 64,
    "GPU_UPLOAD_BYTES": 4096,
}


def _stream(y_true, y_score, device, **arrays):
    accumulator = gpuauc.Accumulator(device=device)
    for part in (slice(1001), slice(1001, None)):
        extras = {name: array[part] for name, array in arrays.items()}
        accumulator.update(y_true[part], y_score[part], **extras)
    return accumulator.roc_auc(), accumulator.average_precision()


def _questions(y_true, y_score, **options):
    evaluation = gpuauc.evaluate(y_true, y_score, **options)
    return evaluation.at_fpr(0.1), evaluation.eer(), evaluation.tied_pair_fraction()


def _brier(y_true, y_score, device):
    return gpuauc.evaluate(y_true, y_score, device=device).brier_score()


def _bootstrap(y_true, y_score, **options):
    """Draws may differ between devices, so only the estimate is compared."""
    options |= {"method": "bootstrap", "n_resamples": 40, "rng": 0}
    return gpuauc.confidence_interval(y_true, y_score, **options).estimate


def _strided(y_true, y_score, device):
    return gpuauc.roc_auc_score(y_true[1::2], y_score[1::2], device=device)


def _misaligned(y_true, y_score, device):
    return gpuauc.roc_auc_score(y_true[1:], y_score[1:], device=device)


def _refusal(y_true, y_score, device):
    try:
        gpuauc.roc_auc_score(y_true, y_score, device=device)
    except ValueError:
        return True
    raise AssertionError("bad input was accepted")


def cases():
    """Each is a name, a function, its positional arrays and its keywords."""
    rng = np.random.default_rng(0)
    auc, ap = gpuauc.roc_auc_score, gpuauc.average_precision_score
    y = rng.random(ROWS) < 0.3
    logits = (rng.standard_normal(ROWS) + y).round(2)
    single, weights = logits.astype("f4"), rng.random(ROWS)
    keep, groups = rng.random(ROWS) < 0.8, rng.integers(300, size=ROWS)

    for dtype in ["f4", "f8", "f2", "i8", "i1"]:
        scores = (10 * logits).astype(dtype)
        for function in (auc, ap, gpuauc.roc_curve):
            yield f"{function.__name__} {dtype}", function, (y, scores), {}
    for dtype in ["f4", "f8", "f2"]:
        scores, weighted = logits.astype(dtype), {"sample_weight": weights.astype(dtype)}
        yield f"probabilities {dtype}", auc, (y, 1 / (1 + np.exp(-scores))), {}
        yield f"weighted {dtype}", auc, (y, scores), weighted
        yield f"stream {dtype}", _stream, (y, scores), {}
        yield f"weighted stream {dtype}", _stream, (y, scores), weighted
        yield f"masked stream {dtype}", _stream, (y, scores), {"mask": keep}
        yield f"groups {dtype}", gpuauc.grouped_roc_auc, (y, scores, groups), {}
        yield f"strided {dtype}", _strided, (y, scores), {}
        yield f"misaligned {dtype}", _misaligned, (y, scores), {}
        yield f"NaN {dtype}", _refusal, (y, np.where(keep, scores, np.nan)), {}
    for dtype in ["f8", "i8"]:  # keys too wide to share a word with anything else
        wide, options = (10 * logits).astype(dtype), {"sample_weight": weights, "mask": keep}
        yield f"wide masked {dtype}", ap, (y, wide), options
        yield f"wide masked groups {dtype}", gpuauc.grouped_roc_auc, (y, wide, groups), options
        yield f"wide compare {dtype}", gpuauc.compare, (y, wide, wide // 3), {}
    yield "double weights", auc, (y, single), {"sample_weight": weights, "mask": keep}
    yield "all tied", auc, (y, np.zeros_like(single)), {}
    yield "mask", auc, (y.astype("f4"), single), {"mask": keep}
    yield "ignore_index", ap, (np.where(keep, y, -100), single), {"ignore_index": -100}
    yield "max_fpr", auc, (y, single), {"max_fpr": 0.2, "sample_weight": weights}
    yield "pr curve", gpuauc.precision_recall_curve, (y, single), {"sample_weight": weights}
    yield "DET curve", gpuauc.det_curve, (y, single), {"drop_intermediate": True}
    yield "confusion", gpuauc.confusion_matrix_at_thresholds, (y, single), {}
    yield "two groups", gpuauc.grouped_average_precision, (y, single, groups % 2), {}
    yield "weighted groups", gpuauc.grouped_roc_auc, (y, single, groups), {"sample_weight": weights}
    yield "evaluate", _questions, (y, single), {}
    yield "Brier", _brier, (y, weights.astype("f4")), {}
    yield "DeLong", gpuauc.confidence_interval, (y, single), {"clusters": groups}
    yield "compare", gpuauc.compare, (y, single, single + weights.astype("f4")), {}
    yield "bootstrap", _bootstrap, (y, single), {}
    yield "clustered bootstrap", _bootstrap, (y, single), {"clusters": groups}

    ovr = {"multi_class": "ovr", "softmax": False}
    for count in (3, 37):
        classes = rng.permutation(ROWS) % count
        raw = rng.standard_normal((ROWS, count)).round(2).astype("f4")
        shares = np.exp(raw) / np.exp(raw).sum(axis=1, keepdims=True)
        yield f"ovr {count}", auc, (classes, shares), {"multi_class": "ovr"}
        yield f"ovo {count}", auc, (classes, shares), {"multi_class": "ovo"}
        yield f"ovr {count} f2", auc, (classes, raw.astype("f2")), ovr
        yield f"ovr {count} f8 Fortran", auc, (classes, raw.astype("f8", order="F")), ovr
        yield f"ovr {count} weighted", auc, (classes, raw), ovr | {"sample_weight": weights}
        yield f"ovr {count} softmax", auc, (classes, raw), ovr | {"softmax": True}
        yield f"multi-class AP {count}", ap, (classes, shares), {}
        yield f"multilabel {count}", auc, (rng.random(raw.shape) < 0.3, raw), {"average": None}
    for rows in (25_000, 60_000):  # some, then all, of the positives outgrow shared memory
        classes = (rng.random(rows) ** 4 * 3).astype("i4")
        yield f"ovr {rows} rows", auc, (classes, rng.random((rows, 3), "f4")), ovr
    yield "host input", partial(auc, y.astype("i8"), single, sample_weight=weights), (), {}


def _numbers(result):
    if dataclasses.is_dataclass(result):
        result = tuple(getattr(result, field.name) for field in dataclasses.fields(result))
    if isinstance(result, tuple):
        return np.concatenate([_numbers(part) for part in result])
    return np.ravel(result.get() if hasattr(result, "get") else result).astype(float)


def _agrees(cupy, name, function, arrays, keywords):
    def upload(value):
        return cupy.asarray(value) if isinstance(value, np.ndarray) else value

    try:
        expected = function(*arrays, **keywords, device="cpu")
        uploaded = {keyword: upload(value) for keyword, value in keywords.items()}
        result = function(*map(upload, arrays), **uploaded, device="cuda")
        tolerance = 1e-5 if keywords.get("softmax") else 1e-11
        np.testing.assert_allclose(_numbers(result), _numbers(expected), rtol=0, atol=tolerance)
    except Exception:
        print(f"FAILED {name}\n{traceback.format_exc(-3)}", flush=True)
        return False
    return True


def main(arguments=None):
    parser = argparse.ArgumentParser(prog="python -m bench.sanitize", description=__doc__)
    parser.add_argument("--emulated", action="store_true", help="rehearse with no GPU")
    if parser.parse_args(arguments).emulated:
        from tests import emulation

        cupy = emulation.install()
    else:
        import cupy

        cupy.cuda.set_allocator(None)  # inside a pooled block, a stray access looks valid
    outcomes = [_agrees(cupy, *case) for case in cases()]
    with mock.patch.multiple(tuning, **LARGE_INPUT_PATHS):
        outcomes += [_agrees(cupy, f"{name}, as if large", *rest) for name, *rest in cases()]
    print(f"{sum(outcomes)} of {len(outcomes)} answers match the CPU's")
    return int(not all(outcomes))


if __name__ == "__main__":
    sys.exit(main())
