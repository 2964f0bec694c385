"""Ctrl-C at any point of a call leaves its rows wholly in or wholly out."""

import contextvars
import dis
import inspect
import itertools
import sys
from functools import cache, partial

import numpy as np
import pytest

from gpuauc import Accumulator
from gpuauc._backends import tuning
from gpuauc._backends.cpu import row_store
from gpuauc._streams import binary_store, grouped_store, matrix_store, pending
from tests.outcomes import refuses
from tests.streams.rows import binary, multiclass, multilabel, users, weights

# The files that change an accumulator. To stop in any other is to stop at the line that called it.
STATEFUL = "stream.py", "_store.py", "pending.py", "batch_checker.py", "atomic.py", "histogram.py"


@cache
def after_calls(code):
    pairs = itertools.pairwise(dis.get_instructions(code))
    return {after.offset for before, after in pairs if before.opname.startswith("CALL")}


def traced(action, visit):
    """Call ``visit(place)`` at every line, and wherever else Python may run a signal's handler."""

    def trace(frame, event, _):
        code = frame.f_code
        if not (code.co_filename.endswith(STATEFUL) and "gpuauc." in frame.f_globals["__name__"]):
            return None
        if code.co_flags & inspect.CO_GENERATOR:  # Python ignores what one raises as it is closed
            return None
        frame.f_trace_opcodes = True
        if event in ("call", "line") or (event == "opcode" and frame.f_lasti in after_calls(code)):
            visit((code, frame.f_lasti))
        return trace

    previous = sys.gettrace()
    sys.settrace(trace)
    try:
        contextvars.copy_context().run(action)  # or a skipped ``__exit__`` would leak an errstate
    finally:
        sys.settrace(previous)
        if context := sys.modules.get("gpuauc._backends.cuda.context"):
            while context._entered.stack:
                context._entered.stack[-1].context.__exit__(None, None, None)


def interrupted(make, call):
    """New accumulators, each stopped at the first or the last visit to a place in the call."""
    places = []
    call(make())  # fill the caches, so that every run takes one path
    traced(partial(call, make()), places.append)
    last_visits = {place: step for step, place in enumerate(places)}
    for visit in sorted({*map(places.index, last_visits), *last_visits.values()}):
        accumulator, steps = make(), itertools.count()

        def stop(_, visit=visit, steps=steps):
            if next(steps) == visit:
                raise KeyboardInterrupt

        with pytest.raises(KeyboardInterrupt):
            traced(partial(call, accumulator), stop)
        yield accumulator


def batch(rows, dtype=np.float32, **extras):
    return {"y_true": rows[0], "y_score": rows[1].astype(dtype), **extras}


def plain(dtype=np.float32, size=40):
    labels, scores = binary(size, seed=size)
    return batch((np.where(np.arange(size) % 9, labels, -100), scores), dtype)


def weighted(dtype=np.float32, size=40):
    return plain(dtype, size) | {"sample_weight": np.ceil(8 * weights(size))}


def grouped(dtype=np.int64):
    return plain() | {"groups": users(40).astype(dtype)}


GROUPED = {"grouped": True}
HALF, CLASSES, LABELS = np.float16, {"num_classes": 2, "softmax": False}, {"num_labels": 2}
# The options, the earlier batches, and the batch that is interrupted.
CASES = {
    "first batch": ({}, [], plain()),
    "shortcut": ({}, [plain()] * 2, plain()),
    "joining pieces": ({}, [plain()] * 3, plain()),
    "past a chunk's end": ({}, [plain()], plain(size=70)),
    "masked": ({}, [plain()], plain() | {"mask": weights(40) > 0}),
    "weighted": ({}, [plain()], weighted()),
    "full backlog": ({}, [weighted()] * 3, weighted()),
    "after a backlog": ({}, [weighted()] * 2, plain()),
    "compaction": ({}, [plain()], plain(size=600)),
    "widening": ({}, [plain(HALF)], plain()),
    "widening a backlog": ({}, [weighted()] * 2, plain(np.float64)),
    "max_bytes": ({"max_bytes": 2048}, [plain(size=500)], plain(size=300)),
    "float16 shortcut": ({}, [plain(HALF)] * 2, plain(HALF)),
    "float16 large": ({}, [plain(HALF)], plain(HALF, 600)),
    "float16 first weights": ({}, [plain(HALF)], weighted(HALF)),
    "float16 waiting weights": ({}, [weighted(HALF)], weighted(HALF)),
    "float16 many weights": ({}, [weighted(HALF)] * 2, weighted(HALF, 600)),
    "classes": (CLASSES, [batch(multiclass(40, 2))] * 3, batch(multiclass(30, 2))),
    "groups": (GROUPED, [grouped()] * 3, grouped()),
    "wider keys": (GROUPED, [grouped(np.int8)], grouped()),
    "splitting": (
        LABELS | {"max_bytes": 4096},
        [batch(multilabel(300, 2))],
        batch(multilabel(200, 2)),
    ),
}
MERGES = (
    "first batch",
    "compaction",
    "widening",
    "max_bytes",
    "float16 large",
    "float16 many weights",
    "groups",
    "splitting",
)
EMULATED = "shortcut", "past a chunk's end", "full backlog"


@pytest.fixture(autouse=True)
def _small_stores(monkeypatch):
    monkeypatch.setattr(tuning, "STREAM_REVIEW_BYTES", 2000)
    monkeypatch.setattr(tuning, "GPU_STREAM_REVIEW_BYTES", 2000)
    monkeypatch.setattr(tuning, "GPU_STREAM_CHUNK", 100)
    monkeypatch.setattr(row_store, "_LOOSE_PIECES", 3)
    monkeypatch.setattr(row_store, "_FEW_ROWS", 100)
    monkeypatch.setattr(grouped_store, "_LOOSE_PIECES", 3)
    monkeypatch.setattr(matrix_store, "_LOOSE_PIECES", 3)
    monkeypatch.setattr(pending, "_MOST_BATCHES", 2)
    monkeypatch.setattr(binary_store, "HISTOGRAM_BYTES", 2**20 + 3000)


@pytest.mark.parametrize(
    ("how", "case"),
    [
        *(("update", case) for case in CASES),
        *(("merge", case) for case in MERGES),
        *(
            ("result", case)
            for case in ("full backlog", "float16 many weights", "classes", "groups")
        ),
    ],
)
def test_rows_are_wholly_in_or_wholly_out(backend_name, to_device, how, case):
    if backend_name == "emulated" and (how == "merge" or case not in EMULATED):
        pytest.skip("too slow under emulation")
    options, earlier, last = CASES[case]
    *earlier, last = (
        {name: to_device(array) for name, array in b.items()} for b in [*earlier, last]
    )
    column = 0 if options.keys() - {"max_bytes", "grouped"} else None

    def filled(batches):
        accumulator = Accumulator(ignore_index=-100, **options)
        for each in batches:
            accumulator.update(**each)
        return accumulator

    def outcome(accumulator):
        """After one more batch, which shows that the accumulator can go on."""
        assert accumulator.nbytes <= options.get("max_bytes", np.inf)
        accumulator.update(**(earlier or [last])[-1])
        evaluation = accumulator.evaluate(column)
        sizes = evaluation.n_pos, evaluation.n_neg, evaluation.n_ignored
        return *sizes, evaluation.roc_auc(), accumulator.nbytes if how != "result" else 0

    call = {
        "update": partial(Accumulator.update, **last),
        "merge": partial(Accumulator.merge, other=filled([last])),
        "result": Accumulator.roc_auc,
    }[how]
    call(whole := filled(earlier))
    outcomes = set(map(outcome, interrupted(partial(filled, earlier), call)))
    assert outcomes == {outcome(filled(earlier)), outcome(whole)}


@pytest.mark.parametrize("how", ["update", "merge"])
def test_a_negative_label_is_known_just_if_its_rows_are_in(to_device, how):
    def positives():
        accumulator = Accumulator()
        accumulator.update(to_device([1, 1]), to_device([3.0, 4.0]))
        return accumulator

    rows, other = {"y_true": to_device([-1]), "y_score": to_device([1.0])}, Accumulator()
    other.update(**rows)
    call = (
        partial(Accumulator.update, **rows)
        if how == "update"
        else partial(Accumulator.merge, other=other)
    )
    for accumulator in interrupted(positives, call):
        if accumulator.evaluate().n_neg:
            with refuses("-1"):
                accumulator.update(to_device([0]), to_device([2.0]))
                accumulator.roc_auc()
        else:
            accumulator.update(to_device([0]), to_device([2.0]))
            assert accumulator.roc_auc() == 1


def test_an_interrupted_result_does_not_forget_a_bad_value(to_device, device):
    if device == "cpu":
        pytest.skip("a CPU refuses the batch at once")

    def spoiled():
        accumulator = Accumulator()
        accumulator.update(to_device([0, 1, 1]), to_device([1.0, 2.0, np.nan]))
        return accumulator

    for accumulator in interrupted(spoiled, Accumulator.__getstate__):
        with refuses("NaN"):
            accumulator.roc_auc()
