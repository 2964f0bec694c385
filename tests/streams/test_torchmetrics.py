"""``gpuauc.torchmetrics`` beside torchmetrics, with CUDA tensors where the backend is ``cuda``."""

import pickle

import numpy as np
import pytest

import gpuauc
from tests.arrays import assert_close
from tests.outcomes import refuses
from tests.streams.rows import S, Y, binary, multiclass, multilabel, weights

torch = pytest.importorskip("torch")
theirs = pytest.importorskip("torchmetrics")
ours = pytest.importorskip("gpuauc.torchmetrics")

FLOAT32 = 1e-6


@pytest.fixture
def place(backend_name):
    if backend_name == "emulated":
        pytest.skip("PyTorch cannot hold emulated arrays")
    return backend_name


def tensors(place, *arrays):
    return [torch.tensor(array, device=place) for array in arrays]


def problem(task, place, *, images=False):
    """Probabilities and targets, of which a tenth are -100, and the metric's keywords."""
    make = {"binary": binary, "multiclass": multiclass, "multilabel": multilabel}[task]
    target, logits = tensors(place, *make(1200))
    preds = logits.softmax(1) if task == "multiclass" else logits.sigmoid()
    target.view(-1)[::11] = -100
    if images:
        preds, target = (
            tensor.reshape(100, 3, 4, -1).movedim(-1, 1).squeeze(1) for tensor in (preds, target)
        )
    columns = {"multiclass": {"num_classes": 4}, "multilabel": {"num_labels": 4}}.get(task, {})
    return preds, target, {"task": task, "ignore_index": -100, **columns}


@pytest.mark.parametrize("images", [False, True])
@pytest.mark.parametrize("name", ["AUROC", "AveragePrecision"])
@pytest.mark.parametrize(
    ("task", "average"),
    [
        ("binary", "macro"),
        *(("multiclass", average) for average in ("macro", "weighted", "none")),
        *(("multilabel", average) for average in ("macro", "weighted", "micro", None)),
    ],
)
def test_a_change_of_import(place, name, task, average, images):
    preds, target, keywords = problem(task, place, images=images)
    metrics = [getattr(m, name)(**keywords, average=average).to(place) for m in (ours, theirs)]
    for _ in range(2):
        for batch in zip(preds.chunk(3), target.chunk(3), strict=True):
            torch.testing.assert_close(*(metric(*batch) for metric in metrics))
        torch.testing.assert_close(*(metric.compute() for metric in metrics))
        for metric in metrics:
            metric.reset()
        preds = preds.flip(0)


def test_max_fpr(place):
    preds, target, keywords = problem("binary", place)
    values = [m.AUROC(**keywords, max_fpr=0.2).to(place)(preds, target) for m in (ours, theirs)]
    torch.testing.assert_close(*values)


def test_in_a_collection(place):
    preds, target, keywords = problem("binary", place)
    collections = [
        theirs.MetricCollection(
            [m.AUROC(**keywords), m.AveragePrecision(**keywords), theirs.Accuracy(**keywords)]
        ).to(place)
        for m in (ours, theirs)
    ]
    collections = [collection.clone(prefix="val/") for collection in collections]
    for index, batch in enumerate(zip(preds.chunk(4), target.chunk(4), strict=True)):
        for collection in collections:
            collection(*batch) if index == 2 else collection.update(*batch)
        torch.testing.assert_close(*(collection.compute() for collection in collections))


@pytest.mark.parametrize(
    ("scores", "dtype"), [([20, 30, 40, 50], torch.float32), ([6.5, 7, 7.5, 8], torch.bfloat16)]
)
def test_no_hidden_sigmoid(place, scores, dtype):
    preds = torch.tensor(scores, dtype=dtype, device=place, requires_grad=True)
    assert ours.AUROC("binary").to(place)(preds, *tensors(place, [0, 0, 1, 1])) == 1


@pytest.mark.parametrize("name", ["AUROC", "AveragePrecision"])
def test_multiclass_logits_need_a_decision(place, name):
    target, logits = tensors(place, *multiclass(300))
    make = getattr(ours, name)
    with refuses("softmax=True"):
        make("multiclass", num_classes=4).to(place)(logits, target)
    actual = make("multiclass", num_classes=4, softmax=True).to(place)(logits, target)
    expected = getattr(theirs, name)("multiclass", num_classes=4).to(place)(logits, target)
    torch.testing.assert_close(actual, expected)


@pytest.mark.parametrize("task", ["binary", "multiclass", "multilabel"])
@pytest.mark.parametrize("per", ["image", "pixel"])
def test_weights(place, task, per):
    preds, target, keywords = problem(task, place)
    row_weights = weights(100).repeat(12) if per == "image" else weights(1200)
    expected = gpuauc.roc_auc_score(
        target, preds, sample_weight=row_weights, ignore_index=-100, multi_class="ovr"
    )
    given = row_weights[::12] if per == "image" else row_weights.reshape(100, 3, 4)
    metric = ours.AUROC(**keywords).to(place).set_dtype(torch.float64)
    metric.update(*problem(task, place, images=True)[:2], sample_weight=tensors(place, given)[0])
    assert_close(metric.compute(), expected)


def test_the_rows_survive_moves_copies_and_casts(place):
    metric, other = ours.AUROC("binary"), ours.AUROC("binary").to(place)
    metric.update(*tensors("cpu", S[:1], Y[:1]))
    metric.to(place).update(*tensors(place, S[1:2], Y[1:2]))
    metric = pickle.loads(pickle.dumps(metric.clone())).to("cpu", torch.bfloat16)
    metric.update(*tensors("cpu", S[2:3], Y[2:3]))
    assert metric.compute() == 0.5
    other.update(*tensors(place, S[3:], Y[3:]))
    metric.merge_state(other)
    torch.testing.assert_close(metric.compute(), torch.tensor(0.75))


def test_a_batch_of_padding_is_nan(place):
    metric = ours.AUROC("binary", ignore_index=-100).to(place)
    with pytest.warns(gpuauc.UndefinedMetricWarning):
        assert metric(*tensors(place, [1], [-100])).isnan()
    metric.update(*tensors(place, S, Y))
    assert metric.compute() == 0.75


def test_an_absent_class(place):
    batch = tensors(place, [[0.8, 0.1, 0.1], [0.1, 0.8, 0.1]], [0, 1])
    with pytest.warns(gpuauc.UndefinedMetricWarning):
        assert ours.AUROC("multiclass", num_classes=3).to(place)(*batch).isnan()
    assert ours.AUROC("multiclass", num_classes=3, undefined="skip").to(place)(*batch) == 1


def test_forward_refuses_a_bad_batch_whole(place):
    metric = ours.AUROC("binary").to(place)
    metric(*tensors(place, np.float32(S), Y))
    with refuses("NaN"):
        metric(*tensors(place, [9, np.nan], [0, 1]))
    assert metric.compute() == 0.75


@pytest.mark.parametrize(
    ("keywords", "mention"),
    [
        ({"task": "regression"}, "task"),
        ({"task": "multiclass"}, "num_classes"),
        ({"task": "multilabel", "num_classes": 3}, "num_labels"),
        ({"task": "binary", "thresholds": 200}, "max_bytes"),
        ({"task": "binary", "average": "mean"}, "average"),
        ({"task": "binary", "dist_sync_fn": print}, "dist_sync_fn"),
    ],
)
def test_bad_options(keywords, mention):
    with refuses(mention):
        ours.AUROC(**keywords)


def test_columns_on_the_last_axis_are_refused():
    with refuses("axis 1", "(2, 3)"):
        ours.AUROC("multiclass", num_classes=3).update(torch.rand(2, 5, 3), torch.zeros(2, 5))


def under_ddp(group, rank, place):
    size = torch.distributed.get_world_size(group)
    target, preds = (tensor[rank::size] for tensor in tensors(place, *binary(1000)))
    kinds = {}, {"sync_on_compute": False}, {"dist_sync_on_step": True}
    metrics = [ours.AUROC("binary", process_group=group, **kind).to(place) for kind in kinds]
    steps = [metric(preds, target).item() for metric in metrics]
    return steps, [metric.compute().item() for metric in metrics]


def test_ddp(on_ranks, place):
    reports, (labels, scores) = on_ranks(under_ddp, place), binary(1000)
    whole = gpuauc.roc_auc_score(labels, scores)
    for rank, (steps, results) in enumerate(reports):
        own = gpuauc.roc_auc_score(labels[rank :: len(reports)], scores[rank :: len(reports)])
        assert_close([steps, results], [[own, own, whole], [whole, own, whole]], FLOAT32)


def compute_twice(group, rank):
    metric, errors = ours.AUROC("binary", process_group=group), []
    metric.update(torch.arange(2), torch.tensor([-1 if rank == 1 else 0, 1]))
    for _ in range(2):
        with pytest.raises(ValueError, match="two labels") as raised:
            metric.compute()
        errors.append(str(raised.value))
    return errors


def test_an_error_under_ddp_is_the_same_each_time(on_three_ranks):
    assert len({error for errors in on_three_ranks(compute_twice) for error in errors}) == 1


@pytest.mark.parametrize("name", ["AUROC", "AveragePrecision"])
@pytest.mark.parametrize("task", ["binary", "multiclass", "multilabel"])
def test_the_classes_for_each_task(name, task):
    preds, target, _ = problem(task, "cpu")
    metrics = (
        getattr(module, task.title() + name)(*[4] * (task != "binary"), ignore_index=-100)
        for module in (ours, theirs.classification)
    )
    torch.testing.assert_close(*(metric(preds, target) for metric in metrics))


@pytest.mark.parametrize(
    ("name", "task", "arguments"),
    [
        ("BinaryAUROC", "binary", (0.2, None, -100)),
        ("BinaryAveragePrecision", "binary", (None, -100, False)),
        ("MulticlassAUROC", "multiclass", (4, "weighted", None, -100)),
        ("MultilabelAveragePrecision", "multilabel", (4, "micro", None, -100)),
        ("AUROC", "binary", ("BINARY", None, None, None, "macro", 0.2, -100)),
        ("AveragePrecision", "multiclass", ("multiclass", None, 4, None, "none", -100)),
    ],
)
def test_positional_arguments_mean_the_same(name, task, arguments):
    preds, target, _ = problem(task, "cpu")
    metrics = (getattr(module, name)(*arguments) for module in (ours, theirs.classification))
    torch.testing.assert_close(*(metric(preds, target) for metric in metrics))


def forward_with_a_fault(group, rank, preds):
    metric = ours.AUROC("multiclass", num_classes=2, process_group=group)
    if rank == 1:
        with pytest.raises(ValueError, match=r"y_score|preds"):
            metric(torch.tensor(preds), torch.arange(2))
    else:
        assert metric(torch.eye(2), torch.arange(2)) == 1
    return metric.compute().item()


@pytest.mark.parametrize("preds", [[[np.nan, 0], [0, 1]], [[3, 0], [0, 1]], [[[1], [0]]] * 2])
def test_a_bad_batch_in_forward_spoils_no_other(on_three_ranks, preds):
    assert on_three_ranks(forward_with_a_fault, preds) == [1] * 3


def test_inside_a_compiled_step(place):
    metric, accumulator = ours.AUROC("binary").to(place), gpuauc.Accumulator()

    @torch.compile(backend="eager")
    def step(preds, target):
        accumulator.update(target, 2 * preds)
        metric.update(2 * preds, target)
        return metric(2 * preds, target), metric.compute()

    for _ in range(3):
        assert step(*tensors(place, np.float32(S), Y)) == (0.75, 0.75)
    assert (accumulator.roc_auc(), accumulator.evaluate().n_pos) == (0.75, 6)
