"""The torchmetrics classes in a training loop, with CUDA tensors where the backend is ``cuda``."""

import copy
import io
import pickle
import warnings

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


def early_and_late_logits(place):
    """Logits, of which the first hundred rows happen to lie in [0, 1]."""
    target, logits = tensors(place, *multiclass(300))
    logits[:100] = logits[:100].sigmoid()
    return logits, target


@pytest.mark.parametrize("keywords", [{}, {"thresholds": 50}])
@pytest.mark.parametrize("how", ["update", "forward", "compute between"])
@pytest.mark.parametrize("order", [1, -1])
def test_logits_are_told_from_all_rows(place, keywords, how, order):
    logits, target = early_and_late_logits(place)
    metric = ours.AUROC("multiclass", num_classes=4, **keywords).to(place)
    for batch in [*zip(logits.chunk(3), target.chunk(3), strict=True)][::order]:
        metric(*batch) if how == "forward" else metric.update(*batch)
        if how == "compute between":
            metric.compute()
    expected = theirs.functional.auroc(logits, target, "multiclass", num_classes=4, **keywords)
    torch.testing.assert_close(metric.compute(), expected)

    metric.reset()
    batch = logits[:100], target[:100]
    expected = theirs.functional.auroc(*batch, "multiclass", num_classes=4, **keywords)
    torch.testing.assert_close(metric(*batch), expected)


def test_binned_binary_logits_are_told_from_all_rows(place):
    target, logits = tensors(place, *binary(300))
    metric = ours.AUROC("binary", thresholds=20).to(place)
    for row in range(300):
        metric.update(logits[row : row + 1], target[row : row + 1])
    expected = theirs.functional.auroc(logits, target, "binary", thresholds=20)
    torch.testing.assert_close(metric.compute(), expected)


@pytest.mark.parametrize("thresholds", [None, 50])
def test_ignored_rows_and_rounding_are_no_sign_of_logits(place, thresholds):
    preds, target, keywords = problem("multiclass", place)
    expected = theirs.functional.auroc(preds, target, **keywords, thresholds=thresholds)
    preds[target == -100] = -100.0
    preds[0] = torch.nan
    actual = ours.functional.auroc(preds, target, **keywords, thresholds=thresholds)
    torch.testing.assert_close(actual, expected)
    rounded = tensors(place, np.float32([[1 + 1e-7, -1e-7], [0.4, 0.6]]), [0, 1])
    assert ours.functional.roc(*rounded, "multiclass", num_classes=2)[2][1][1] == 0.6


def test_the_accumulator_ranks_as_the_metric_does(place):
    logits, target = early_and_late_logits(place)
    metric = ours.AUROC("multiclass", num_classes=4).to(place)
    metric.update(logits[:200], target[:200])
    metric.accumulator.update(target[200:], logits[200:])
    expected = gpuauc.roc_auc_score(target, logits, multi_class="ovr", softmax=True)
    assert_close([metric.accumulator.roc_auc(), metric.compute().item()], [expected] * 2, FLOAT32)


def test_logits_without_a_softmax_are_refused(place):
    preds, target = tensors(place, [[-np.inf, -np.inf], [1, 2], [2, -np.inf]], [0, 1, 0])
    with refuses("no softmax"):
        ours.functional.auroc(preds, target, "multiclass", num_classes=2)
    assert ours.functional.auroc(preds[1:], target[1:], "multiclass", num_classes=2) == 1


def test_under_max_bytes_the_first_rows_decide(place):
    target, logits = tensors(place, *multiclass(3000))
    metric = ours.AUROC("multiclass", num_classes=4, max_bytes=20_000).to(place)
    expected = gpuauc.roc_auc_score(target, logits, multi_class="ovr", softmax=True)
    for preds in logits, logits.softmax(1):
        metric.reset()
        for batch in zip(preds.chunk(10), target.chunk(10), strict=True):
            metric.update(*batch)
        assert metric.accumulator.nbytes <= 20_000
        assert_close(metric.compute(), expected, 0.02)
    with refuses("softmax=True"):
        metric.update(logits, target)
        metric.compute()


@pytest.mark.parametrize("task", ["binary", "multiclass"])
def test_thresholds_fix_the_memory(task):
    preds, target, keywords = problem(task, "cpu")
    preds, target = torch.cat([preds] * 100), torch.cat([target] * 100)
    metric = ours.AUROC(**keywords, thresholds=100)
    for _ in range(12):
        metric.update(preds, target)
    assert len(pickle.dumps(metric)) < 2.2 * 2**20 < 12 * preds.nbytes / 2
    expected = theirs.functional.auroc(preds[:1200], target[:1200], **keywords, thresholds=100)
    torch.testing.assert_close(metric.compute(), expected)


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


@pytest.mark.parametrize("name", ["AUROC", "AveragePrecision"])
@pytest.mark.parametrize("thresholds", [None, 11])
def test_an_absent_class(place, name, thresholds):
    batch = tensors(place, [[0.8, 0.1, 0.1], [0.1, 0.8, 0.1]], [0, 1])

    def make(**keywords):
        return getattr(ours, name)("multiclass", thresholds, 3, **keywords).to(place)

    metric = make()
    with pytest.warns(gpuauc.UndefinedMetricWarning, match="labels 2, .* left out") as caught:
        assert metric(*batch) == metric.compute() == 1
    assert len(caught) == 1
    metric.reset()
    assert metric(*batch) == metric.compute() == 1  # another warning would be an error
    assert make(undefined="skip")(*batch) == 1
    with pytest.warns(gpuauc.UndefinedMetricWarning):
        assert make(undefined="keep")(*batch).isnan()
    with pytest.warns(gpuauc.UndefinedMetricWarning, match="are NaN"):
        assert_close(make(average=None)(*batch), [1, 1, np.nan])


@pytest.mark.parametrize("thresholds", [None, 101])
def test_forward_refuses_a_bad_batch_whole(place, thresholds):
    metric = ours.AUROC("binary", thresholds).to(place)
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
        ({"task": "binary", "thresholds": 200, "max_bytes": 10**6}, "max_bytes"),
        ({"task": "binary", "thresholds": 1}, "thresholds"),
        ({"task": "binary", "thresholds": [-2.0, 2.0]}, "probabilities"),
        ({"task": "binary", "max_fpr": 2}, "max_fpr"),
        ({"task": "binary", "undefined": "zero"}, "undefined"),
        ({"task": "binary", "top_k": 3}, "top_k"),
        ({"task": "binary", "average": "mean"}, "average"),
        ({"task": "binary", "dist_sync_fn": print}, "dist_sync_fn"),
    ],
)
def test_bad_options(keywords, mention):
    with refuses(mention):
        ours.AUROC(**keywords)


def test_columns_on_the_last_axis_are_refused():
    with refuses("class_axis=1", "(2, 5, 3)"):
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


def forward_with_a_fault(group, rank, preds):
    metric = ours.AUROC("multiclass", num_classes=2, process_group=group)
    if rank == 1:
        with pytest.raises(ValueError, match=r"y_score|preds"):
            metric(torch.tensor(preds), torch.arange(2))
    else:
        assert metric(torch.eye(2), torch.arange(2)) == 1
    return metric.compute().item()


@pytest.mark.parametrize("preds", [[[np.nan, 0], [0, 1]], [[1, 0, 0]] * 2])
def test_a_bad_batch_in_forward_spoils_no_other(on_three_ranks, preds):
    assert on_three_ranks(forward_with_a_fault, preds) == [1] * 3


@pytest.mark.parametrize("thresholds", [None, 1000])
def test_inside_a_compiled_step(place, thresholds):
    metric, accumulator = ours.AUROC("binary", thresholds).to(place), gpuauc.Accumulator()

    @torch.compile(backend="eager")
    def step(preds, target):
        accumulator.update(target, 2 * preds)
        metric.update(2 * preds, target)
        return metric(2 * preds, target), metric.compute()

    for _ in range(3):
        assert step(*tensors(place, np.float32(S), Y)) == (0.75, 0.75)
    assert (accumulator.roc_auc(), accumulator.evaluate().n_pos) == (0.75, 6)


def test_weights_are_keyword_only():
    with pytest.raises(TypeError, match="positional"):
        ours.AUROC("binary")(*tensors("cpu", S, Y, [7, 7, 9, 9]))


def through_a_file(state_dict):
    torch.save(state_dict, file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()), weights_only=True)


@pytest.mark.parametrize("writer", [ours, theirs], ids=["ours", "theirs"])
@pytest.mark.parametrize("task", ["binary", "multiclass", "multilabel"])
@pytest.mark.parametrize("thresholds", [None, [0.7, 0.0, 0.2, 0.2, 0.9]])
@pytest.mark.parametrize("is_logits", [False, True])
def test_a_checkpoint_resumes(place, writer, task, thresholds, is_logits):
    preds, target, keywords = problem(task, place)
    if is_logits:  # with no ties, which the rounding of torchmetrics' sigmoid would break
        preds = preds.log() + torch.linspace(0, 1, preds.numel(), device=place).view_as(preds)
    first, second, third, whole = (
        torch.nn.ModuleDict({"ap": m.AveragePrecision(**keywords, thresholds=thresholds)}).to(place)
        for m in (writer, ours, ours, ours)
    )
    for part, model, successor in (slice(400), first, second), (slice(400, 800), second, third):
        model.ap.update(preds[part], target[part])
        assert model.state_dict() == {}
        model.ap.persistent(True)
        successor.load_state_dict(through_a_file(model.state_dict()))
    third.ap.update(preds[800:], target[800:])
    torch.testing.assert_close(third.ap.compute(), whole.ap(preds, target))


def test_loading_replaces_the_rows_and_checks_them():
    saved, metric = ours.AUROC("binary"), ours.AUROC("binary")
    saved.persistent(True)
    saved.update(*tensors("cpu", [0.9, 0.1], [0, 1]))
    metric(*tensors("cpu", S, Y))
    metric.compute()
    metric.load_state_dict(saved.state_dict())
    assert metric.compute() == 0
    metric.update(*tensors("cpu", [0.2, 0.8], [0, 1]))
    assert metric.compute() == 0.25
    with refuses("thresholds"):
        ours.AUROC("binary", thresholds=5).load_state_dict(saved.state_dict())


def test_merging_a_state_or_a_metric_of_torchmetrics():
    metric, first, second = (m.AUROC("binary") for m in (ours, ours, theirs))
    first.update(*tensors("cpu", [0.9, 0.1], [0, 1]))
    second.update(*tensors("cpu", [0.2, 0.8], [0, 1]))
    metric.merge_state(first.metric_state)
    metric.merge_state(second)
    assert (metric.compute(), first.compute()) == (0.25, 0)
    with pytest.raises(TypeError, match="BinaryAccuracy"):
        metric.merge_state(theirs.Accuracy("binary"))


class Gini(ours.BinaryAUROC):
    """Of negated scores, with a state of its own."""

    def __init__(self, **keywords):
        super().__init__(**keywords)
        self.add_state("n_rows", torch.tensor(0), "sum")

    def update(self, losses, target):
        super().update(-losses, target)
        self.n_rows += len(target)

    def compute(self):
        return 2 * super().compute() - 1


@pytest.mark.parametrize("keywords", [{}, {"dist_sync_on_step": True}])
def test_calling_a_subclass(keywords):
    metric, batch = Gini(**keywords), tensors("cpu", -np.array(S), Y)
    assert metric(*batch) == metric(*batch) == metric.compute() == 0.5
    assert (metric.n_rows, metric.accumulator.evaluate().n_pos) == (8, 4)


def test_a_subclass_of_the_class_for_any_task_is_refused():
    class Twice(ours.AUROC):
        def compute(self):
            return 2 * super().compute()

    with pytest.raises(TypeError, match="Subclass BinaryAUROC"):
        Twice("binary")


@pytest.mark.parametrize("groups", [True, [["auc", "ap"]], [["ap", "auc"]]])
def test_compute_groups(place, groups):
    preds, target, keywords = problem("binary", place)
    members = {"auc": ours.AUROC(**keywords), "ap": ours.AveragePrecision(**keywords)}
    collection = theirs.MetricCollection(members, compute_groups=groups).to(place)

    def expected(rows):
        batch = preds[rows], target[rows]
        return {
            "auc": theirs.functional.auroc(*batch, **keywords),
            "ap": theirs.functional.average_precision(*batch, **keywords),
        }

    for epoch in range(2):
        for step in range(6):
            rows = slice(200 * step, 200 * (step + 1))
            if (step + epoch) % 3:
                torch.testing.assert_close(collection(preds[rows], target[rows]), expected(rows))
            else:
                collection.update(preds[rows], target[rows])
            torch.testing.assert_close(collection.compute(), expected(slice(rows.stop)))
            if step == 3:
                collection = copy.deepcopy(collection)
        collection.reset()


def test_metrics_with_other_rows_are_not_grouped():
    collection = theirs.MetricCollection([ours.BinaryAUROC(), Gini()])
    for _ in range(2):
        collection.update(*tensors("cpu", S, Y))
    assert collection.compute() == {"BinaryAUROC": 0.75, "Gini": -0.5}


@pytest.mark.parametrize("thresholds", [None, 30])
def test_running(place, thresholds):
    preds, target, keywords = problem("binary", place)
    running = theirs.wrappers.Running(ours.AUROC(**keywords, thresholds=thresholds), window=2)
    for step, batch in enumerate(zip(preds.chunk(4), target.chunk(4), strict=True)):
        running.to(place)
        running(*batch) if step % 2 else running.update(*batch)
        running.cpu().persistent(True)
        running.load_state_dict(through_a_file(running.state_dict()))
        rows = slice(300 * max(step - 1, 0), 300 * (step + 1))
        window = preds[rows].cpu(), target[rows].cpu()
        expected = theirs.functional.auroc(*window, **keywords, thresholds=thresholds)
        torch.testing.assert_close(running.compute(), expected)


def test_scripting_and_attributes():
    metric = ours.AUROC("multiclass", 5, 4, average="weighted", ignore_index=-1)
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        torch.jit.script(metric)
    assert (metric.num_classes, metric.average, metric.ignore_index) == (4, "weighted", -1)
    assert metric.thresholds.tolist() == [0, 0.25, 0.5, 0.75, 1]


def as_released(metric, accumulator, **keywords):
    """The attributes that 0.1.0 pickled."""
    state = theirs.MeanMetric().__getstate__() | {"_update_count": 1, "accumulator": accumulator}
    state |= {"_defaults": {}, "_persistent": {}, "_reductions": {}, "_question": keywords}
    (restored := object.__new__(type(metric))).__setstate__(state)
    return restored


@pytest.mark.parametrize("name", ["AUROC", "AveragePrecision"])
@pytest.mark.parametrize("task", ["binary", "multiclass", "multilabel"])
def test_a_released_pickle_goes_on(name, task):
    preds, target, keywords = problem(task, "cpu")
    fresh = getattr(ours, name)(**keywords, average="weighted")
    accumulator = gpuauc.Accumulator(fresh.num_classes, fresh.num_labels, ignore_index=-100)
    accumulator.update(target[:500], preds[:500])
    metric = as_released(fresh, accumulator, average="weighted", undefined="keep", max_fpr=None)
    metric(preds[500:], target[500:])
    torch.testing.assert_close(metric.compute(), fresh(preds, target))


def logits_on_one_rank(group, rank, name, keywords):
    logits, target = early_and_late_logits("cpu")
    metric = getattr(ours, name)(task="multiclass", num_classes=4, process_group=group, **keywords)
    rows = [slice(100), slice(100, None), slice(0)][rank]
    metric.update(logits[rows], target[rows])
    return pickle.dumps(metric.compute())


@pytest.mark.parametrize("thresholds", [None, 30])
@pytest.mark.parametrize(
    ("name", "keywords"),
    [
        ("AUROC", {}),
        ("LogAUC", {}),
        ("ROC", {}),
        ("RecallAtFixedPrecision", {"min_precision": 0.5}),
    ],
)
def test_every_kind_of_result_covers_all_ranks(on_three_ranks, name, keywords, thresholds):
    keywords = {**keywords, "thresholds": thresholds}
    alone = getattr(ours, name)(task="multiclass", num_classes=4, **keywords)
    expected = alone(*early_and_late_logits("cpu"))
    for result in on_three_ranks(logits_on_one_rank, name, keywords):
        torch.testing.assert_close(pickle.loads(result), expected)


def test_two_logits_as_the_error_advises():
    batch = tensors("cpu", [[0.0, 3.0], [1.0, 3.0], [5.0, 6.0]], [1, 0, 0])
    with refuses("softmax=True"):
        ours.AUROC("binary")(*batch)
    assert ours.AUROC("binary", softmax=True)(*batch) == 1
