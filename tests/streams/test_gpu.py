"""An accumulator on a GPU whose memory runs out, or whose caller changes streams."""

from unittest import mock

import numpy as np
import pytest

import gpuauc
from gpuauc._backends import tuning
from gpuauc._streams.binary_store import ScoreStore
from tests.arrays import assert_close
from tests.streams.rows import binary, filled, multiclass, multilabel, weights


@pytest.fixture
def cupy(backend_name):
    if backend_name == "cpu":
        pytest.skip("needs a GPU, or its emulation")
    import cupy

    return cupy


def fail_after(count, allocate):
    def allocator(size):
        nonlocal count
        if (count := count - 1) < 0:
            raise MemoryError("Out of memory")
        return allocate(size)

    return allocator


@pytest.mark.parametrize("how", ["update", "merge"])
@pytest.mark.parametrize(
    ("rows", "weighted", "options"),
    [
        (binary(800), False, {}),
        (binary(800), True, {}),
        (binary(800, np.float16), False, {}),
        (binary(800, np.float16), True, {}),
        (multilabel(800, 2), False, {"num_labels": 2, "max_bytes": 6000}),
    ],
    ids=["float32", "weighted float32", "float16", "weighted float16", "columns"],
)
def test_a_batch_that_runs_out_of_memory_can_be_given_again(
    cupy, monkeypatch, how, rows, weighted, options
):
    monkeypatch.setattr(tuning, "GPU_STREAM_CHUNK", 500)
    monkeypatch.setattr(tuning, "STREAM_REVIEW_BYTES", 3000)
    monkeypatch.setattr(tuning, "GPU_STREAM_REVIEW_BYTES", 3000)
    first, last = ([cupy.asarray(a[part]) for a in rows] for part in (slice(400), slice(400, 800)))
    extras = {"sample_weight": cupy.asarray(weights(400))} if weighted else {}
    other = filled(*last, put=cupy.asarray, batch=400, **options, **extras)

    def add(accumulator):
        accumulator.merge(other) if how == "merge" else accumulator.update(*last, **extras)

    def outcome(n_allocations):
        accumulator = filled(*first, put=cupy.asarray, **options)
        try:
            with cupy.cuda.using_allocator(fail_after(n_allocations, cupy.cuda.get_allocator())):
                add(accumulator)
        except MemoryError:
            add(accumulator)
        evaluation = accumulator.evaluate(0 if options else None)
        return evaluation.n_pos, evaluation.n_neg, evaluation.n_ignored, evaluation.roc_auc()

    expected = outcome(np.inf)
    for n_allocations in 0, 1, 3, 9, 27, 54:
        assert_close(outcome(n_allocations), expected)


SMALL_BATCHES = {
    "weighted": (binary(3000), {"sample_weight": weights(3000)}, {}),
    "masked": (binary(3000), {"mask": weights(3000) > 0}, {}),
    "masked float16": (binary(3000, np.float16), {"mask": weights(3000) > 0}, {}),
    "multi-class": (multiclass(3000), {}, {"num_classes": 4, "softmax": False}),
    "multilabel": (multilabel(3000), {"mask": weights(3000) > 0}, {"num_labels": 4}),
}
each_kind = pytest.mark.parametrize(
    ("rows", "extras", "options"), SMALL_BATCHES.values(), ids=SMALL_BATCHES
)


def filled_through_one_buffer(cupy, rows, extras, options):
    """300 batches, each written over the last."""
    accumulator = gpuauc.Accumulator(**options)
    arrays = dict(zip(("y_true", "y_score"), rows, strict=True)) | extras
    buffers = {name: cupy.asarray(array[:10]) for name, array in arrays.items()}
    for start in range(0, 3000, 10):
        for name, buffer in buffers.items():
            buffer[...] = cupy.asarray(arrays[name][start : start + 10])
        accumulator.update(**buffers)
    return accumulator


@each_kind
def test_many_small_batches_are_copied_and_counted(cupy, rows, extras, options):
    accumulator = filled_through_one_buffer(cupy, rows, extras, options)
    assert accumulator.nbytes >= rows[1].nbytes
    assert_close(accumulator.roc_auc(), filled(*rows, **extras, **options).roc_auc())


@each_kind
@pytest.mark.parametrize("row", [25, 2995])
def test_a_bad_score_in_one_small_batch_raises_at_the_result(cupy, rows, extras, options, row):
    scores = rows[1].copy()
    scores[row] = np.nan
    extras = {name: np.ones_like(array) for name, array in extras.items()}
    accumulator = filled_through_one_buffer(cupy, (rows[0], scores), extras, options)
    with pytest.raises(ValueError, match=r"NaN or missing in [14] "):
        accumulator.roc_auc()


@each_kind
def test_a_small_batch_takes_few_allocations(cupy, rows, extras, options):
    accumulator = filled(*rows, put=cupy.asarray, batch=1000, **extras, **options)
    batch = [cupy.asarray(array[:10]) for array in rows]
    given = {name: cupy.asarray(array[:10]) for name, array in extras.items()}
    before = accumulator.evaluate(0 if options else None)
    with cupy.cuda.using_allocator(fail_after(3, cupy.cuda.get_allocator())):
        accumulator.update(*batch, **given)
    assert accumulator.evaluate(0 if options else None).n_neg > before.n_neg


def test_a_new_stream_queues_behind_the_last(cupy, backend_name, monkeypatch):
    if backend_name != "emulated":
        pytest.skip("the next test shows it on a real GPU")
    waiting = []
    monkeypatch.setattr(cupy.cuda.Stream, "wait_event", lambda stream, _: waiting.append(stream))
    batch, accumulator = [*map(cupy.asarray, binary(100))], gpuauc.Accumulator()
    first, second = cupy.cuda.Stream(), cupy.cuda.Stream()
    for stream in first, first, second, second, first:
        with stream:
            accumulator.update(*batch)
    assert accumulator.evaluate().n_pos == 5 * batch[0].sum()
    # Each new stream waits for the last, and the earlier ones then wait for its call.
    assert waiting == [second, first, first, second, cupy.cuda.Stream.null, second, first]


@each_kind
def test_rows_held_on_one_stream_are_not_overwritten_while_another_reads_them(
    backend_name, rows, extras, options
):
    if backend_name != "cuda":
        pytest.skip("needs a real GPU")
    torch = pytest.importorskip("torch")
    arrays = dict(zip(("y_true", "y_score"), rows, strict=True)) | extras
    tensors = {name: torch.tensor(array, device="cuda") for name, array in arrays.items()}
    accumulator = gpuauc.Accumulator(**options)
    first, second = torch.cuda.Stream(), torch.cuda.Stream()
    torch.cuda.synchronize()
    for start in range(0, 3000, 10):
        with torch.cuda.stream(first if start < 2000 else second):
            torch.cuda._sleep(1_000_000_000 * (start == 2000))
            accumulator.update(**{name: t[start : start + 10] for name, t in tensors.items()})
    with torch.cuda.stream(first):
        litter = [torch.full((128,), torch.nan, device="cuda") for _ in range(1000)]
    assert_close(accumulator.roc_auc(), filled(*rows, **extras, **options).roc_auc())
    del litter


def test_an_interrupted_result_counts_no_row_twice(cupy, monkeypatch):
    accumulator = filled(*binary(1000), put=cupy.asarray, sample_weight=np.ones(1000))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(ScoreStore, "_update_bytes", lambda _: 0)
        patch.setattr(ScoreStore, "contents", mock.Mock(side_effect=KeyboardInterrupt))
        accumulator.roc_auc()
    evaluation = accumulator.evaluate()
    assert evaluation.n_pos + evaluation.n_neg == 1000


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_updates_on_late_streams_and_a_result_on_another(backend_name, dtype):
    if backend_name != "cuda":
        pytest.skip("needs a real GPU")
    torch = pytest.importorskip("torch")
    host, accumulator = binary(60_000, dtype), gpuauc.Accumulator()
    batches = zip(*(torch.tensor(array, device="cuda").chunk(6) for array in host), strict=True)
    first, second = torch.cuda.Stream(), torch.cuda.Stream()
    torch.cuda.synchronize()
    for stream, batch in zip([first, first, second, second, first, first], batches, strict=True):
        with torch.cuda.stream(stream):
            torch.cuda._sleep(100_000_000)
            accumulator.update(*batch)
    assert accumulator.roc_auc() == gpuauc.roc_auc_score(*host, device="cpu")


def test_cuda_tensors_unlike_the_batch_before(backend_name):
    if backend_name != "cuda":
        pytest.skip("needs a real GPU")
    torch = pytest.importorskip("torch")
    labels, scores = (torch.tensor(array, device="cuda") for array in binary(600))
    batches = [
        (labels[1:], scores[1:]),
        (labels[::2], scores[::2]),
        (labels.view(20, 30).T, scores.view(30, 20)),
        (labels, scores[:1].expand(600)),
        (labels, torch._neg_view(scores)),
        (labels, scores.clone().requires_grad_() * 2),
        (labels.bool(), scores),
        (labels.cpu(), scores),
        (labels[:0], scores[:0]),
        (labels, scores.bfloat16()),
        (labels, scores.double() / 3),
    ]
    batches = [batch for unlike in batches for batch in ((labels, scores), unlike)]
    accumulator = gpuauc.Accumulator()
    for batch in batches:
        accumulator.update(*batch)
    host = (
        torch.cat([tensor.detach().flatten().cpu().double() for tensor in side])
        for side in zip(*batches, strict=True)
    )
    assert accumulator.roc_auc() == gpuauc.roc_auc_score(*host, device="cpu")
